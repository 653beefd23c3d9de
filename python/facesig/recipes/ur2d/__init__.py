"""The recipes of the UR2D paper, `prfs` and `dprfs`, and its attribute networks."""

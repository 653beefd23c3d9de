"""Trains the recipes of the UR2D paper, their mean face, and the attribute networks."""

"""Makes the weights and the calibration of the `sface` recipe."""

"""The public door to the fit of thresholds, which lives in `decision/`."""

from facesig.decision.fit import fit_calibration

__all__ = ["fit_calibration"]

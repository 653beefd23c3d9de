"""Recognise faces, even half-hidden ones, and search large galleries of them exactly."""

from facesig.calibration import Calibration
from facesig.errors import FacesigError
from facesig.signatures import Signatures

__version__ = "0.1.0"
__all__ = ["Calibration", "FacesigError", "Signatures"]

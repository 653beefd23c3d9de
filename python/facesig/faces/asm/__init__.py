"""An Active Shape Model: finds a face and its parts with NumPy and OpenCV alone."""

from facesig.faces.asm.model import ActiveShapeModel, Fit

__all__ = ["ActiveShapeModel", "Fit"]

"""Judges whether a face shows enough detail to tell who it is."""

from facesig.faces._nets import Image
from facesig.faces.align import Affine, scale_of

SMALLEST = 24  # pixels across the aligned crop, as they were in the photo


def flaw_of(image: Image, to_crop: Affine, scale: float) -> str | None:
    """Say why a face can't be told, or None. `scale` is the image's pixels to one of the photo's."""
    return "too small" if 112 / (scale_of(to_crop) * scale) < SMALLEST else None

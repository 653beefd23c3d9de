"""Augments the ASM's training faces: misaligned, cropped, blurred and harshly lit."""

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.faces.asm.channels import MIDDLE, Frame, channels
from facesig.faces.asm.shapes import Similarity

_HARSH, _CROPPED, _BLURRED = 0.3, 0.25, 0.15  # shares of the samples


def jittered(
    face: Similarity, rng: np.random.Generator, scale: float, turn: float, shift: float
) -> Similarity:
    """Add errors with these standard deviations: in log scale, radians and eye distances."""
    change = np.exp(complex(rng.normal(0, scale), rng.normal(0, turn)))
    middle = face.to_pixels(MIDDLE + complex(*rng.normal(0, shift, 2)))
    return Similarity(face.turn * change, middle - face.turn * change * MIDDLE)


def augmented(frame: Frame, grey: Image, face: Similarity, rng: np.random.Generator) -> Floats:
    """As `frame.read`, but sometimes in harsh light, blurred or tightly cropped."""
    pixels, within = frame.cut(grey, face)
    if rng.random() < _BLURRED:
        pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), frame.eyes * rng.uniform(0.02, 0.07)))
    if rng.random() < _HARSH:
        pixels = _shadowed(pixels, 2 * frame.eyes, rng)
    if rng.random() < _CROPPED:
        corners = rng.uniform([-1.3, -0.9, 0.8, 1.3], [-0.8, -0.4, 1.3, 2.0]).view(np.complex128)
        left, top, right, bottom = (
            frame.to_cells.to_pixels(corners).view(np.float64).round().clip(0).astype(int)
        )
        kept = pixels[2 * top : 2 * bottom + 1, 2 * left : 2 * right + 1]
        rest = np.array(pixels.shape) - kept.shape - (2 * top, 2 * left)
        pixels = np.pad(kept, ((2 * top, rest[0]), (2 * left, rest[1])), "edge")
        within[:top] = within[bottom + 1 :] = within[:, :left] = within[:, right + 1 :] = 0
    return channels(pixels) * within[..., None]


def _shadowed(pixels: Image, eyes: float, rng: np.random.Generator) -> Image:
    """Darken one side. The grey scale is logarithmic, so a shadow is a subtraction."""
    angle = rng.normal(0, 0.4) + np.pi * rng.integers(2)
    along = (np.arange(len(pixels), dtype=np.float32) - len(pixels) / 2) / eyes
    across = (
        along * float(np.cos(angle)) + along[:, None] * float(np.sin(angle)) + rng.normal(0, 0.2)
    )
    shade = (1 + np.tanh(across / rng.uniform(0.05, 0.5))) / 2
    lit = pixels + rng.uniform(0, 40) - rng.uniform(40, 230) * shade
    lit += shade * rng.standard_normal(pixels.shape, np.float32) * rng.uniform(0, 4)
    return np.asarray(lit.clip(0, rng.uniform(220, 255)), np.uint8)

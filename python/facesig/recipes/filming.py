"""Carries any recipe's thresholds for photos over to faces that one camera filmed."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

SHIPPED = Path(__file__).with_name("shipped") / "filming.json"
ONE_PLACE = 30  # the strangers from the person's own camera that even a short clip allows for
SMALL = 56  # pixels along the box of a face: under this, strangers' faces look more alike


@dataclass(frozen=True)
class Filming:
    """How many times likelier a stranger is to pass a threshold than in unrelated photos.

    A calibration already has thresholds for more chances of a false match: those of a larger
    gallery. So these factors, unlike a rise in the score, carry over to other recipes.

    Attributes:
        one_camera: if the known photo and the stranger's pooled track are from one camera.
        pooling: if the stranger's track is pooled, wherever the known photo is from.
    """

    one_camera: float
    pooling: float


@cache
def filming(recipe: str | None, *, small: bool = False) -> Filming:
    """Give the factors fitted for the recipe that made this string, or else for sface."""
    fitted = json.loads(SHIPPED.read_bytes())
    own = fitted.get((recipe or "").partition("-")[0], fitted["sface"])
    return Filming(**own["small" if small else "usual"])

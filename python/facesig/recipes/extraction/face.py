"""What the Extractor returns: faces and photos."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from facesig._arrays import Floats
from facesig.faces.boxes import Box
from facesig.faces.mesh import Pose
from facesig.recipes.recipe import Recipe
from facesig.signatures import Signatures


@dataclass(frozen=True, eq=False)
class Face:
    """One face in the upright photo.

    Attributes:
        box: `(x1, y1, x2, y2)` in pixels, inside the photo.
        landmarks: `(5, 2)` eyes, nose and mouth corners, the image's left first.
        signature: Signatures of one.
        prominence: how large and how central the face is in the photo.
        flaw: why it can't be recognised, such as "too small". All its patches are then hidden,
            so it matches nobody.
        covered: the parts that something hides, such as "lower face" and "eyes".
        blank: the recipe saw nothing at all in the image, so this is no face.
    """

    box: Box
    confidence: float
    landmarks: Floats = field(repr=False)
    pose: Pose
    signature: Signatures
    prominence: float = 1.0
    flaw: str | None = None
    covered: tuple[str, ...] = ()
    attribute_names: tuple[str, ...] = field(default=(), repr=False)
    blank: bool = field(default=False, repr=False)

    @property
    def logits(self) -> dict[str, float]:
        """Each attribute's logit by name; empty without attributes."""
        logits = self.signature.attributes
        if logits is None:
            return {}
        names = self.attribute_names or map(str, range(logits.shape[1]))
        return dict(zip(names, logits[0].tolist(), strict=True))

    @property
    def probabilities(self) -> dict[str, float]:
        return {name: float(1 + np.tanh(logit / 2)) / 2 for name, logit in self.logits.items()}

    @property
    def attributes(self) -> dict[str, bool]:
        """Each attribute's yes or no."""
        return {name: logit > 0 for name, logit in self.logits.items()}

    def to_record(self) -> dict[str, Any]:
        """Give all but the signature as plain data, fit for JSON."""
        return {
            "box": list(self.box),
            "confidence": self.confidence,
            "landmarks": self.landmarks.tolist(),
            "pose": list(self.pose),
            "prominence": self.prominence,
            "flaw": self.flaw,
            "covered": list(self.covered),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any], signature: Signatures, recipe: Recipe) -> Self:
        return cls(
            tuple(record["box"]),
            record["confidence"],
            np.array(record["landmarks"], np.float32),
            Pose(*record["pose"]),
            signature,
            record["prominence"],
            record["flaw"],
            tuple(record["covered"]),
            recipe.attribute_names,
            record["flaw"] is not None and record["flaw"] == recipe.blank,
        )


class Photo(NamedTuple):
    """One input of `extract_many`: its faces, the main one first, or why it can't be read."""

    path: Any
    faces: list[Face]
    error: str | None = None

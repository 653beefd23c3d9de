"""One located face with the pixels round it, as a recipe gets it."""

from dataclasses import dataclass, field

import numpy as np

from facesig._arrays import Flags, Floats, Image
from facesig.faces.align import SIZE, Affine, aligned_crop
from facesig.faces.boxes import Box
from facesig.faces.mesh import Pose


@dataclass(frozen=True, eq=False)
class Sighting:
    """One face, as a recipe gets it.

    Attributes:
        image: the RGB pixels round the face, reduced if it is large. The coordinates below are in
            this image, which ends where the photo does or well clear of the face.
        points: the detector's eyes, nose and mouth corners, `(5, 2)`.
        mesh: `(468, 3)` in pixels; a smaller z is nearer. Empty if the recipe has no detector.
        landmarks: the same five points from the mesh, or the detector's on a hard profile.
        mask: True for the pixels that the caller says are hidden.
        flaw: why the face can't be recognised, such as "too small".
        prominence: how large and how central the face is in the photo.
        to_photo: the 2 x 3 matrix from this image's pixels to the photo's.
        doubtful: a weak detection that the mesh did not confirm. The Extractor keeps it only if
            occlusion explains its low score.
        maybe_animal: large and frontal, yet with low confidence from every model, as a dog's is.
    """

    image: Image
    box: Box
    confidence: float
    points: Floats
    mesh: Floats
    landmarks: Floats
    pose: Pose
    mask: Flags | None = None
    flaw: str | None = None
    prominence: float = 1.0
    to_photo: Affine = field(default_factory=lambda: np.eye(2, 3))
    doubtful: bool = False
    maybe_animal: bool = False

    def crop(self, size: int = SIZE) -> Image:
        """Give the aligned RGB crop."""
        return aligned_crop(self.image, self.landmarks, size)

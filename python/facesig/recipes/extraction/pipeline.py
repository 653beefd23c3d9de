"""From a batch of photos to their faces with signatures, on one device."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from facesig._threads import fork_safe, once
from facesig.faces.align import transform
from facesig.faces.boxes import Box
from facesig.faces.mesh import Pose
from facesig.faces.pipeline.locator import locator_for
from facesig.faces.pipeline.photos import Photos
from facesig.faces.pipeline.records import Faces
from facesig.faces.tuning import TUNED
from facesig.recipes.extraction.batching import Batcher, EncodedFace
from facesig.recipes.extraction.face import Face
from facesig.recipes.recipe import Recipe
from facesig.signatures import trusted

_HIDDEN = "too hidden or unclear"
_NO_FACE = "not plainly a face"


class Pipeline:
    """The locator and the encoder each load at their first use."""

    def __init__(self, recipe: Recipe, detect: bool, device: str) -> None:
        self.recipe, self.device = recipe, device
        self.locator = once(partial(locator_for, recipe.detector, detect=detect, device=device))
        self.encoder = once(partial(fork_safe, partial(Batcher, recipe), device))

    def load(self) -> None:
        self.encoder()
        self.locator()

    def extract(self, photos: Photos, limit: int | None) -> list[list[Face]]:
        """Give each photo's faces, the main one first."""
        return self.by_photo(self.find(photos, limit), len(photos), limit)

    def find(self, photos: Photos, limit: int | None) -> Faces:
        found = self.locator().find(photos, limit)
        return found.take(~(found.doubtful & found.flawed))  # `_is_face` would reject these

    def by_photo(self, found: Faces, photos: int, limit: int | None) -> list[list[Face]]:
        """Encode the faces, and group them by photo, with up to `limit` in each."""
        faces: list[list[Face]] = [[] for _ in range(photos)]
        for photo, face in zip(found.photo.tolist(), self.sign(found), strict=True):
            if face and len(faces[photo]) != limit:
                faces[photo].append(face)
        return faces

    def sign(self, found: Faces, *, keep: bool = False) -> list[Face | None]:
        """Encode the faces. A false positive gives None, or with `keep`, a face with a flaw."""
        return list(self._signed(found, keep)) if len(found) else []

    def _signed(self, found: Faces, keep: bool) -> Iterator[Face | None]:
        recipe, boxes, poses = self.recipe, _boxes_inside(found), found.pose.tolist()
        for row, said in enumerate(fork_safe(self.encoder(), found)):
            flaw = found.flaw[row] or (None if any(said.visible[0]) else recipe.blank or _HIDDEN)
            covered = said.covered or ()
            if not _is_face(found, row, flaw, said):
                if not keep:
                    yield None
                    continue
                flaw, covered = flaw or _NO_FACE, ()
            visible = np.zeros_like(said.visible) if flaw else said.visible
            yield Face(
                boxes[row],
                found.confidence.item(row),
                found.landmarks[row].copy(),
                Pose(*poses[row]),
                trusted(said.features, visible, said.attributes, recipe.name, recipe.calibration),
                found.prominence.item(row),
                flaw,
                covered,
                recipe.attribute_names,
                flaw is not None and flaw == recipe.blank,
            )


def _is_face(found: Faces, row: int, flaw: str | None, said: EncodedFace) -> bool:
    """Keep a weak detection only if occlusion explains its low score."""
    doubtful, distinct = found.doubtful[row], said.distinct
    if not (doubtful or (found.maybe_animal[row] and said.covered is not None)):
        return True
    if distinct is None:
        distinct = said.covered == ("lower face",) or found.confidence[row] >= TUNED.covered_sure
    return bool(said.covered and distinct and not (doubtful and flaw))


def _boxes_inside(found: Faces) -> list[Box]:
    """Give the boxes, cut off where the photo ends."""
    # The matrices map pixel centres, and a box runs between pixel edges.
    edges = transform(found.region.reshape(-1, 2, 2) - 0.5, found.to_photo) + 0.5
    corners = found.boxes.reshape(-1, 2, 2).clip(np.maximum(edges[:, :1], 0), edges[:, 1:])
    rounded = corners.reshape(-1, 4).astype(np.float64).round(1).tolist()
    return [(x1, y1, x2, y2) for x1, y1, x2, y2 in rounded]

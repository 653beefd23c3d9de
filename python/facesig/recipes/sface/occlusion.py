"""Runs SFace with the occlusion head, which segments occlusions and predicts a better alignment."""

from dataclasses import dataclass

import cv2
import numpy as np

from facesig._arrays import Flags, Floats
from facesig.faces.align import SIZE, TEMPLATE, Affine, as_complex, compose, invert, then
from facesig.faces.pipeline.records import Faces, Reals, Rows
from facesig.faces.tuning import TUNED
from facesig.networks.engines.engine import Engine, Loaded
from facesig.recipes.sface import regions
from facesig.recipes.sface.heads import conditioning

_HIDDEN = -1.5  # the logit threshold; below 0, since real occluders score under synthetic ones
_KNOWN_LOGIT = 1.5  # a neutral logit for pixels outside the frame or under the caller's mask


@dataclass(frozen=True, eq=False)
class Looks(Rows):
    """The outputs of one pass of SFace and the occlusion head, on one crop of each face.

    Attributes:
        matrices: from the photo to the crop.
        better: from the photo to the better-aligned crop that the head predicts.
        error: the mean shift of the five landmarks between the two, in pixels of the crop.
        vectors: `(n, 5, 128)`: the whole face and its four halves.
        length: the embedding's norm, which is small for a non-face.
        hidden: `(n, 112, 112)` flags. A clearly unoccluded face has none.
        coverage: `(n, 8)`: the share of each patch that is hidden.
        certainty: the median logit of the hidden part of the face.
    """

    matrices: Affine
    better: Affine
    error: Reals
    vectors: Floats
    length: Floats
    attributes: Floats
    hidden: Flags
    coverage: Floats
    certainty: Floats

    @property
    def covered(self) -> Flags:
        return np.asarray(~regions.usable(self.coverage).all(axis=1))

    def hidden_in(self, faces: Faces, matrices: Affine) -> Flags:
        """Give the hidden pixels of other crops of the same faces."""
        carry = compose(matrices, invert(self.matrices))
        hidden = np.array(list(map(regions.moved, self.hidden, carry)))
        for row, known in regions.known_hidden(faces, matrices).items():
            hidden[row] |= known
        return hidden


class OcclusionHead:
    """`network` is `Trained.look`, as the engine loaded it."""

    def __init__(self, engine: Engine, network: Loaded) -> None:
        self._engine, self._network = engine, network

    def align(self, faces: Faces) -> tuple[Looks, Flags]:
        """Give each face's final pass, and flag the faces that were realigned.

        The first crop is aligned on the mesh. An occluded, turned or misaligned face is then
        realigned by the head's prediction, until the correction is small.
        """
        looks = self.look(faces, regions.alignments(faces)[0])
        askew = (abs(faces.pose[:, 0]) > TUNED.realign_yaw) | (looks.error > TUNED.realign_error)
        hard = ~faces.flawed & (askew | (looks.coverage.max(axis=1) > TUNED.realign_coverage))
        rows, first = np.flatnonzero(hard), looks
        for _ in range(TUNED.most_passes - 1):
            if len(rows):
                looks = looks.put(rows, self.look(faces.take(rows), looks.better[rows]))
                rows = rows[looks.error[rows] > TUNED.settled_error]
        unchanged = hard & ~askew & ~looks.covered  # a false alarm: the mesh aligned it well
        return looks.put(unchanged, first.take(unchanged)), hard & ~unchanged

    def look(self, faces: Faces, matrices: Affine) -> Looks:
        windows, given = faces.windows(matrices, SIZE), conditioning(faces.pose[:, 0])
        vectors, length, attributes, logits, turns, shifts = self._engine.run(
            self._network, windows, given
        )
        turn, shift = as_complex(turns), as_complex(shifts)
        error = abs((turn[:, None] - 1) * as_complex(TEMPLATE) + shift[:, None]).mean(axis=1)
        covers = _covers(faces, matrices, logits[:, 0])
        return Looks(
            matrices, then(matrices, turn, shift), error, vectors, length, attributes, *covers
        )


def _covers(faces: Faces, matrices: Affine, logits: Floats) -> tuple[Flags, Floats, Floats]:
    """Give occlusion masks, coverage and certainty. Clearly unoccluded faces are skipped."""
    hidden = np.zeros((len(faces), SIZE, SIZE), np.bool_)
    coverage = np.zeros((len(faces), len(regions.PATCHES)), np.float32)
    certainty, known = np.zeros(len(faces), np.float32), regions.known_hidden(faces, matrices)
    possible = regions.most_coverage(logits > _HIDDEN) > 0.8 * TUNED.realign_coverage
    outlines = regions.outlines(faces, matrices)
    for row in {*np.flatnonzero(possible).tolist(), *known}:
        seen = cv2.resize(logits[row], (SIZE, SIZE))
        if row in known:
            seen[known[row]] = _KNOWN_LOGIT
        hidden[row] = seen > _HIDDEN
        coverage[row] = regions.coverage(hidden[row], outlines[row])
        if len(cover := seen[hidden[row] & regions.FACE]):
            certainty[row] = np.partition(cover, len(cover) // 2)[len(cover) // 2]
    return hidden, coverage, certainty

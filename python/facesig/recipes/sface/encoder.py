"""Runs the `sface` recipe: patches and attributes, with a network of its own for covered faces."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facesig._arrays import Flags, Floats
from facesig._threads import once
from facesig.faces.align import SIZE, Affine
from facesig.faces.pipeline.records import Faces, Rows
from facesig.faces.sighting import Sighting
from facesig.faces.tuning import TUNED
from facesig.networks.engines.engine import engine_for
from facesig.recipes.recipe import Encoded
from facesig.recipes.sface import regions
from facesig.recipes.sface.graphs import Trained
from facesig.recipes.sface.heads import conditioning, with_context
from facesig.recipes.sface.network import pretrained
from facesig.recipes.sface.occlusion import Looks, OcclusionHead

_SWAP_SIDES = [0, 1, 2, 4, 3]


@dataclass(frozen=True, eq=False)
class _Read(Rows):
    """Each face's patches, which of them are visible, its attributes, and its embedding's norm."""

    patches: Floats
    visible: Flags
    attributes: Floats
    length: Floats


class SFaceEncoder:
    """An easy face takes one pass of SFace. A hard one is realigned, and also encoded mirrored.

    Occluded pixels are painted grey, so that no pattern on a mask can matter, and the crop goes
    to a fine-tuned copy of SFace.
    """

    def __init__(self, path: Path, device: str, int8: bool) -> None:
        network, trained, engine = pretrained(), Trained(path), engine_for(device)
        look, self._plain = engine.load(trained.look(network), 2, int8=int8)
        self._engine, self.head = engine, OcclusionHead(engine, look)
        self._unprojection = once(trained.unprojection)
        self._adapted = once(lambda: engine.load(trained.adapted(network), int8=int8)[0])
        if device != "cpu":  # load it now, so that a GPU does not run out of memory mid-job
            self._adapted()

    def __call__(self, sightings: Sequence[Sighting]) -> Encoded:
        faces = Faces.from_sightings(sightings)
        looks, realigned = self.head.align(faces)
        covered = realigned & looks.covered
        unsure = realigned | (looks.length < TUNED.least_norm)
        unsure |= (faces.landmarks == faces.points).all(axis=(1, 2))  # the mesh was overruled
        second = regions.alignments(faces)[1]
        second[realigned] = regions.mirrored(looks.better[realigned])
        read = self._bare(faces, looks, second, unsure & ~covered & ~faces.flawed)
        if covered.any():
            read = read.put(covered, self._covered(faces.take(covered), looks.take(covered)))
        parts: list[tuple[str, ...]] = [()] * len(faces)
        for row in np.flatnonzero(covered):
            parts[row] = regions.covered_parts(looks.coverage[row])
        distinct = covered & (read.length + looks.certainty >= TUNED.distinct)
        visible = read.visible & regions.facing(faces)
        return Encoded(read.patches, visible, read.attributes, parts, distinct.tolist())

    def _bare(self, faces: Faces, looks: Looks, second: Affine, rows: Flags) -> _Read:
        """Encode unoccluded faces. `rows` get a mirrored second crop; others reuse the first."""
        mirrored, length = looks.vectors[:, _SWAP_SIDES], looks.length.copy()
        if rows.any():
            some = faces.take(rows)
            windows = some.windows(second[rows], SIZE)
            given = conditioning(some.pose[:, 0])
            mirrored[rows], more = self._engine.run(self._plain, windows, given)
            length[rows] = np.maximum(length[rows], more)
        both = np.stack([looks.vectors, mirrored])
        # The projection was fitted on nearly frontal photos, and makes profiles look more alike.
        if (turned := rows & (abs(faces.pose[:, 0]) > regions.TURNED_AWAY)).any():
            both[:, turned] = (both[:, turned, :, None] @ self._unprojection())[..., 0, :]
        visible = np.repeat(length[:, None] >= TUNED.least_norm, len(regions.PATCHES), axis=1)
        return _Read(_eight(*both), visible, looks.attributes, length)

    def _covered(self, faces: Faces, looks: Looks) -> _Read:
        hidden, twice = looks.hidden_in(faces, looks.better), faces + faces
        painted = np.concatenate([hidden, hidden[..., ::-1]])
        matrices = np.concatenate([looks.better, regions.mirrored(looks.better)])
        windows = twice.windows(matrices, SIZE, painted=painted)
        found = self._engine.run(self._adapted(), windows, conditioning(twice.pose[:, 0], painted))
        vectors, length, attributes = (y.reshape(2, len(faces), *y.shape[1:]) for y in found)
        visible = regions.usable(looks.coverage)
        return _Read(_eight(*vectors), visible, attributes.mean(axis=0), length.mean(axis=0))


def _eight(plain: Floats, mirrored: Floats) -> Floats:
    """Make each face's eight patches from the five vectors of each of its two crops."""
    mirrored = mirrored[:, _SWAP_SIDES]
    sides = (plain[:, 3:] + mirrored[:, 3:]) / 2
    eight = np.concatenate([plain[:, :3], sides, mirrored[:, :3]], 1)
    return np.asarray(with_context(eight, (plain[:, 0] + mirrored[:, 0]) / 2))

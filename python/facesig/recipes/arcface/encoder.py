"""Makes signatures with a user's ONNX embedder: eight patches if it can be split, or else one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from facesig._arrays import Floats
from facesig.faces.align import SIZE, Affine
from facesig.faces.pipeline.records import Faces
from facesig.faces.sighting import Sighting
from facesig.recipes import sface
from facesig.recipes.arcface.embedder import Embedder
from facesig.recipes.arcface.network import load_embedder
from facesig.recipes.arcface.options import Options
from facesig.recipes.recipe import Encoded, Encoder
from facesig.recipes.sface import regions
from facesig.recipes.sface.encoder import SFaceEncoder
from facesig.recipes.sface.heads import with_context
from facesig.recipes.sface.splitting import joined, shown

_WHOLE_FACE = [0, 5]  # the patches of the crop and of the mirrored one


def load(embedder: Embedder, options: Options, device: str) -> Encoder:
    return (RealigningEncoder if options.realign else PlainEncoder)(embedder, options, device)


class PlainEncoder:
    """Aligns each face on its landmarks, and looks for no cover."""

    def __init__(self, embedder: Embedder, options: Options, device: str) -> None:
        self._embedder, self._embed = embedder, load_embedder(embedder, options, device)

    def __call__(self, sightings: Sequence[Sighting]) -> Encoded:
        faces = Faces.from_sightings(sightings)
        patches = self._patches(faces, *regions.alignments(faces))
        return Encoded(patches, shown(faces)[:, : patches.shape[1]])

    def _patches(self, faces: Faces, plain: Affine, mirrored: Affine) -> Floats:
        if not self._embedder.cells:
            return self._read(faces, plain)
        return joined(self._read(faces + faces, np.concatenate([plain, mirrored])))

    def _read(self, faces: Faces, matrices: Affine) -> Floats:
        """`matrices` lead to crops of 112 x 112. A narrow network gets the middle of its own."""
        height, width = self._embedder.height, self._embedder.width
        own = matrices * (height / SIZE) - [[0, 0, (height - width) // 2], [0, 0, 0]]
        windows = faces.windows(own, height)
        return self._embed(replace(windows, sizes=np.tile((height, width), (len(faces), 1))))


class RealigningEncoder(PlainEncoder):
    """Lets `sface`'s occlusion head realign turned and covered faces, and hide covered patches.

    A cover is not painted grey, as `sface` paints it: that harms a network not trained for it.
    """

    def __init__(self, embedder: Embedder, options: Options, device: str) -> None:
        super().__init__(embedder, options, device)
        self._head = cast(SFaceEncoder, sface.recipe().load(device)).head

    def __call__(self, sightings: Sequence[Sighting]) -> Encoded:
        faces = Faces.from_sightings(sightings)
        looks, realigned = self._head.align(faces)
        plain, mirrored = regions.alignments(faces)
        plain[realigned] = looks.better[realigned]
        mirrored[realigned] = regions.mirrored(plain[realigned])
        patches = self._patches(faces, plain, mirrored)
        if self._embedder.cells:
            patches = with_context(patches, patches[:, _WHOLE_FACE].mean(axis=1))
        covered = realigned & looks.covered
        visible = regions.facing(faces) & (regions.usable(looks.coverage) | ~covered[:, None])
        parts = [
            regions.covered_parts(coverage) if is_covered else ()
            for coverage, is_covered in zip(looks.coverage, covered, strict=True)
        ]
        return Encoded(patches, visible[:, : patches.shape[1]], covered=parts)

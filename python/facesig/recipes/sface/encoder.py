"""Runs the `sface` recipe: patches, attributes, and a second look at faces that are covered."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facesig._arrays import Flags, Floats, Image
from facesig.faces.align import (
    SIZE,
    TEMPLATE,
    Affine,
    compose,
    invert,
    similarity,
    then,
    transform,
    warp,
)
from facesig.faces.sighting import Sighting
from facesig.networks.runner import Network, channels_first, lazily, load_network
from facesig.recipes.recipe import Encoded
from facesig.recipes.sface import regions
from facesig.recipes.sface.adapter import GREY
from facesig.recipes.sface.graphs import Trained
from facesig.recipes.sface.heads import circumstances, with_context
from facesig.recipes.sface.network import pretrained

_TURNED = 35  # degrees of yaw from which the head aligns better than the mesh and the detector
_ASKEW = 4  # pixels of the crop
_SETTLED, _MOST_LOOKS = 3, 5  # pixels. From far off, each look mends only a part of the error
_LOOK_AGAIN = 0.15  # a misaligned crop shows less of a cover than there is
_HIDDEN = -1.5  # a logit; below 0, since real covers are less plain than the painted ones
_FAINTEST = 5.0  # a face's embedding is 9 to 14 long; a mosaic's or a hand's is under 5
# The head is sure of a real cover, and wavers over fur. So a covered face counts as distinct by its
# embedding's length plus its cover's logit, which for dogs come to about 8 at most.
_DISTINCT = 9.0
_KNOWN_LOGIT = 1.5  # for what the frame or the caller hides, which says nothing either way
_SWAP_SIDES = [0, 1, 2, 4, 3]


class _Look(NamedTuple):
    """What SFace and the occlusion head made of one crop."""

    crop: Image
    last: Floats
    attributes: Floats
    hidden: Flags
    certainty: float  # the median logit of the hidden part of the face
    coverage: Floats
    seen_through: Affine
    better: Affine


_Looks = dict[int, _Look]  # by the face's place in the batch
_Row = tuple[Floats, Flags, Floats, tuple[str, ...], bool]  # a face's part of an `Encoded`


class SFaceEncoder:
    """A bare face takes two passes of SFace, and a turned one five. Each step is one batch.

    A covered face is aligned afresh on what can be seen of it. Its cover is then painted grey, so
    that no pattern on a mask can matter, and a fine-tuned copy of SFace reads the rest.
    """

    def __init__(self, path: Path, device: str, int8: bool) -> None:
        (trunk, cells), trained = pretrained(), Trained(path)
        load = partial(load_network, device=device, int8=int8)
        self._look, self._trunk = load(trained.look(trunk)), load(trunk)
        self._cells = load(cells, together=2)  # a crop and its mirror image share 6 MB of weights
        self._patches = [load(trained.patches(head)) for head in (0, 1)]

        def adapted() -> Network:
            return load(trained.adapted(trunk))

        # A short run seldom meets a hard face. A GPU had better run out of memory now.
        self._adapted = lazily(adapted) if device == "cpu" else adapted()

    def __call__(self, faces: Sequence[Sighting]) -> Encoded:
        matrices = {at: similarity(face.landmarks) for at, face in enumerate(faces)}
        first = _looks(self._look, faces, matrices)
        hard = {at: look.better for at, look in first.items() if _is_hard(faces[at], look)}
        covered, askew = {}, {}
        for at, look in self._settled(faces, hard).items():
            if not regions.unspoilt(look.coverage).all():
                covered[at] = look
            elif _is_askew(faces[at], first[at]):
                askew[at] = look
        easy = {at: look for at, look in first.items() if at not in covered and at not in askew}
        rows = (
            dict(self._bare(faces, easy, _detectors_crop))
            | dict(self._bare(faces, askew, _realigned_crops))
            | dict(self._covered(faces, covered))
        )
        ordered = (rows[at] for at in range(len(faces)))
        patches, visible, logits, parts, distinct = zip(*ordered, strict=True)
        return Encoded(np.stack(patches), np.stack(visible), np.stack(logits), parts, distinct)

    def _settled(self, faces: Sequence[Sighting], matrices: Mapping[int, Affine]) -> _Looks:
        """Follow the head's advice until it has little more to give."""
        looks: _Looks = {}
        for _ in range(_MOST_LOOKS - 1):
            looks |= (new := _looks(self._look, faces, matrices))
            matrices = {at: look.better for at, look in new.items() if _error(look) > _SETTLED}
        return looks

    def _bare(
        self,
        faces: Sequence[Sighting],
        looks: _Looks,
        more_crops: Callable[[Sighting, _Look], list[Image]],
    ) -> Iterator[tuple[int, _Row]]:
        if not looks:
            return
        crops = [crop for at, look in looks.items() for crop in more_crops(faces[at], look)]
        (more,) = self._trunk(channels_first(np.stack(crops)))
        seen = np.stack([look.last for look in looks.values()])
        maps = np.concatenate([seen[:, None], more.reshape(len(looks), -1, *seen.shape[1:])], 1)
        (shares,) = self._cells(np.concatenate(maps))
        given = circumstances(_yaws(faces, looks, maps.shape[1]))
        patches = _eight(self._patches[0](shares, given)[0], len(looks))
        lengths = _lengths(shares, len(looks)).max(axis=1)
        for row, (at, look) in enumerate(looks.items()):
            visible = regions.facing(faces[at]) & (lengths[row] >= _FAINTEST)
            yield at, (patches[row], visible, look.attributes, (), False)

    def _covered(self, faces: Sequence[Sighting], looks: _Looks) -> Iterator[tuple[int, _Row]]:
        if not looks:
            return
        crops, covers = [], []
        for at, look in looks.items():
            hidden = regions.known_hidden(faces[at], look.better)
            hidden |= regions.moved(look.hidden, look.seen_through, look.better)
            pixels = warp(faces[at].image, look.better, SIZE)
            crop = np.where(hidden[..., None], np.uint8(GREY), pixels)
            crops += [crop, crop[:, ::-1]]
            covers += [hidden, hidden[:, ::-1]]
        last, both = self._adapted(channels_first(np.stack(crops)))
        given = circumstances(_yaws(faces, looks, 2), np.stack(covers))
        (shares,) = self._cells(last)
        patches = _eight(self._patches[1](shares, given)[0], len(looks))
        lengths = _lengths(shares, len(looks)).mean(axis=1).tolist()
        logits = both.reshape(len(looks), 2, -1).mean(axis=1)
        for row, (at, look) in enumerate(looks.items()):
            visible = regions.unspoilt(look.coverage) & regions.facing(faces[at])
            parts = regions.covered_parts(look.coverage)
            distinct = lengths[row] + look.certainty >= _DISTINCT
            yield at, (patches[row], visible, logits[row], parts, distinct)


def _looks(network: Network, faces: Sequence[Sighting], matrices: Mapping[int, Affine]) -> _Looks:
    if not matrices:
        return {}
    crops = np.stack([warp(faces[at].image, matrix, SIZE) for at, matrix in matrices.items()])
    last, attributes, logits, turns, shifts = network(channels_first(crops))
    looks = {}
    for row, (at, matrix) in enumerate(matrices.items()):
        seen = np.where(regions.known_hidden(faces[at], matrix), _KNOWN_LOGIT, logits[row, 0])
        hidden = seen > _HIDDEN
        cover = seen[hidden & regions.FACE]
        certainty = float(np.median(cover)) if cover.size else 0.0
        coverage = regions.coverage(hidden, transform(faces[at].mesh[:, :2], matrix))
        better = then(matrix, complex(*turns[row]), complex(*shifts[row]))
        looks[at] = _Look(
            crops[row], last[row], attributes[row], hidden, certainty, coverage, matrix, better
        )
    return looks


def _lengths(shares: Floats, faces: int) -> Floats:
    """Give the length of each crop's embedding, a row for each face."""
    return np.asarray(np.linalg.norm(shares.sum((1, 2)), axis=1).reshape(faces, -1))


def _yaws(faces: Sequence[Sighting], looks: _Looks, crops: int) -> list[float]:
    return [faces[at].pose.yaw for at in looks for _ in range(crops)]


def _detectors_crop(face: Sighting, look: _Look) -> list[Image]:
    return [warp(face.image, regions.alignments(face)[1], SIZE)]


def _realigned_crops(face: Sighting, look: _Look) -> list[Image]:
    best = warp(face.image, look.better, SIZE)
    return [look.crop[:, ::-1], best, best[:, ::-1]]


def _is_hard(face: Sighting, look: _Look) -> bool:
    """Whether a face needs a second look."""
    return not face.flaw and (look.coverage.max() > _LOOK_AGAIN or _is_askew(face, look))


def _is_askew(face: Sighting, look: _Look) -> bool:
    """Whether the mesh's alignment can't be trusted. On a profile it may not even see the turn."""
    return abs(face.pose.yaw) > _TURNED or _error(look) > _ASKEW


def _error(look: _Look) -> float:
    """Give how far the head would move the crop's five points, in pixels."""
    moved = transform(TEMPLATE, compose(look.better, invert(look.seen_through)))
    return float(np.linalg.norm(moved - TEMPLATE, axis=1).mean())


def _eight(vectors: Floats, faces: int) -> Floats:
    """Make each face's eight patches from five vectors a crop, plain and mirrored by turns."""
    plain, mirrored = vectors.reshape(faces, -1, 2, *vectors.shape[1:]).mean(axis=1).swapaxes(0, 1)
    mirrored = mirrored[:, _SWAP_SIDES]
    sides = (plain[:, 3:] + mirrored[:, 3:]) / 2
    eight = np.concatenate([plain[:, :3], sides, mirrored[:, :3]], 1)
    return np.asarray(with_context(eight, (plain[:, 0] + mirrored[:, 0]) / 2))

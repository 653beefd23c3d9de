"""Runs the `sface` recipe: patches, attributes, and a second look at faces that are covered."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from facesig._arrays import Flags, Floats, Image
from facesig.faces.align import SIZE, Affine, similarity, then, transform, warp
from facesig.faces.locate import Sighting
from facesig.networks.devices import has_fast_bfloat16
from facesig.networks.graph import CellHead, Graph, load_graph
from facesig.networks.models import SFACE
from facesig.recipes.recipe import Encoded
from facesig.recipes.sface import regions
from facesig.recipes.sface.adapter import GREY, Adapter
from facesig.recipes.sface.heads import (
    POOLED,
    TAPS,
    OcclusionHead,
    PatchHead,
    circumstances,
    pooled,
    voted_similarity,
    with_context,
)
from facesig.recipes.sface.splitting import as_batch, run

_TURNED = 35  # degrees of yaw from which the head aligns better than the mesh and the detector
_ASKEW = 4  # pixels of the crop
_LOOK_AGAIN = 0.15  # a misaligned crop shows less of a cover than there is
_NEARLY = 0.9  # of those two limits: nearer than that, bfloat16 might have tipped the choice
_HIDDEN = -1.5  # a logit; below 0, since real covers are less plain than the painted ones
_FAINTEST = 5.0  # a face's embedding is 9 to 14 long; a mosaic's or a hand's is under 5
_SWAP_SIDES = [0, 1, 2, 4, 3]


class Weights(nn.Module):
    """All that is trained for the recipe. Each pair is for bare faces, then for covered ones."""

    def __init__(self, trunk: Graph) -> None:
        super().__init__()
        self.occlusion = OcclusionHead()
        self.adapter = Adapter(trunk)
        self.patches = nn.ModuleList([PatchHead(), PatchHead()])
        self.attributes = nn.ModuleList([nn.Linear(POOLED, 40), nn.Linear(POOLED, 40)])


def pretrained() -> tuple[Graph, CellHead]:
    """Give SFace's trunk, whose outputs are the taps and then the last map, and its head."""
    trunk, head = load_graph(SFACE.path()).split_cells()
    return trunk.between(trunk.source, [*TAPS, *trunk.outputs]), head


class _Look(NamedTuple):
    """What SFace and the occlusion head made of one crop."""

    crop: Image
    last: Tensor
    pooled: Tensor
    hidden: Flags
    coverage: Floats
    seen_through: Affine
    better: Affine


_Looks = dict[int, _Look]  # by the face's place in the batch
_Row = tuple[Floats, Flags, Floats, tuple[str, ...]]  # a face's part of an `Encoded`


class _Looker:
    """SFace's trunk and the occlusion head, at one precision."""

    def __init__(self, trunk: Graph, head: OcclusionHead, device: str, dtype: torch.dtype) -> None:
        self.trunk = trunk.between(trunk.source, trunk.outputs).to(device, dtype)
        self._head, self._device, self._dtype = deepcopy(head).to(device, dtype), device, dtype

    def batch(self, crops: Sequence[Image]) -> Tensor:
        return as_batch(np.stack(crops), self._device).to(self._dtype)

    def look(self, faces: Sequence[Sighting], matrices: Mapping[int, Affine]) -> _Looks:
        if not matrices:
            return {}
        crops = [warp(faces[at].image, matrix, SIZE) for at, matrix in matrices.items()]
        pixels = self.batch(crops)
        *taps, last = run(self.trunk, pixels)
        logits, votes = self._head(pixels, taps)
        found = functional.interpolate(logits[:, None], size=SIZE, mode="bilinear")[:, 0] > _HIDDEN
        turns, shifts = (part.tolist() for part in voted_similarity(votes.cpu()))
        flags, means, looks = found.cpu().numpy(), pooled(taps), {}
        for row, (at, matrix) in enumerate(matrices.items()):
            hidden = flags[row] | regions.known_hidden(faces[at], matrix)
            coverage = regions.coverage(hidden, transform(faces[at].mesh[:, :2], matrix))
            better = then(matrix, turns[row], shifts[row])
            looks[at] = _Look(crops[row], last[row], means[row], hidden, coverage, matrix, better)
        return looks


class SFaceEncoder:
    """A bare face takes two passes of SFace, and a turned one five. Each step is one batch.

    A covered face is aligned afresh on what can be seen of it. Its cover is then painted grey, so
    that no pattern on a mask can matter, and a fine-tuned copy of SFace reads the rest.

    bfloat16 moves a signature by a cosine of about 1e-4, but could tip the choice of a hard face's
    crop and cover, which moves it far more. So those choices are made in float32 on every device.
    """

    def __init__(self, path: Path, device: str) -> None:
        trunk, cells = pretrained()
        with torch.random.fork_rng([]):  # initial weights would advance the caller's generator
            weights = Weights(trunk)
        state = {name: v.float() if v.ndim else v for name, v in load_file(path).items()}
        weights.load_state_dict(state, assign=True)
        weights.eval().requires_grad_(False)
        constants = trunk.constants | weights.adapter.changed(trunk)
        adapted = Graph(trunk.nodes, constants, trunk.source, trunk.outputs)
        self._exact = self._fast = _Looker(trunk, weights.occlusion, device, torch.float32)
        self._dtype = torch.bfloat16 if device == "cpu" and has_fast_bfloat16() else torch.float32
        if self._dtype != torch.float32:
            self._fast = _Looker(trunk, weights.occlusion, device, self._dtype)
        self._adapted, self._cells = adapted.to(device, self._dtype), cells.to(device, self._dtype)
        self._weights, self._device = weights.to(device), device

    @torch.no_grad()
    def __call__(self, faces: Sequence[Sighting]) -> Encoded:
        first = self._first_looks(faces)
        hard = {at: look.better for at, look in first.items() if _is_hard(faces[at], look)}
        covered, askew = {}, {}
        for at, look in self._exact.look(faces, hard).items():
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
        patches, visible, logits, parts = zip(*(rows[at] for at in range(len(faces))), strict=True)
        return Encoded(np.stack(patches), np.stack(visible), np.stack(logits), parts)

    def _first_looks(self, faces: Sequence[Sighting]) -> _Looks:
        matrices = {at: similarity(face.landmarks) for at, face in enumerate(faces)}
        easy: _Looks = {}
        if self._fast is not self._exact:
            frontal = {at: m for at, m in matrices.items() if abs(faces[at].pose.yaw) <= _TURNED}
            looks = self._fast.look(faces, frontal).items()
            easy = {at: look for at, look in looks if not _is_hard(faces[at], look, _NEARLY)}
        return easy | self._exact.look(faces, {i: m for i, m in matrices.items() if i not in easy})

    def _bare(
        self,
        faces: Sequence[Sighting],
        looks: _Looks,
        more_crops: Callable[[Sighting, _Look], list[Image]],
    ) -> Iterator[tuple[int, _Row]]:
        if not looks:
            return
        crops = [crop for at, look in looks.items() for crop in more_crops(faces[at], look)]
        more = run(self._fast.trunk, self._fast.batch(crops))[-1]
        more = torch.unflatten(more, 0, (len(looks), -1))
        seen = torch.stack([look.last.to(self._dtype) for look in looks.values()])
        shares = self._cells(torch.cat([seen[:, None], more], 1).flatten(0, 1)).float()
        given = circumstances(self._yaws(faces, looks, len(shares) // len(looks)))
        patches = _eight(self._weights.patches[0](shares, given), len(looks)).cpu().numpy()
        lengths = shares.sum((1, 2)).norm(dim=1).reshape(len(looks), -1).amax(1).tolist()
        means = torch.stack([look.pooled for look in looks.values()])
        logits = self._weights.attributes[0](means).cpu().numpy()
        for row, at in enumerate(looks):
            visible = regions.facing(faces[at]) & (lengths[row] >= _FAINTEST)
            yield at, (patches[row], visible, logits[row], ())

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
        *taps, last = run(self._adapted, self._fast.batch(crops))
        flags = torch.from_numpy(np.stack(covers)).to(self._device)
        given = circumstances(self._yaws(faces, looks, 2), flags)
        vectors = self._weights.patches[1](self._cells(last).float(), given)
        patches = _eight(vectors, len(looks)).cpu().numpy()
        logits = (
            self._weights.attributes[1](pooled(taps)).unflatten(0, (-1, 2)).mean(1).cpu().numpy()
        )
        for row, (at, look) in enumerate(looks.items()):
            visible = regions.unspoilt(look.coverage) & regions.facing(faces[at])
            yield at, (patches[row], visible, logits[row], regions.covered_parts(look.coverage))

    def _yaws(self, faces: Sequence[Sighting], looks: _Looks, crops: int) -> Tensor:
        yaws = [float(faces[at].pose.yaw) for at in looks for _ in range(crops)]
        return torch.tensor(yaws, device=self._device)


def _detectors_crop(face: Sighting, look: _Look) -> list[Image]:
    return [warp(face.image, regions.alignments(face)[1], SIZE)]


def _realigned_crops(face: Sighting, look: _Look) -> list[Image]:
    best = warp(face.image, look.better, SIZE)
    return [look.crop[:, ::-1], best, best[:, ::-1]]


def _is_hard(face: Sighting, look: _Look, share: float = 1) -> bool:
    """Whether a face is past this share of either limit, and so needs a second look."""
    covered = look.coverage.max() > share * _LOOK_AGAIN
    return not face.flaw and (covered or _is_askew(face, look, share))


def _is_askew(face: Sighting, look: _Look, share: float = 1) -> bool:
    """Whether the mesh's alignment can't be trusted. On a profile it may not even see the turn."""
    moved = transform(face.landmarks, look.better) - transform(face.landmarks, look.seen_through)
    distance = float(np.linalg.norm(moved, axis=1).mean())
    return abs(face.pose.yaw) > _TURNED or distance > share * _ASKEW


def _eight(vectors: Tensor, faces: int) -> Tensor:
    """Make each face's eight patches from five vectors a crop, plain and mirrored by turns."""
    plain, mirrored = torch.unflatten(vectors, 0, (faces, -1, 2)).mean(1).unbind(1)
    mirrored = mirrored[:, _SWAP_SIDES]
    sides = (plain[:, 3:] + mirrored[:, 3:]) / 2
    eight = torch.cat([plain[:, :3], sides, mirrored[:, :3]], 1)
    return with_context(eight, (plain[:, 0] + mirrored[:, 0]) / 2)

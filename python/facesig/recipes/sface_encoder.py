"""Runs the `sface` recipe: patches, attributes, and a second look at faces that are covered."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from facesig._arrays import Flags, Floats
from facesig.faces._nets import Image
from facesig.faces.align import SIZE, Affine, similarity, then, transform, warp
from facesig.faces.locate import Sighting
from facesig.faces.models import SFACE
from facesig.recipes import regions
from facesig.recipes.cells import as_batch, run
from facesig.recipes.devices import has_fast_bfloat16
from facesig.recipes.onnx_graph import CellHead, Graph, load_graph
from facesig.recipes.recipe import Encoded
from facesig.recipes.sface_adapter import GREY, Adapter
from facesig.recipes.sface_heads import (
    POOLED,
    TAPS,
    OcclusionHead,
    PatchHead,
    circumstances,
    pooled,
    voted_similarity,
    with_context,
)

_TURNED = 35  # degrees of yaw from which the head aligns better than the mesh and the detector
_ASKEW = 4  # pixels of the crop
_LOOK_AGAIN = 0.15  # a misaligned crop shows less of a cover than there is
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
    """What the occlusion head made of one crop."""

    hidden: Flags
    coverage: Floats
    seen_through: Affine
    better: Affine


class _Row(NamedTuple):
    patches: Tensor
    visible: Flags
    logits: Tensor
    covered: tuple[str, ...]


class SFaceEncoder:
    """A bare face takes two passes of SFace, and a turned one five.

    A covered face is aligned afresh on what can be seen of it. Its cover is then painted grey, so
    that no pattern on a mask can matter, and a fine-tuned copy of SFace reads the rest.
    """

    def __init__(self, path: Path, device: str) -> None:
        trunk, cells = pretrained()
        with torch.random.fork_rng(
            []
        ):  # random initial weights would advance the caller's generator
            weights = Weights(trunk)
        state = {name: v.float() if v.ndim else v for name, v in load_file(path).items()}
        weights.load_state_dict(state, assign=True)
        weights.eval().requires_grad_(False)
        constants = trunk.constants | weights.adapter.changed(trunk)
        adapted = Graph(trunk.nodes, constants, trunk.source, trunk.outputs)
        # bfloat16 moves a signature by a cosine of about 1e-4, so one gallery takes both kinds.
        self._dtype = torch.bfloat16 if device == "cpu" and has_fast_bfloat16() else torch.float32
        self._trunk, self._adapted = (net.to(device, self._dtype) for net in (trunk, adapted))
        self._cells, self._weights, self._device = (
            cells.to(device, self._dtype),
            weights.to(device),
            device,
        )
        weights.occlusion.to(self._dtype)

    @torch.no_grad()
    def __call__(self, faces: Sequence[Sighting]) -> Encoded:
        matrices = [similarity(face.landmarks) for face in faces]
        crops = [warp(face.image, m, SIZE) for face, m in zip(faces, matrices, strict=True)]
        pixels = self._batch(np.stack(crops))
        *taps, last = run(self._trunk, pixels)
        logits = self._weights.attributes[0](pooled(taps))
        done: dict[int, _Row] = {}
        for index, look in enumerate(self._look(faces, matrices, pixels, taps)):
            if _is_hard(faces[index], look) and (row := self._again(faces[index], look)):
                done[index] = row
        if easy := [index for index in range(len(faces)) if index not in done]:
            crops = [warp(faces[i].image, regions.alignments(faces[i])[1], SIZE) for i in easy]
            second = run(self._trunk, self._batch(np.stack(crops)))[-1]
            for index, maps in zip(easy, torch.stack([last[easy], second], 1), strict=True):
                done[index] = self._bare(faces[index], maps, logits[index])
        rows = [done[index] for index in range(len(faces))]
        return Encoded(
            torch.stack([row.patches for row in rows]).cpu().numpy(),
            np.stack([row.visible for row in rows]),
            torch.stack([row.logits for row in rows]).cpu().numpy(),
            [row.covered for row in rows],
        )

    def _batch(self, crops: Image) -> Tensor:
        return as_batch(crops, self._device).to(self._dtype)

    def _bare(self, face: Sighting, maps: Tensor, logits: Tensor) -> _Row:
        shares = self._cells(maps).float()
        given = circumstances(shares.new_full((len(shares),), face.pose.yaw))
        is_face = bool(shares.sum((1, 2)).norm(dim=1).max() >= _FAINTEST)
        patches = _eight(self._weights.patches[0](shares, given))
        return _Row(patches, regions.facing(face) & is_face, logits, ())

    def _again(self, face: Sighting, first: _Look) -> _Row | None:
        """Look at a better aligned crop. Give None if the face is an easy one after all."""
        crop = warp(face.image, first.better, SIZE)
        pixels = self._batch(crop[None])
        *taps, last = run(self._trunk, pixels)
        (look,) = self._look([face], [first.better], pixels, taps)
        if not (visible := regions.unspoilt(look.coverage)).all():
            return self._covered(face, look, visible)
        if not _is_askew(face, first):
            return None
        best = warp(face.image, look.better, SIZE)
        more = run(self._trunk, self._batch(np.stack([crop[:, ::-1], best, best[:, ::-1]])))[-1]
        logits = self._weights.attributes[0](pooled(taps))[0]
        return self._bare(face, torch.cat([last, more]), logits)

    def _covered(self, face: Sighting, look: _Look, visible: Flags) -> _Row:
        hidden = regions.known_hidden(face, look.better)
        hidden |= regions.moved(look.hidden, look.seen_through, look.better)
        crop = np.where(hidden[..., None], np.uint8(GREY), warp(face.image, look.better, SIZE))
        *taps, last = run(self._adapted, self._batch(np.stack([crop, crop[:, ::-1]])))
        both = torch.from_numpy(np.stack([hidden, hidden[:, ::-1]])).to(self._device)
        given = circumstances(torch.full((2,), face.pose.yaw, device=self._device), both)
        patches = _eight(self._weights.patches[1](self._cells(last).float(), given))
        logits = self._weights.attributes[1](pooled(taps)).mean(0)
        parts = regions.covered_parts(look.coverage)
        return _Row(patches, visible & regions.facing(face), logits, parts)

    def _look(
        self,
        faces: Sequence[Sighting],
        matrices: Sequence[Affine],
        pixels: Tensor,
        taps: Sequence[Tensor],
    ) -> list[_Look]:
        logits, votes = self._weights.occlusion(pixels, taps)
        found = functional.interpolate(logits[:, None], size=SIZE, mode="bilinear")[:, 0] > _HIDDEN
        turns, shifts = (part.tolist() for part in voted_similarity(votes.cpu()))
        looks = []
        for face, matrix, hidden, turn, shift in zip(
            faces, matrices, found.cpu().numpy(), turns, shifts, strict=True
        ):
            hidden = hidden | regions.known_hidden(face, matrix)
            coverage = regions.coverage(hidden, transform(face.mesh[:, :2], matrix))
            looks.append(_Look(hidden, coverage, matrix, then(matrix, turn, shift)))
        return looks


def _is_hard(face: Sighting, look: _Look) -> bool:
    return not face.flaw and (look.coverage.max() > _LOOK_AGAIN or _is_askew(face, look))


def _is_askew(face: Sighting, look: _Look) -> bool:
    """Whether the mesh's alignment can't be trusted. On a profile it may not even see the turn."""
    moved = transform(face.landmarks, look.better) - transform(face.landmarks, look.seen_through)
    return abs(face.pose.yaw) > _TURNED or bool(np.linalg.norm(moved, axis=1).mean() > _ASKEW)


def _eight(vectors: Tensor) -> Tensor:
    """Make the eight patches from five vectors for each crop, plain and mirrored by turns."""
    plain, mirrored = vectors[::2].mean(0), vectors[1::2].mean(0)[_SWAP_SIDES]
    sides = (plain[3:] + mirrored[3:]) / 2
    return with_context(torch.cat([plain[:3], sides, mirrored[:3]]), (plain[0] + mirrored[0]) / 2)

"""Runs the pretrained SFace over the clean training faces, once."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from facesig.faces.align import SIZE, similarity, warp
from facesig.networks.devices import has_fast_bfloat16
from facesig.networks.torch_graph import TorchGraph
from facesig.recipes.sface.heads import TAPS
from facesig.recipes.sface.network import pretrained
from facesig.recipes.sface.regions import mirrored
from facesig.training.sface.corpus import Corpus
from facesig.training.sface.modules import as_batch, pooled

PRECISION = torch.bfloat16 if has_fast_bfloat16() else torch.float32


class Clean(NamedTuple):
    shares: Tensor  # (n, 2, 7, 7, 128): each cell's share of the embedding, in the two crops
    pooled: Tensor  # (n, POOLED)


@torch.no_grad()
def clean_activations(corpus: Corpus, cache: Path) -> Clean:
    if not cache.exists():
        graph, cells = pretrained()
        trunk = TorchGraph(graph.between(graph.inputs, [*TAPS[1:], *graph.outputs])).to(PRECISION)
        head = TorchGraph(cells)
        shares, features = [], []
        for rows in np.array_split(np.arange(len(corpus)), len(corpus) // 8 + 1):
            crops = []
            for row in rows:
                photo = corpus.photo(row)
                crops.append(warp(photo, similarity(corpus.landmarks(row)), SIZE))
                crops.append(warp(photo, mirrored(similarity(corpus.points[row])), SIZE))
            *taps, last = trunk(as_batch(np.stack(crops)).to(PRECISION))
            shares.append(head(last.float())[0].unflatten(0, (-1, 2)).half())
            features.append(pooled([tap[::2] for tap in taps]).half())
        torch.save([torch.cat(shares), torch.cat(features)], cache)
    return Clean(*torch.load(cache, mmap=True, weights_only=True))

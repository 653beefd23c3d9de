"""Runs the pretrained SFace over the clean training faces, once."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from facesig._arrays import Flags
from facesig.datasets.celeba import Partition, read_celeba
from facesig.faces.align import SIZE, similarity, warp
from facesig.networks.devices import has_fast_bfloat16
from facesig.networks.engines.torch_graph import TorchGraph
from facesig.recipes.sface.heads import TAPS
from facesig.recipes.sface.network import pretrained
from facesig.recipes.sface.regions import mirrored
from facesig.training.sface.corpus import Corpus
from facesig.training.sface.modules import as_batch, pooled

logger = logging.getLogger(__name__)

PRECISION = torch.bfloat16 if has_fast_bfloat16() else torch.float32


class Clean(NamedTuple):
    shares: Tensor  # (n, 2, 7, 7, 128): each cell's share of the embedding, in the two crops
    pooled: Tensor  # (n, POOLED)


class CelebaFaces(NamedTuple):
    corpus: Corpus
    clean: Clean
    people: Tensor
    names: tuple[str, ...]  # of the attributes
    labels: Flags


def celeba_faces(celeba: Path, partition: Partition, most: int, work: Path) -> CelebaFaces:
    """Locate and embed the first `most` photos of a partition, by person. `work` caches both."""
    listed = read_celeba(celeba, partition=partition)
    samples = listed.samples
    rows = sorted(range(len(samples)), key=lambda row: (samples[row].person, samples[row].name))
    logger.info("locating and embedding the %s partition", partition)
    paths = [Path(str(samples[row].source)) for row in rows[:most]]
    corpus = Corpus.locate(paths, work / f"{partition}-faces.npz")
    found = np.array(rows)[corpus.rows]
    people = np.unique([samples[row].person for row in found], return_inverse=True)[1]
    clean = clean_activations(corpus, work / f"{partition}-clean.pt")
    return CelebaFaces(corpus, clean, torch.from_numpy(people), listed.names, listed.labels[found])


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

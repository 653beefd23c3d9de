"""Finds photos that a data set lists under two people's names, which no method can get right."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array, csgraph

from facesig.datasets import Sample
from facesig.evaluation.inputs.extraction import ItemSignatures
from facesig.gallery import Gallery
from facesig.matcher import PATCH_SCORE
from facesig.workflows.cache.database import photo_digest

# Two signatures are copies within this share of the usual distance to another person's nearest
# photo. It is relative because a weak model puts everybody close together, and it is small because
# different infants come almost this near.
_COPY = 0.07
_NEAREST = 5
_SAMPLE = 128
_FEWEST_NUMBERS = 16  # shorter signatures meet by chance
_MOST_PHOTOS, _MOST_NUMBERS = 100_000, 1 << 27  # past these, comparing all pairs costs too much


def conflicts(samples: Sequence[Sample], extracted: ItemSignatures | None) -> list[list[Sample]]:
    """Give the copies of each such photo: files with equal bytes, or nearly equal signatures."""
    links = list(_same_files(samples))
    if extracted:
        links += _same_signatures(samples, extracted)
    if not links:
        return []
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(samples),) * 2)
    copies = defaultdict(list)
    for sample, photo in zip(samples, csgraph.connected_components(graph)[1], strict=True):
        copies[photo].append(sample)
    return [some for some in copies.values() if len({sample.person for sample in some}) > 1]


def list_copies(copies: Sequence[Sample], most: int = 4) -> str:
    shown = [
        f"{sample.name} ({sample.person})" if sample.person not in sample.name else sample.name
        for sample in copies
    ]
    return ", ".join(shown[:most]) + f" and {len(shown) - most} more" * (len(shown) > most)


def _same_files(samples: Sequence[Sample]) -> Iterator[tuple[int, int]]:
    """Link equal files. Only those of equal size are hashed, and different boxes never link."""
    by_size = defaultdict(list)
    for row, sample in enumerate(samples):
        if (
            isinstance(path := sample.source, Path)
            and path.is_file()
            and (size := path.stat().st_size)
        ):
            by_size[size, sample.box].append((row, path))
    for alike in (files for files in by_size.values() if len(files) > 1):
        by_content = defaultdict(list)
        for row, path in alike:
            with suppress(OSError):  # extraction reports it
                by_content[photo_digest(path)].append(row)
        for rows in by_content.values():
            yield from pairwise(rows)


def _same_signatures(samples: Sequence[Sample], extracted: ItemSignatures) -> list[tuple[int, int]]:
    """Link resized or re-saved copies, whose bytes differ but whose signatures hardly do."""
    rows = np.where(extracted.as_reference >= 0, extracted.as_reference, extracted.as_probe)
    items, space = np.flatnonzero(rows >= 0), extracted.signatures.space
    numbers = space.patches * space.numbers
    if numbers < _FEWEST_NUMBERS or not 2 < len(items) <= min(
        _MOST_PHOTOS, _MOST_NUMBERS / numbers
    ):
        return []
    signatures = extracted.signatures[rows[items]]
    people = np.unique([sample.person for sample in samples], return_inverse=True)[1][items]
    some = slice(None, None, -(-len(items) // _SAMPLE))
    scores = PATCH_SCORE.scores(signatures[some], signatures)
    nearest = scores.max(axis=1, where=people[some, None] != people, initial=0)
    usual = np.quantile(nearest, 0.25)  # not the median, since half of the photos may be copies
    gallery = Gallery()
    gallery.add(signatures, ids=items)
    hits = gallery.search(signatures, k=_NEAREST, matcher=PATCH_SCORE)
    probes, places = np.nonzero(hits.scores > 1 - _COPY * (1 - usual))
    return list(zip(items[probes].tolist(), hits.ids[probes, places].tolist(), strict=True))

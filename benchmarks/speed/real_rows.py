"""The rows that search real signatures."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np
from speed import search_peers as peers
from speed.race import Row
from speed.search_peers import Array, Prepared, Raw
from speed.search_rows import Searched, counted, pairs_row

import facesig as fs

_BLOCK = 8192


def real(path: Path, size: int = 200_000) -> Iterator[Row]:
    """Half of the people are enrolled, among blends that keep their mean and covariance."""
    signatures = fs.Signatures.load(path)
    with np.load(path) as saved:
        paths = saved["paths"]
    main = np.unique(paths, return_index=True)[1]  # the others are passers-by
    main = main[signatures.visible[main].any(axis=1)]
    signatures, names = signatures[main], [PurePath(photo).parent.name for photo in paths[main]]
    _, first, person = np.unique(names, return_index=True, return_inverse=True)
    features = np.where(signatures.visible[..., None], signatures.features, 0)
    photos, rng = Raw(features, signatures.visible, signatures.attributes), np.random.default_rng(0)
    entries = _with_blends(photos.rows(first[::2]), size, rng)
    searched = Searched(entries)
    searched.gallery.calibration = signatures.calibration
    again = np.setdiff1d(np.flatnonzero(person % 2 == 0), first)
    probes = photos.rows(np.c_[rng.choice(again, 128), rng.choice(first[1::2], 128)].ravel())
    for count in (1, 256):
        name = f"of {size // 1000}k real, half strangers, {counted(count)}"
        yield replace(
            searched.row(f"top 10 {name}", probes, count, 10, {}), bytes_moved=0, int8_ops=0
        )
        yield _identify(f"identify {name}", searched, probes, count)
    yield replace(pairs_row("pairs of 40k real", entries.rows(slice(40_000)), 0.65), int8_ops=0)


def _with_blends(enrolled: Raw, size: int, rng: np.random.Generator) -> Raw:
    count = len(enrolled.features)
    picks, order = rng.integers(count, size=(16, size - count)), rng.permutation(size)

    def blended(values: Array) -> Array:
        flat = values.reshape(count, -1)
        centred = (flat - flat.mean(axis=0)) / 4
        parts = np.array_split(picks, size // 512, axis=1)
        blends = [flat.mean(axis=0) + centred[part].sum(axis=0) for part in parts]
        return np.vstack([flat, *blends])[order].reshape(size, *values.shape[1:])

    whole, visible, attributes = enrolled
    shown = np.vstack([visible, visible[picks[0]]])[order]
    return Raw(blended(whole), shown, None if attributes is None else blended(attributes))


def _identify(name: str, searched: Searched, probes: Raw, count: int) -> Row:
    """We apply the whole calibration. The peer only finds the best entry, for one threshold."""
    batches = [probes.rows(slice(start, start + count)) for start in range(0, 16, count)]
    rows, step = searched.prepared, max(_BLOCK, (1 << 20) // count)

    def with_numpy(call: int) -> list[object]:
        ready = Prepared.of(batches[call % len(batches)], peers.WEIGHT)
        best, ids = np.full(count, -np.inf), np.zeros(count, np.int64)
        for start in range(0, len(rows.vectors), step):
            scores = peers.scores_of(ready, rows.rows(slice(start, start + step)))
            places = scores.argmax(axis=1)
            top = scores[np.arange(count), places]
            best, ids = np.maximum(top, best), np.where(top > best, places + start, ids)
        return np.where(best >= 0.7, searched.labels[ids], None).tolist()

    def agree(ours: list[object], theirs: list[object]) -> None:
        named = [(a, b) for a, b in zip(ours, theirs, strict=True) if a and b]
        np.testing.assert_array_less(sum(a != b for a, b in named), len(named) / 20 + 1)

    def ours(call: int) -> list[object]:
        return list(searched.gallery.identify(batches[call % len(batches)].signatures()))

    return Row(name, ours, {"NumPy": with_numpy}, 8, agree)

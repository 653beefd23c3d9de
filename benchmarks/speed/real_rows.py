"""The rows that search real signatures."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np
from speed.race import Row
from speed.search_peers import Array, Raw
from speed.search_rows import Searched, counted, pairs_row

import facesig as fs
from facesig.gallery.sharded.store import ShardedStore

_TARGETS = {1: (8, 8), 64: (15, 7.5)}  # by probes: of identify, and of the top 10


def real(path: Path, size: int = 120_000) -> Iterator[Row]:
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
    again = np.setdiff1d(np.flatnonzero(person % 2 == 0), first)
    probes = photos.rows(np.c_[rng.choice(again, 128), rng.choice(first[1::2], 128)].ravel())
    for place in ("in memory", "on disk", "in 3 shards"):
        with tempfile.TemporaryDirectory(dir=".") as folder:  # /tmp may be in memory
            if "shards" in place:
                ShardedStore.open(folder, create=True, shards=3)
            on_disk = None if place == "in memory" else fs.Gallery.open(folder, create=True)
            searched, share = Searched(entries, on_disk), 0.8 if "shards" in place else 1
            searched.gallery.calibration = signatures.calibration
            for count, (naming, ranking) in _TARGETS.items():
                name = f"of {size // 1000}k real {place}, half strangers, {counted(count)}"
                yield searched.identify_row(f"identify {name}", probes, count, None, share * naming)
                row = searched.row(f"top 10 {name}", probes, count, 10, {}, target=share * ranking)
                yield replace(row, bytes_moved=0, int8_ops=0)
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

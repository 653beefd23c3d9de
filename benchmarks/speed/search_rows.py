"""The rows that search a gallery."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePath

import numpy as np
from speed import search_peers as peers
from speed.race import Row
from speed.search_peers import K, Prepared, Top

import facesig as fs

HIDDEN = 0.1  # of patches; the more a probe hides, the less facesig reads


def random_signatures(seed: int, n: int, m: int, d: int, a: int = 0) -> fs.Signatures:
    rng = np.random.default_rng(seed)
    return fs.Signatures(
        rng.standard_normal((n, m, d), np.float32),
        visible=rng.random((n, m)) >= HIDDEN if m > 1 else None,
        attributes=rng.standard_normal((n, a), np.float32) if a else None,
    )


def gallery_of(signatures: fs.Signatures) -> fs.Gallery:
    gallery = fs.Gallery()
    gallery.add(signatures)
    return gallery


def rows_for(signatures: fs.Signatures) -> Callable[..., Row]:
    """Give a maker of rows that all search these signatures."""
    gallery, prepared = gallery_of(signatures), Prepared.of(signatures)
    numbers = signatures.features.size
    searches = {"NumPy": peers.with_numpy, "torch": peers.with_torch}
    if prepared.flags is None:
        searches |= {"FAISS": peers.with_faiss, "USearch": peers.with_usearch}

    def row(name: str, probes: fs.Signatures, count: int, target: float | None) -> Row:
        batches = [probes[i : i + count] for i in range(0, min(len(probes), 16), count)]
        ready = [Prepared.of(batch, fs.Matcher().attribute_weight) for batch in batches]

        def ours(call: int) -> Top:
            hits = gallery.search(batches[call % len(batches)], k=K)
            return hits.scores, hits.ids

        def theirs(search: Callable[[Prepared, Prepared], Top], call: int) -> Top:
            return search(ready[call % len(ready)], prepared)

        return Row(
            f"{name}, {count} probe{'s' * (count > 1)}",
            ours,
            {library: partial(theirs, search) for library, search in searches.items()},
            target,
            peers.same_hits,
            bytes_moved=numbers * 5 / 8 * float(probes.visible.mean()),
            int8_ops=2 * numbers * count,
        )

    return row


def large(n: int, m: int, d: int, a: int, many_target: float) -> Iterator[Row]:
    row, probes = rows_for(random_signatures(0, n, m, d, a)), random_signatures(1, 256, m, d, a)
    for count, target in ((1, 3.3), (256, many_target)):
        yield row(f"top 10 of {n // 1000}k, {m} x {d}", probes, count, target)


def long_signatures() -> Iterator[Row]:
    """2,000 entries: 200 people with 10 each, whose photos have a cosine of about 0.5."""
    people = random_signatures(0, 200, 64, 1024).features

    def photos(seed: int, who: np.ndarray) -> fs.Signatures:
        noise = random_signatures(seed, len(who), 64, 1024)
        return fs.Signatures(people[who] + noise.features, visible=noise.visible)

    row = rows_for(photos(1, np.random.default_rng(2).permutation(2000) % 200))
    yield row("top 10 of 2k, 64 x 1024, near matches", photos(3, np.arange(16)), 1, 3)
    yield row("top 10 of 2k, 64 x 1024, a stranger", random_signatures(4, 16, 64, 1024), 1, 1.5)


def tiny() -> Iterator[Row]:
    signatures, probe = random_signatures(0, 100, 1, 512), random_signatures(1, 1, 1, 512)
    gallery, rows = gallery_of(signatures), Prepared.of(signatures).vectors
    vector = Prepared.of(probe).vectors[0]

    def ours(_: int) -> Top:
        hits = gallery.search(probe, k=K)
        return hits.scores, hits.ids

    def numpy(_: int) -> Top:
        scores = rows @ vector
        best = scores.argsort()[: -K - 1 : -1]
        return scores[best], best

    def agree(a: Top, b: Top) -> None:
        peers.same_hits(a, (b[0][None], b[1][None]))

    name = "top 10 of 100, 1 x 512, 1 probe"
    yield Row(name, ours, {"NumPy": numpy}, agree=agree, slack=10e-6, charted=False)


def real(path: Path, size: int = 200_000) -> Iterator[Row]:
    """Half of the people are enrolled, among blends that keep their mean and covariance."""
    signatures = fs.Signatures.load(path)
    with np.load(path) as saved:
        names = [PurePath(photo).parent.name for photo in saved["paths"]]
    _, first, person = np.unique(names, return_index=True, return_inverse=True)
    enrolled = signatures[first[::2]]
    again = np.setdiff1d(np.flatnonzero(person % 2 == 0), first)
    rng = np.random.default_rng(0)
    picks = rng.integers(len(enrolled), size=(4, size - len(enrolled)))

    def blend(values: np.ndarray) -> np.ndarray:
        mean = values.mean(axis=0)
        return mean + sum((values - mean)[pick] for pick in picks) / 2

    whole = np.where(enrolled.visible[..., None], enrolled.features, 0)
    blends = fs.Signatures(
        blend(whole),
        visible=enrolled.visible[picks[0]],
        attributes=None if enrolled.attributes is None else blend(enrolled.attributes),
        recipe=enrolled.recipe,
    )
    row = rows_for(fs.Signatures.concat([enrolled, blends])[rng.permutation(size)])
    for who, pool in (("enrolled", again), ("strangers", first[1::2])):
        probes = signatures[rng.choice(pool, 256, replace=len(pool) < 256)]
        for count in (1, 256):
            yield row(f"top 10 of {size // 1000}k real, {who}", probes, count, None)

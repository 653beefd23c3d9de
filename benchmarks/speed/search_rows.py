"""The rows that search a gallery."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import faiss
import numpy as np
from speed import search_peers as peers
from speed.race import Row, close
from speed.search_peers import Array, Prepared, Raw

import facesig as fs
from facesig._blocks import slices

HIDDEN = 0.1  # of patches; the more a probe hides, the less facesig reads
PHOTOS = 5  # of each person


class Shape(NamedTuple):
    patches: int
    numbers: int
    attributes: int = 0

    def __str__(self) -> str:
        patches = f"{self.patches} x " * (self.patches > 1)
        return f"{patches}{self.numbers}{f' + {self.attributes}' * bool(self.attributes)}"


def random_raw(seed: int, count: int, shape: Shape) -> Raw:
    rng, (patches, numbers, attributes) = np.random.default_rng(seed), shape
    if patches == 1 and not attributes:
        return Raw(rng.standard_normal((count, numbers), np.float32))
    visible = rng.random((count, patches)) >= HIDDEN
    visible[:, 0] = True  # so that every pair has a score
    return Raw(
        rng.standard_normal((count, patches, numbers), np.float32),
        visible,
        rng.standard_normal((count, attributes), np.float32) if attributes else None,
    )


def labels_for(count: int) -> Array:
    people = [f"person {number}" for number in range(count // PHOTOS + 1)]
    return np.array(people, object)[np.random.default_rng(0).permutation(count) // PHOTOS]


def gallery_of(signatures: fs.Signatures, **columns: Any) -> fs.Gallery:
    gallery = fs.Gallery()
    gallery.add(signatures, **columns)
    return gallery


class Searched:
    """The same labelled entries in a gallery, and prepared for the peers."""

    def __init__(self, raw: Raw, gallery: fs.Gallery | None = None) -> None:
        self.gallery = fs.Gallery() if gallery is None else gallery
        self.labels, self.prepared = labels_for(len(raw.features)), Prepared.of(raw)
        self.gallery.add(raw.signatures(), labels=self.labels)

    def row(
        self, name: str, probes: Raw, count: int, k: int, only: dict[str, Any], **rest: Any
    ) -> Row:
        """Search for `count` of the probes at a time, among what a filter selects."""
        gallery, labels, prepared = self.gallery, self.labels, self.prepared
        batches = _batches(probes, count)
        ids = only.get("ids")
        by_label = [np.flatnonzero(labels == label) for label in only.get("labels", ())]
        size = len(ids) if ids is not None else sum(map(len, by_label)) or len(labels)
        k = min(k, size)

        def ours(call: int) -> tuple[Array, Array]:
            features, visible, attributes = batches[call % len(batches)]
            signatures = fs.Signatures(features, visible=visible, attributes=attributes)
            hits = gallery.search(signatures, k=k, **only)
            return hits.scores, hits.labels

        def theirs(search: Callable[..., peers.Top], call: int) -> tuple[Array, Array]:
            if not only:
                scores, found = search(batches[call % len(batches)], prepared, k)
                return scores, labels.take(found)
            chosen = np.concatenate(by_label) if by_label else ids
            scores, found = search(batches[call % len(batches)], prepared.rows(chosen), k)
            return scores, labels.take(chosen[found])

        searches = peers.searches(size, k, plain=prepared.flags is None)
        numbers = size * prepared.vectors.shape[1]
        return Row(
            name,
            ours,
            {library: partial(theirs, search) for library, search in searches.items()},
            agree=peers.same_hits,
            bytes_moved=numbers * 5 / 8,
            int8_ops=2 * numbers * count,
            **rest,
        )

    def identify_row(
        self, name: str, probes: Raw, count: int, threshold: float | None, target: float | None
    ) -> Row:
        """Without a threshold we apply the whole calibration, and the peer only one of 0.7."""
        batches = _batches(probes, count)

        def with_numpy(call: int) -> list[object]:
            best, ids = np.full(count, -np.inf), np.zeros(count, np.int64)
            for start, scores in self._score_blocks(batches[call % len(batches)]):
                places = scores.argmax(axis=1)
                top = scores[np.arange(count), places]
                best, ids = np.maximum(top, best), np.where(top > best, places + start, ids)
            return np.where(best >= (threshold or 0.7), self.labels[ids], None).tolist()

        def agree(ours: list[object], theirs: list[object]) -> None:
            named = [(a, b) for a, b in zip(ours, theirs, strict=True) if threshold or (a and b)]
            allowed = 0 if threshold else len(named) / 20
            np.testing.assert_array_less(sum(a != b for a, b in named), allowed + 1)

        def ours(call: int) -> list[object]:
            signatures = batches[call % len(batches)].signatures()
            return list(self.gallery.identify(signatures, threshold=threshold))

        return Row(name, ours, {"NumPy": with_numpy}, target, agree)

    def range_row(
        self, name: str, probes: Raw, count: int, threshold: float, target: float | None
    ) -> Row:
        """The peer need not sort its hits, nor label them."""
        batches = _batches(probes, count)

        def with_numpy(call: int) -> Array:
            blocks = self._score_blocks(batches[call % len(batches)])
            return np.concatenate([scores[scores >= threshold] for _, scores in blocks])

        def ours(call: int) -> list[fs.Hits]:
            return self.gallery.range_search(batches[call % len(batches)].signatures(), threshold)

        def agree(ours: list[fs.Hits], theirs: Array) -> None:
            close(np.sort(np.concatenate([hits.scores for hits in ours])), np.sort(theirs))

        return Row(name, ours, {"NumPy": with_numpy}, target, agree)

    def _score_blocks(self, probes: Raw) -> Iterator[tuple[int, Array]]:
        ready, step = Prepared.of(probes, peers.WEIGHT), (1 << 20) // len(probes.features)
        for block in slices(len(self.labels), step):
            yield block.start, peers.scores_of(ready, self.prepared.rows(block))


def _batches(probes: Raw, count: int) -> list[Raw]:
    starts = range(0, min(len(probes.features), 16), count)
    return [probes.rows(slice(start, start + count)) for start in starts]


def counted(count: int) -> str:
    return f"{count:,} probe{'s' * (count > 1)}"


def large(size: int, shape: Shape) -> Iterator[Row]:
    """These have no target: random rows need all the bits that are read of them."""
    searched, probes = Searched(random_raw(0, size, shape)), random_raw(1, 256, shape)
    for count in (1, 256):
        name = f"top 10 of {size // 1000}k x {shape}, {counted(count)}"
        row = searched.row(name, probes, count, 10, {})
        row.peers.pop("USearch", None)  # the sweep shows it far behind, and here it takes minutes
        yield row


def at_threshold(size: int = 400_000, threshold: float = 0.45) -> Iterator[Row]:
    """Half of the probes are enrolled. Strangers' scores spread by 0.065, as faces' do."""
    shape, rng = Shape(1, 512), np.random.default_rng(0)
    spectrum = np.exp(-np.arange(512, dtype=np.float32) / 243)
    mixing = spectrum[:, None] * np.linalg.qr(rng.standard_normal((512, 512), np.float32))[0]
    entries, probes = (
        random_raw(seed, n, shape).features @ mixing for seed, n in ((1, size), (2, 64))
    )
    probes[::2] += entries[rng.integers(size, size=32)]
    searched = Searched(Raw(entries))
    for count, target in ((1, 7), (64, None)):
        name = f"of {size // 1000}k x {shape} at {threshold}, {counted(count)}"
        yield searched.identify_row(f"identify {name}", Raw(probes), count, threshold, target)
        yield searched.range_row(f"range_search {name}", Raw(probes), count, threshold, target)


def long_signatures() -> Iterator[Row]:
    """2,000 entries: 200 people with 10 each, whose photos have a cosine of about 0.5."""
    shape = Shape(64, 1024)
    people = random_raw(0, 200, shape).features

    def photos(seed: int, who: Array) -> Raw:
        noise = random_raw(seed, len(who), shape)
        return noise._replace(features=people[who] + noise.features)

    searched = Searched(photos(1, np.random.default_rng(2).permutation(2000) % 200))
    for who, probes, target in (
        ("near matches", photos(3, np.arange(16)), 3),
        ("a stranger", random_raw(4, 16, shape), 1.3),
    ):
        yield searched.row(f"top 10 of 2k x {shape}, {who}", probes, 1, 10, {}, target=target)


def pairs(size: int = 40_000, threshold: float = 0.45) -> Iterator[Row]:
    """Each entry has a few near matches. The peers, too, score only one triangle."""
    shape, who = Shape(1, 512), np.random.default_rng(0).integers(size // 3, size=size)
    raw = Raw(
        random_raw(1, size // 3, shape).features[who] + 0.7 * random_raw(2, size, shape).features
    )
    yield pairs_row(f"pairs of {size // 1000}k x {shape}", raw, threshold)


def pairs_row(name: str, raw: Raw, threshold: float) -> Row:
    gallery, rows, step = gallery_of(raw.signatures()), Prepared.of(raw), 2048
    size = len(rows.vectors)

    def with_numpy(_: int) -> Array:
        found = []
        for top in range(0, size, step):
            probes = Prepared.of(raw.rows(slice(top, top + step)), peers.WEIGHT)
            for left in range(top, size, step):
                scores = peers.scores_of(probes, rows.rows(slice(left, left + step)))
                at = np.flatnonzero(scores >= threshold)
                first, second = np.divmod(at, scores.shape[1])
                found.append(scores.ravel()[at[first + top < second + left]])
        return -np.sort(-np.concatenate(found))

    def agree(ours: Array, theirs: Array) -> None:
        clear = np.count_nonzero(ours > threshold + 1e-4)
        np.testing.assert_allclose(ours[:clear], theirs[:clear], rtol=0, atol=1e-4)
        np.testing.assert_array_less(theirs[clear:], threshold + 2e-4)

    work = size * rows.vectors.size
    return Row(
        name,
        lambda _: gallery.pairs(threshold).scores,
        {"NumPy": with_numpy},
        4,
        agree,
        int8_ops=work,
    )


def approximate(size: int = 100_000, recall: float = 0.99) -> Iterator[Row]:
    """FAISS's indexes, each at the cheapest setting that finds this share of the true top 10."""
    shape = Shape(1, 512)
    searched, probes = Searched(random_raw(0, size, shape)), random_raw(1, 256, shape)
    vectors, queries = searched.prepared.vectors, peers.unit(probes.features)
    truth = searched.gallery.search(probes.signatures(), k=10).ids

    def tuned(recipe: str) -> Any:
        index = faiss.index_factory(shape.numbers, recipe, faiss.METRIC_INNER_PRODUCT)
        index.train(vectors[:4096])
        index.add(vectors)
        for index.k_factor in (1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64):
            found = index.search(queries, 10)[1]
            if (found[:, :, None] == truth[:, None]).sum() >= recall * truth.size:
                return index
        raise RuntimeError(f"{recipe} never reaches a recall of {recall}")

    def search(index: Any, count: int, call: int) -> Array:
        some = probes.features[call % 16 :][:1] if count == 1 else probes.features
        return searched.labels.take(index.search(peers.unit(some), 10)[1])

    # Lists and graphs are left out: on these vectors, that recall takes them longer than a scan.
    indexes = {recipe: tuned(recipe) for recipe in ("PQ256x4fs,RFlat", "PQ512x4fs,RFlat")}
    for count in (1, 256):
        name = f"top 10 of {size // 1000}k, {counted(count)}; INEXACT peers, {recall:.0%} recall"
        others = {f"FAISS {recipe}": partial(search, ix, count) for recipe, ix in indexes.items()}
        yield Row(
            name, searched.row(name, probes, count, 10, {}).ours, others, agree=lambda *_: None
        )

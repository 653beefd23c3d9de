"""What the tests of sharded galleries share, with Ray and without: one gallery is the judge."""

import numpy as np

import facesig as fs
from facesig.gallery.sharded.store import ShardedStore
from galleries import contents
from reference import matchers, random_signatures

# Fewer shared patches need more, larger galleries need more, and look-alikes add an offset.
CALIBRATION = fs.Calibration(
    (1, 1000),
    {"combined": ((0.5, 0.6), (0.4, 0.5), (0.2, 0.3), (0.1, 0.2))},
    usual={"combined": (0.0, 0.9)},
)


def sharded(folder, shards=3):
    """A new sharded gallery whose shards run in this process."""
    ShardedStore.open(folder, create=True, shards=shards)
    return fs.Gallery.open(folder)


class ByBlock:
    """A matcher whose bits depend on what it is given at once, as those that use BLAS do."""

    def scores(self, probes, signatures):
        a, b = (s.features.reshape(len(s), -1) for s in (probes, signatures))
        return a @ b.T + np.float32(1e-6 * len(b))


def answers(gallery, probes):
    """Everything that can be asked of a gallery, fit for ==."""
    some = gallery.ids[::3]
    found = [gallery.search(probes, matcher=m) for m in matchers(np.random.default_rng(0), 5)]
    found += [
        gallery.search(probes, k=len(gallery) + 2),
        gallery.search(probes[:0]),
        gallery.search(probes, matcher=ByBlock()),
        gallery.search(probes, ids=[*some, 10**9], labels=range(20)),
        gallery.search(probes, ids=some, matcher=ByBlock()),
        gallery.search(probes, labels="nobody"),
        gallery.rank(probes, k=30),
        gallery.rank(probes, k=3, ids=some),
        *gallery.range_search(probes, 0.5),
        *gallery.range_search(probes, -np.inf, labels=[3, None]),
        *gallery.range_search(probes, 2, matcher=ByBlock()),
    ]
    hits = [(h.scores.shape, h.scores.tobytes(), h.ids.tolist(), h.labels.tolist()) for h in found]
    decisions = gallery.decide(probes), gallery.decide(probes, threshold=0.6)
    return hits, decisions, contents(gallery), gallery.ids.tolist(), gallery.labels.tolist()


def assert_same_as_one_gallery(gallery, rng, steps, between=lambda step: None):
    """Make the same random changes to it and to a gallery in memory, with many equal scores."""
    made = random_signatures(rng, 60, 4, 32, 5)
    pool = fs.Signatures(
        made.features + 0.7 * rng.normal(size=(4, 32)),
        visible=made.visible,
        attributes=made.attributes,
        calibration=CALIBRATION,
    )
    one, probes = fs.Gallery(), pool[rng.integers(60, size=6)]
    for step in range(steps):
        rows = rng.integers(60, size=[200, 1, 0, 37][step % 4])
        labels = [None if row % 9 == 0 else int(row % 40) for row in rows]
        ids = None if step % 2 == 0 else 10**6 * (99 - step) + rng.permutation(len(rows))
        leaving = rng.permutation(one.ids)[: [0, 130, 3][step % 3]]
        for each in (gallery, one):
            each.add(pool[rows], labels=labels, ids=ids, sources=f"/{step}")
            assert each.remove(leaving) == len(leaving)
            each.relabel(each.ids[::17], step)
        between(step)
        assert answers(gallery, probes) == answers(one, probes)
    assert any(made.match for made in one.decide(probes))
    assert gallery.check() == []


def assert_ties_survive_pruning(gallery, rng):
    """Every score comes 7 times, so the 10th best is a tie, and later shards have the lower ids."""
    rows = random_signatures(rng, 3000, 2, 32, 5)[np.arange(21_000) // 7]
    one, probes = fs.Gallery(), random_signatures(rng, 40, 2, 32, 5)
    for each in (gallery, one):
        each.add(rows, ids=np.arange(len(rows))[::-1])
    for some, options in (
        (probes, {}),
        (probes[0], {}),
        (probes, {"k": 1}),
        (probes, {"ids": np.arange(0, len(rows), 2)}),
        (probes, {"k": 12, "ids": np.arange(20)}),  # more than a shard has, so the bar comes late
        (probes[:2], {"k": len(rows) + 1}),
        (fs.Signatures(np.zeros((40, 2, 32)), attributes=np.zeros((40, 5))), {}),  # all scores tie
    ):
        ours, theirs = gallery.search(some, **options), one.search(some, **options)
        assert ours.ids.tolist() == theirs.ids.tolist()
        assert ours.scores.tobytes() == theirs.scores.tobytes()

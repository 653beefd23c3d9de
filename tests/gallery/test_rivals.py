"""Deciding looks past its shortlist for an entry with a label, in bounded memory."""

import tracemalloc

import numpy as np
import pytest

import facesig as fs
from facesig.gallery import searching


class Outsider:
    def scores(self, probes, signatures):
        return fs.Matcher().scores(probes, signatures)


def test_a_low_threshold_does_not_hold_every_probes_hits_at_once(rng, monkeypatch):
    monkeypatch.setattr(searching, "_HITS_AT_ONCE", 1 << 13)
    gallery = fs.Gallery()
    gallery.add(fs.Signatures(rng.normal(size=(4000, 8))))
    probes = fs.Signatures(rng.normal(size=(200, 8)))
    tracemalloc.start()
    try:
        assert gallery.identify(probes, threshold=-1) == [None] * 200
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4e6  # all the hits would take 16 MB


@pytest.mark.parametrize("matcher", [None, Outsider()], ids=["core", "outsider"])
@pytest.mark.parametrize("threshold", [-1e300, 0.3, 0.8, 0.9])
@pytest.mark.parametrize("ids", [None, np.arange(0, 900, 2)], ids=["all", "some"])
def test_the_best_label_is_found_at_any_depth(rng, monkeypatch, matcher, threshold, ids):
    monkeypatch.setattr(searching, "_HITS_AT_ONCE", 1 << 10)
    monkeypatch.setattr(searching, "_FIRST_DEPTH", 16)
    entries, probes = (fs.Signatures(rng.normal(size=(count, 4))) for count in (900, 80))
    named = np.array([100, 400, 800])
    gallery = fs.Gallery()
    gallery.add(entries, labels=[n if n in named else None for n in range(900)])
    scores = fs.Matcher().scores(probes, entries[named]).astype(np.float64)
    expected = [named[row.argmax()] if row.max() >= threshold else None for row in scores]
    options = {"threshold": threshold, "matcher": matcher, "ids": ids}
    assert gallery.identify(probes, **options) == expected
    assert [made.label for made in gallery.decide(probes, **options)] == expected

"""A search that is large enough to use threads, for tests of facesig inside other programs."""

from pathlib import Path

import numpy as np

import facesig as fs

PROBES = 64


def vectors():
    return np.random.default_rng(0).standard_normal((10_000, 128), np.float32)


def filled(gallery=None):
    gallery = fs.Gallery() if gallery is None else gallery
    gallery.add(fs.Signatures(vectors()))
    return gallery


def search(gallery):
    """Check a search, and give how many helpers it started and how many threads it was allowed."""
    probes = gallery.get(np.arange(PROBES))
    before = threads_alive()
    assert gallery.search(probes, k=1).ids.ravel().tolist() == list(range(PROBES))
    return threads_alive() - before, fs.runtime().threads


def threads_alive():
    return len(list(Path("/proc/self/task").iterdir()))

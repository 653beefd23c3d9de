"""The indexes of labels, and the shortcut of `identify`, in memory and on disk."""

from zlib import crc32

import numpy as np
import pytest

import facesig as fs
from reference import random_signatures


@pytest.fixture(params=["memory", "disk"])
def empty(request, folder):
    return fs.Gallery() if request.param == "memory" else fs.Gallery.open(folder, create=True)


def test_two_labels_with_one_checksum_are_two_people(empty):
    twins = ["plumless", "buckeroo"]
    assert len({crc32(f'"{name}"'.encode()) for name in twins}) == 1
    empty.add(fs.Signatures([[1, 0], [1, 0.1], [1, 0.2], [0, 1]]), labels=twins * 2)
    probe = fs.Signatures([[1, 0]])
    assert empty.rank(probe, k=3).labels.tolist() == [[*twins, None]]
    for _ in range(4):  # the later ones use the index
        assert empty.entries(labels=twins[1]).ids.tolist() == [1, 3]


def test_filters_follow_every_change(empty, rng):
    for step in range(12):
        count = [300, 1, 2][step % 3]
        empty.add(random_signatures(rng, count), labels=rng.choice([0, 1, "1", None], count))
        if step % 4 == 3:
            empty.relabel(empty.ids[::9], 0)
        if step % 5 == 4:
            empty.remove(empty.ids[:: step // 2])
        for wanted in ([0], ["1", None], [1, "nobody"], []):
            theirs = [label in wanted for label in empty.labels]
            assert empty.entries(labels=wanted).ids.tolist() == empty.ids[theirs].tolist()


@pytest.mark.parametrize("threshold", [None, 0.3, 0.5, -np.inf, np.inf])
def test_identify_names_whom_decide_does(empty, rng, threshold):
    calibration = fs.Calibration((1,), {"combined": ((0.6,), (0.45,), (0.4,), (0.3,))})
    rows = random_signatures(rng, 2000, calibration=calibration)
    empty.add(rows, labels=[None if row % 3 == 0 else row % 500 for row in range(2000)])
    probes = fs.Signatures.concat([rows[:20], random_signatures(rng, 20)])
    labels = [made.label for made in empty.decide(probes, threshold=threshold)]
    assert empty.identify(probes, threshold=threshold) == labels
    assert [empty.identify(probe, threshold=threshold)[0] for probe in probes] == labels

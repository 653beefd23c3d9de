"""Every release must read `format-1/`. Never make it again: give a new format a folder of its own.

It holds a gallery and an export of the 400 entries that `rows` and `LABELS` describe. The gallery
is in its second generation, has a gap at id 7, and its writer died after committing a new label
for id 3. Its lock files are left out. The sharded gallery is the same, in two shards that were
three.
"""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

import facesig as fs
from galleries import all_bytes
from reference import ranked, score, unit

FORMAT_1 = Path(__file__).parent / "format-1"
IDS = np.delete(np.arange(401), 7)
LABELS = [f"Zoë {i // 2}" for i in range(401)]
LABELS[:4] = None, 7, "李雷", "renamed"


def rows(ids):
    """Signatures from whole-number arithmetic, which no library's next version can change."""
    numbers = (ids[:, None] * 36 + np.arange(36) + 1000) ** 3 % 10007 / 5000 - 1
    return fs.Signatures(
        numbers[:, :32].reshape(-1, 2, 16),
        visible=np.c_[ids % 5 != 0, ids % 5 != 1],
        attributes=numbers[:, 32:],
        recipe="synthetic-1",
    )


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "people.gallery"


@pytest.fixture(params=["people.gallery", "sharded.gallery", "export"])
def old(request, folder):
    if request.param != "export":
        return fs.Gallery.open(shutil.copytree(FORMAT_1 / request.param, folder))
    gallery = fs.Gallery.open(folder, create=True)
    gallery.import_(FORMAT_1 / "people.npz")
    return gallery


def test_it_opens_with_everything(old):
    ids, labels, sources, digests = old.entries()
    assert ids.tolist() == IDS.tolist()
    assert labels.tolist() == [LABELS[i] for i in IDS]
    assert (sources[9], digests[9]) == ("/photos/10.jpg", "000a")
    assert old.calibration.lowest("combined", 1) == pytest.approx(0.9)
    wanted = rows(IDS)
    visible = wanted.visible[..., None]
    np.testing.assert_allclose(old.get(ids).features, unit(wanted.features) * visible, atol=1e-6)
    assert old.check() == []


def test_its_int8_copy_still_means_the_same(old, level):
    scores = score(rows(IDS), rows(IDS), fs.Matcher())
    for probes in (slice(0, 1), slice(None)):  # few probes take another path than many
        assert (
            old.search(rows(IDS[probes]), k=1).ids.tolist()
            == ranked(scores[probes], IDS, 1)[1].tolist()
        )
        found = old.range_search(rows(IDS[probes]), 0.7)
        assert [sorted(hits.ids) for hits in found] == [
            list(IDS[row >= 0.7]) for row in scores[probes]
        ]


def test_it_can_be_changed(old, folder):
    assert old.add(rows(np.array([900]))).tolist() == [601]
    assert 'Zoë 1"'.encode() not in all_bytes(folder), "id 3's old label"
    assert old.remove(range(100, 400)) == 300
    assert old.identify(rows(np.array([2, 3]))) == ["李雷", "renamed"]
    assert old.check() == []


def test_the_files_are_as_the_manual_says():
    def read(part, dtype):
        return np.fromfile(FORMAT_1 / f"people.gallery/{part}.2.bin", dtype)

    slot = 10
    record = read("records", "<i8,<u4,<u4,<i8,<u4,<u4,<u4,<u4")[slot].tolist()
    text = read("text", "u1").tobytes()
    label, origin = (text[at : at + size] for at, size in (record[:2], record[3:5]))
    assert (json.loads(label), json.loads(origin)) == ("Zoë 5", ["/photos/10.jpg", "000a"])
    assert (zlib.crc32(label), zlib.crc32(origin)) == (record[2], record[5])
    sizes = {"ids": 8, "masks": 8, "vectors": 128, "attributes": 16}
    row = b"".join(read(part, f"V{size}")[slot].tobytes() for part, size in sizes.items())
    assert zlib.crc32(row) == record[6]

"""FAISS's file format, both ways, and the reader under fuzzing."""

import io
import os
import struct
import sys
import tracemalloc

import faiss
import numpy as np
import pytest

import facesig.compat.faiss as ours
from outcomes import assert_same, assert_same_error

KINDS = [
    (description, metric)
    for description in ("Flat", "IDMap,Flat", "IDMap2,Flat")
    for metric in (faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT)
]
HEADER = 37


def real_index(description, metric=faiss.METRIC_L2, rows=5, d=3):
    x = np.random.default_rng(0).standard_normal((rows, d), np.float32)
    index = faiss.index_factory(d, description, metric)
    index.train(x)
    if description.startswith("IDMap"):
        index.add_with_ids(x, np.arange(rows) * -(2**33))
    else:
        index.add(x)
    return index


@pytest.mark.parametrize(("description", "metric"), KINDS)
@pytest.mark.parametrize("rows", [0, 700])
def test_files_go_both_ways_byte_for_byte(tmp_path, rng, description, metric, rows):
    theirs, mine = tmp_path / "theirs.index", tmp_path / "ours é.index"
    faiss.write_index(real_index(description, metric, rows), str(theirs))
    index = ours.read_index(str(theirs), ours.IO_FLAG_MMAP)
    ours.write_index(index, mine)
    assert mine.read_bytes() == theirs.read_bytes()
    assert mine.stat().st_mode == theirs.stat().st_mode
    back = faiss.deserialize_index(np.fromfile(mine, np.uint8))
    assert type(index).__name__ == type(back).__name__
    q = rng.standard_normal((4, 3), np.float32)
    assert_same(index.search(q, 3), back.search(q, 3), 1e-5)


@pytest.mark.parametrize("rows", [0, 700])
@pytest.mark.parametrize(("writer", "reader"), [(ours, faiss), (faiss, ours)])
def test_through_any_file_object_as_hugging_face_datasets_does_it(writer, reader, rows):
    data, file = faiss.serialize_index(real_index("IDMap,Flat", rows=rows)), io.BytesIO()
    writer.write_index(
        writer.deserialize_index(data),
        writer.BufferedIOWriter(writer.PyCallbackIOWriter(file.write, 1000)),
    )
    file.seek(0)
    index = reader.read_index(reader.BufferedIOReader(reader.PyCallbackIOReader(file.read, 999)))
    assert_same(reader.serialize_index(index), data)


@pytest.mark.parametrize("description", ["Flat", "IDMap2,Flat"])
def test_a_reader_takes_one_index_from_a_stream(description):
    data = faiss.serialize_index(real_index(description))
    reader = ours.PyCallbackIOReader(io.BytesIO(np.tile(data, 3)[:-9]).read, 7)
    for _ in range(2):
        assert_same(ours.serialize_index(ours.read_index(reader)), data)
    with pytest.raises(RuntimeError, match="damaged"):
        ours.read_index(reader)


def test_a_file_longer_than_one_read():
    data = faiss.serialize_index(real_index("IDMap,Flat", rows=2100, d=2048))
    assert_same(ours.serialize_index(ours.deserialize_index(data)), data)


@pytest.mark.parametrize(
    "call",
    [
        lambda f, folder: f.read_index(str(folder / "absent")),
        lambda f, folder: f.read_index(str(folder)),
        lambda f, folder: f.read_index(__file__),
        lambda f, folder: f.write_index(f.IndexFlatL2(3), str(folder / "absent" / "index")),
        lambda f, folder: f.write_index(f.IndexFlatL2(3), str(folder)),
        lambda f, folder: f.write_index("no index", str(folder / "index")),
    ],
)
def test_bad_paths_raise_the_same_type(tmp_path, call):
    assert_same_error(lambda f: call(f, tmp_path), ours, faiss)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_failed_write_leaves_the_old_file_and_a_good_one_keeps_its_mode(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "index"
    path.write_bytes(b"old")
    path.chmod(0o640)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="No space"):
        patch.setattr(os, "fsync", full)
        ours.write_index(ours.IndexFlatL2(3), path)
    assert path.read_bytes() == b"old"
    ours.write_index(ours.IndexFlatL2(3), path)
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("description", "metric"),
    [
        ("IVF1,Flat", faiss.METRIC_L2),
        ("HNSW8", faiss.METRIC_L2),
        ("IDMap,HNSW8", faiss.METRIC_L2),
        ("SQ8", faiss.METRIC_L2),
        ("Flat", faiss.METRIC_L1),
        ("IDMap,Flat", faiss.METRIC_L1),
    ],
)
def test_other_kinds_of_index_are_not_covered(description, metric):
    with pytest.raises(RuntimeError, match="not covered"):
        ours.deserialize_index(faiss.serialize_index(real_index(description, metric, rows=50)))


@pytest.mark.parametrize(("description", "metric"), KINDS)
def test_every_truncation_and_any_excess_is_refused(description, metric):
    data = faiss.serialize_index(real_index(description, metric)).tobytes()
    for damaged in [data[:size] for size in range(len(data))] + [data + b"\0"]:
        with pytest.raises(RuntimeError, match="damaged"):
            ours.deserialize_index(damaged)


@pytest.fixture
def peak():
    """Gives the most memory taken and given back since it was last called, NumPy's included.

    What is kept is left out, because Python regrows its own tables now and then.
    """

    def since_last():
        kept, most = tracemalloc.get_traced_memory()
        tracemalloc.clear_traces()
        return most - kept

    tracemalloc.start()
    yield since_last
    tracemalloc.stop()


def refused(read, source):
    """Keeps neither the index nor the error, so all that the reader took has been given back."""
    try:
        read(source)
    except RuntimeError:
        return True
    return False


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize(
    ("d", "ntotal"), [(512, 10**6), (2**20, 2**43), (4, 2**62), (2**31 - 1, 1)]
)
def test_a_lie_that_agrees_with_itself_is_refused_before_allocating(
    tmp_path, peak, mapped, d, ntotal
):
    def header(kind):
        return struct.pack("<4siqqq?i", kind, d, ntotal, 0, 0, True, faiss.METRIC_L2)

    count = struct.pack("<Q", d * ntotal % 2**64)
    path = tmp_path / "index"
    path.write_bytes(header(b"IxMp") * mapped + header(b"IxF2") + count + bytes(4096))
    assert refused(ours.read_index, path)
    assert peak() < 200_000


def mutated(rng, data):
    data = bytearray(data)
    extremes = [0, 1, 2, 15, 2**20, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**62, 2**63, 2**64 - 1]
    fields = [4, 8, 33, HEADER, HEADER + 4, HEADER + 8, HEADER + 33, 2 * HEADER, len(data) - 48]
    for _ in range(rng.integers(1, 4)):
        at, how = rng.integers(len(data)), rng.integers(5)
        if how == 0:
            data[at] ^= 1 << rng.integers(8)
        elif how == 1:
            at, size = rng.choice(fields), rng.choice([4, 8])
            data[at : at + size] = extremes[rng.integers(len(extremes))].to_bytes(8, "little")[
                :size
            ]
        elif how == 2:
            del data[at : at + rng.integers(1, 9)]
        elif how == 3:
            data[at:at] = rng.bytes(rng.integers(1, 9))
        else:
            data[:0] = data[:HEADER]
    return bytes(data)


@pytest.mark.parametrize(("description", "metric"), KINDS)
def test_fuzzed_files_are_refused_or_read_as_faiss_reads_them(rng, peak, description, metric):
    """Set FACESIG_FUZZ to run more rounds."""
    sound = faiss.serialize_index(real_index(description, metric)).tobytes()
    rounds, read = int(os.environ.get("FACESIG_FUZZ", 1500)), 0
    for _ in range(rounds):
        data = mutated(rng, sound)
        peak()
        was_refused = refused(ours.deserialize_index, data)
        assert peak() < 200_000
        if was_refused:
            continue
        read += 1  # the damage was to a vector, an id or an unused byte: the format has no checksum
        index = ours.deserialize_index(data)
        real = faiss.deserialize_index(np.frombuffer(data, np.uint8))
        assert (index.d, index.ntotal, index.metric_type) == (real.d, real.ntotal, real.metric_type)
        at = 2 * HEADER if "IDMap" in description else HEADER
        assert_same(ours.serialize_index(index)[at:], faiss.serialize_index(real)[at:])
        index.search(np.ones((1, index.d)), 2)
    assert 0 < read < rounds / 2

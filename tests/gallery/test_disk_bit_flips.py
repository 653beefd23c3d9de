"""A flipped bit in any file leaves each answer as it was, or is an error. It can then be mended."""

import shutil
from contextlib import suppress

import numpy as np
import pytest

import facesig as fs
from facesig.errors import GalleryError
from facesig.gallery.disk.columns import columns_of
from galleries import as_format_1, flip
from sharding import sharded

ADA, SISTER, SIZE = 700, 900, 2200  # each of two shards is large enough to use its sketch
CODES = {"coarse", "fine", "sketch", "checksums"}
WEIGHTED = fs.Matcher(per_attribute="probe")


def faces(patches):
    """Ada's sister scores lower than Ada, but passes too. The last face is another of Ada."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(SIZE + 1, 1, 96))
    centres[SISTER] += centres[ADA]
    centres[SIZE] = centres[ADA]
    attributes = rng.normal(size=(SIZE + 1, 3))
    attributes[SIZE] = attributes[ADA]
    noise = 0.2 * rng.normal(size=(SIZE + 1, patches, 96))
    return fs.Signatures(centres + noise, attributes=attributes)


def questions(probe):
    def plain(hits):
        return hits.scores.tolist(), hits.ids.tolist(), hits.labels.tolist()

    many = probe[[0] * 40]
    return [
        lambda g: g.identify(probe, threshold=0.5),
        lambda g: g.identify(probe, threshold=1.0, matcher=WEIGHTED),
        lambda g: g.identify(probe, threshold=0.5, ids=[ADA, SISTER]),
        lambda g: g.identify(probe, threshold=0.5, labels=[f"p{ADA}", f"p{SISTER}"]),
        lambda g: plain(g.search(probe, k=2)),
        lambda g: plain(g.search(many, k=1, ids=range(0, SIZE, 5))),
        lambda g: plain(g.rank(many, k=2)),
        lambda g: plain(g.range_search(probe, 0.9)[0]),
        lambda g: (g.get([ADA]).features.tolist(), g.get([ADA]).attributes.tolist()),
        lambda g: [column.tolist() for column in g.entries(ids=[ADA])],
        lambda g: g.ids.tolist(),
    ]


def places_of_ada(folder, slot, space, rng):
    """Yield each file with bytes in it that are Ada's: the top of the first words, and others."""
    for part, column in columns_of(space).items():
        if (file := folder / f"{part}.1.bin").exists():
            offsets = np.arange(file.stat().st_size).reshape(-1, column.row_bytes * column.lanes)
            own = offsets[slot // column.lanes]
            if column.lanes > 1:
                own = own.reshape(-1, column.lanes, 4)[:, slot % column.lanes].ravel()
            for at in {*own[3 :: 12 if part == "records" else 4][:3], own[0], rng.choice(own)}:
                yield part, file, at
    text = folder / "text.1.bin"
    for piece in (f'"p{ADA}"', f"/{ADA}.jpg"):
        yield "text", text, text.read_bytes().index(piece.encode()) + 2


@pytest.mark.parametrize(
    ("kind", "patches"), [("disk", 1), ("disk", 4), ("shards", 4), ("format 1", 1)]
)
def test_a_flipped_bit_changes_no_answer(folder, rng, kind, patches):
    made, original = faces(patches), folder.with_name("original")
    gallery = sharded(original, 2) if kind == "shards" else fs.Gallery.open(original, create=True)
    numbers = range(SIZE)
    gallery.add(
        made[:SIZE], labels=[f"p{n}" for n in numbers], sources=[f"/{n}.jpg" for n in numbers]
    )
    gallery.remove([2, 3])  # so that the flags count
    if kind == "format 1":
        as_format_1(original)
    asked = questions(made[SIZE])
    answers = [ask(gallery) for ask in asked]
    assert answers[:4] == [[f"p{ADA}"]] * 4

    home, slot = (
        (next(original.glob("shard-0*")), ADA // 2) if kind == "shards" else (original, ADA)
    )
    for part, file, at in places_of_ada(home, slot, gallery.space, rng):
        shutil.copytree(original, folder)
        flip(folder / file.relative_to(original), at, 1 if part == "live" else 0x40)
        damaged = fs.Gallery.open(folder)
        for ask, answer in zip(asked, answers, strict=True):
            with suppress(*([] if part in CODES else [GalleryError])):
                assert ask(damaged) == answer, (part, at)
        assert len(damaged.readable_entries().ids) >= SIZE - 3
        assert damaged.check(), (part, at)
        erased = damaged.remove_damaged()
        assert erased == 0 or part not in {*CODES, "live"}
        assert damaged.check() == [], (part, at)
        assert asked[0](damaged) == [f"p{SISTER if erased else ADA}"]
        shutil.rmtree(folder)


def test_the_same_bit_in_every_entrys_codes(folder):
    made, gallery = faces(1), fs.Gallery.open(folder, create=True)
    gallery.add(made[:SIZE], labels=range(SIZE))
    assert gallery.identify(made[SIZE], threshold=0.5) == [ADA]
    for part in ("coarse", "sketch"):
        width = columns_of(gallery.space)[part].words
        scales = np.fromfile(file := folder / f"{part}.1.bin", "<u4").reshape(-1, width, 16)
        scales[:, 0] ^= 1 << 31
        with file.open("r+b") as stream:
            stream.write(scales.tobytes())
    assert gallery.identify(made[SIZE], threshold=0.5) == [ADA]  # though it has verified them once
    assert gallery.search(made[SIZE], k=2).ids.tolist() == [[ADA, SISTER]]


def test_an_entry_that_joins_a_verified_block_is_verified_too(folder):
    made, gallery = faces(4), fs.Gallery.open(folder, create=True)
    gallery.add(made[ADA + 1 : SIZE], labels="others")
    assert gallery.identify(made[SIZE], threshold=0.95) == [None]
    (slot,) = gallery.add(made[ADA], labels="Ada")
    for part in ("coarse", "sketch"):
        group = 16 * columns_of(gallery.space)[part].row_bytes
        flip(folder / f"{part}.1.bin", slot // 16 * group + slot % 16 * 4 + 3, 0x80)
    assert gallery.identify(made[SIZE], threshold=0.95) == ["Ada"]


@pytest.mark.parametrize("part", ["vectors", "sketch", "live", "records", "text"])
def test_stray_bits_of_a_removed_entry_are_cleared(folder, part):
    made, gallery = faces(4), fs.Gallery.open(folder, create=True)
    gallery.add(made[:100], labels=range(100))
    gallery.remove(0)
    flip(folder / f"{part}.1.bin", 0)
    assert gallery.check()
    assert (gallery.remove_damaged(), gallery.check(), len(gallery)) == (0, [], 99)

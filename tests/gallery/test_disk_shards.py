"""A sharded gallery is one gallery, whatever happens to its writer. Its shards run here."""

import itertools
import json
import os
import resource
import shutil
import stat
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import facesig as fs
from facesig.errors import GalleryError
from facesig.gallery import is_gallery
from facesig.gallery.sharded.part import Part
from facesig.gallery.sharded.store import ShardedStore
from facesig.gallery.sharded.workers import LocalWorkers
from facesig.matchers import SubspaceMatcher
from galleries import Child, all_bytes, assert_holds, contents, enrol, name, signature, traces
from reference import random_signatures
from sharding import assert_same_as_one_gallery, assert_ties_survive_pruning, sharded

TWENTY = {n: name(n) for n in range(20)}


@pytest.fixture
def gallery(folder):
    gallery = sharded(folder)
    enrol(gallery, TWENTY)
    return gallery


def shard(folder, number):
    (path,) = folder.glob(f"shard-{number}.*")
    return path


def test_every_answer_is_one_gallerys_through_changes_and_reshards(folder, rng):
    def reshard(step):
        ShardedStore.open(folder).reshard([3, 3, 1, 7, 7, 2][step % 6])

    assert_same_as_one_gallery(sharded(folder), rng, 9, reshard)


def test_a_shard_prunes_by_the_others_bar_but_keeps_its_ties(folder, rng, level):
    assert_ties_survive_pruning(sharded(folder), rng)


def test_later_shards_send_only_what_reaches_the_bar(gallery, monkeypatch):
    sent, top = [], Part.top

    def watched(*question):
        answer = top(*question)
        sent.append(answer[0][1].size if answer else 0)
        return answer

    monkeypatch.setattr(Part, "top", watched)
    assert gallery.search(signature(0), k=1).ids.tolist() == [[0]]
    assert sent == [1, 0, 0]


def test_many_shards_need_few_open_files(folder):
    def use(send):
        most = len(list(Path("/dev/fd").iterdir())) + 40
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        enrol(gallery := sharded(folder, 50), range(50))
        gallery.remove(7)
        gallery._store.reshard(2)
        assert_holds(gallery, {n: name(n) for n in range(50) if n != 7})

    assert Child(use).finish()[0] == 0


def test_a_matcher_that_scores_people(folder, rng):
    labels = np.arange(60) % 6
    rows = fs.Signatures(rng.normal(size=(6, 32))[labels] + 0.3 * rng.normal(size=(60, 32)))
    matcher, found = SubspaceMatcher().fit(rows, labels), []
    for gallery in (sharded(folder), fs.Gallery()):
        gallery.add(rows, labels=labels)
        hits = gallery.rank(rows[:9], matcher=matcher)
        made = gallery.decide(rows[:9], threshold=0.5, matcher=matcher)
        found.append((hits.scores.tobytes(), hits.ids.tolist(), made))
        gallery.remove(gallery.entries(labels=5).ids)
        with pytest.raises(ValueError, match="people have changed"):
            gallery.search(rows[0], matcher=matcher)
    assert found[0] == found[1]


def test_the_blocks_that_another_matcher_gets_are_one_gallerys(folder, rng):
    rows = random_signatures(rng, 5000, 1, 4, 0)
    leaving = np.r_[:700, rng.choice(5000, 2500), 4990:5000]
    blocks = []
    for gallery in (sharded(folder, 4), fs.Gallery()):
        gallery.add(rows)
        gallery.remove(leaving)
        with gallery._store.read() as view:
            blocks.append([view.ids_at(slots).tolist() for slots in view.blocks(300, None)])
    assert blocks[0] == blocks[1]


def test_the_caller_handles_nothing_that_grows_with_the_gallery(folder, rng):
    class Counting(LocalWorkers):
        peak = 0

        def call(self, *question):  # all memory but the shards' own
            self.peak = max(self.peak, tracemalloc.get_traced_memory()[1])
            answers = super().call(*question)
            tracemalloc.reset_peak()
            return answers

    calibration = fs.Calibration((1,), {"patches": ((0.999,),)}, usual={"patches": (0.0, 0.2)})
    rows = fs.Signatures(rng.normal(size=(100_000, 16)), calibration=calibration)
    gallery, workers = sharded(folder), Counting()
    gallery.add(rows)
    gallery._store = ShardedStore.open(folder, workers=workers)

    def search():
        gallery.search(rows[:2], labels="Bo")
        gallery.search(rows[:2], ids=[5, 6])
        gallery.rank(rows[:2])

    gallery.add(rows[:2], labels="Bo")
    search()  # imports, and the shards' own indexes
    tracemalloc.start()
    try:
        search()
        gallery.add(rows[:2], labels="Bo")
    finally:
        tracemalloc.stop()
    assert 0 < workers.peak < len(rows)  # less than a byte an entry


def test_each_shard_is_an_ordinary_gallery_for_its_owner_alone(gallery, folder):
    for number in range(3):
        assert_holds(
            fs.Gallery.open(shard(folder, number)), {n: name(n) for n in range(number, 20, 3)}
        )
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")} == {0o600, 0o700}


def test_the_removed_are_in_no_file_of_any_shard(folder):
    gallery = sharded(folder, 2)
    enrol(gallery, range(300))
    gallery.relabel([298, 299], "Bo")
    assert name(299).encode() not in all_bytes(folder)
    gallery.remove([0, 1, 298, 299])
    assert traces(folder, [0, 1, 2, 298, 299]) == {2}
    assert b"Bo" not in (folder / "shards.json").read_bytes()
    size = len(all_bytes(folder))
    gallery.remove(range(280))
    assert len(all_bytes(folder)) < size / 2
    assert len(list(folder.glob("*/serials.*"))) == 2
    assert_holds(gallery, {n: name(n) for n in range(280, 298)})


def test_an_export_moves_between_the_two_kinds(gallery, folder):
    gallery.remove([19, 4])
    gallery.export(file := folder.with_name("all.npz"))
    plain, again = fs.Gallery(), sharded(folder.with_name("again"), 2)
    for each in (plain, again):
        each.import_(file)
        assert contents(each) == contents(gallery)
        assert each.add(signature(0)).tolist() == [20]
    for inside in (folder, shard(folder, 0)):
        with pytest.raises(ValueError, match="inside a gallery"):
            gallery.export(inside / "all.npz")


def swap_in(folder, other):
    shutil.rmtree(path := shard(folder, 1))
    shutil.copytree(other, path)


def foreign(folder):
    enrol(sharded(folder.with_name("other")), TWENTY)
    swap_in(folder, shard(folder.with_name("other"), 1))


def empty(folder):
    fs.Gallery.open(folder.with_name("other"), create=True)
    swap_in(folder, folder.with_name("other"))


def old_shard(folder):
    shutil.copytree(shard(folder, 1), folder.with_name("other"))
    fs.Gallery.open(folder).relabel(1, "Bo")
    swap_in(folder, folder.with_name("other"))


def old_manifest(folder):
    before = (folder / "shards.json").read_bytes()
    enrol(fs.Gallery.open(folder), [20])
    (folder / "shards.json").write_bytes(before)


def rewrite(folder, old, new):
    path = folder / "shards.json"
    path.write_text(path.read_text().replace(old, new))


def changed_elsewhere(folder, change):
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(shard(folder, 1), Path(scratch, "copy"))
        with fs.Gallery.open(copy) as gallery:
            change(gallery)
        swap_in(folder, copy)


HARM = {
    "is missing": lambda folder: shutil.rmtree(shard(folder, 1)),
    "has lost its files": empty,
    "another gallery's": foreign,
    "another shard": lambda folder: swap_in(folder, shard(folder, 0)),
    "is an old copy, without": old_shard,
    "so that is an old copy": old_manifest,
    "should have 7": lambda folder: changed_elsewhere(folder, lambda copy: copy.remove(1)),
    "does not cover": lambda folder: changed_elsewhere(folder, lambda copy: enrol(copy, [50])),
    "shards.json is missing": lambda folder: (folder / "shards.json").unlink(),
    "fails its checksum": lambda folder: rewrite(folder, '"serials": 20', '"serials": 10'),
    "cut short": lambda folder: rewrite(folder, "}}", ""),
    "upgrade facesig": lambda folder: rewrite(folder, '"format": 1', '"format": 2'),
}


@pytest.mark.parametrize("message", HARM)
def test_a_gallery_that_is_not_whole_gives_no_answer(gallery, folder, message):
    gallery.search(signature(0))
    HARM[message](folder)
    assert is_gallery(folder)
    for call in (
        partial(gallery.search, signature(0)),
        partial(gallery.remove, 0),
        gallery.entries,
        partial(fs.Gallery.open, folder, create=True),
    ):
        with pytest.raises(GalleryError, match=message):
            call()


def test_a_damaged_entry_is_found_and_stops_a_reshard(gallery, folder):
    with (shard(folder, 1) / "vectors.1.bin").open("r+b") as file:
        file.write(b"\1\2\3")
    assert [problem.id for problem in gallery.check()] == [1]
    with pytest.raises(GalleryError, match="id 1 fails"):
        ShardedStore.open(folder).reshard(2)
    assert len(list(folder.glob("shard-*"))) == 3
    gallery.remove(1)
    assert gallery.check() == []


CHANGES = {
    "add": (lambda g: enrol(g, range(20, 25)), {n: name(n) for n in range(25)}),
    "remove": (lambda g: g.remove([18, 19]), {n: name(n) for n in range(18)}),
    "relabel": (lambda g: g.relabel([1, 2], "Bo"), TWENTY | {1: "Bo", 2: "Bo"}),
    "reshard": (lambda g: g._store.reshard(1), TWENTY),
}


def die_at(at, change, send):
    """Exit, as if killed, just before the step with this number."""
    steps = itertools.count()

    def step(real, *arguments, **options):
        if next(steps) == at:
            os._exit(9)
        return real(*arguments, **options)

    for call in ("fsync", "rmdir"):
        setattr(os, call, partial(step, getattr(os, call)))
    change()


@pytest.mark.parametrize("kind", CHANGES)
def test_the_writer_dies_at_every_step(folder, kind):
    change, after = CHANGES[kind]
    enrol(sharded(original := folder.with_name("original"), 2), TWENTY)
    outcomes = set()
    for at in itertools.count():
        shutil.copytree(original, folder)
        gallery = fs.Gallery.open(folder)
        code, _ = Child(partial(die_at, at, partial(change, gallery))).finish()
        entries = gallery.entries()
        labels = dict(zip(entries.ids.tolist(), entries.labels, strict=True))
        assert labels in (TWENTY, after)
        assert_holds(gallery, labels)
        outcomes.add((labels == TWENTY, gallery._store.shards))

        later = [n for n in (21, 22) if n not in labels] + [99]  # ids of a failed add are free
        enrol(gallery, later)
        assert_holds(gallery, labels := labels | {n: name(n) for n in later})
        assert traces(folder, [18, 19, 20, 23]) == {18, 19, 20, 23} & set(labels)
        assert len(list(folder.glob("shard-*"))) == gallery._store.shards
        shutil.rmtree(folder)
        if not code:
            break
    assert len(outcomes) == 2


def test_a_creation_or_first_add_that_dies_fixes_nothing(folder):
    def begin():
        sharded(folder, 2).add(fs.Signatures(np.eye(3)))

    for at in itertools.count():
        if not Child(partial(die_at, at, begin)).finish()[0]:
            break
        if not len(gallery := sharded(folder, 2)):
            enrol(gallery, [1, 2])  # of another shape
            assert_holds(gallery, {1: name(1), 2: name(2)})
        shutil.rmtree(folder)
    assert at > 10


def test_a_call_is_applied_once_and_never_after_its_writer_has_gone(gallery, folder):
    class Repeating(LocalWorkers):
        def call(self, method, *question):
            if method == "add":
                self.late = partial(super().call, method, *question)
                super().call(method, *question)
                assert_holds(gallery, expected)  # the rows are in the shards, but not committed
                if self.fail:
                    raise KeyboardInterrupt
            return super().call(method, *question)

    writer, workers, expected = fs.Gallery(), Repeating(), TWENTY
    writer._store = ShardedStore.open(folder, workers=workers)
    workers.fail = True
    with pytest.raises(KeyboardInterrupt):
        enrol(writer, [30, 31])
    with pytest.raises(GalleryError, match="taken this change over"):
        workers.late()
    assert not traces(folder, [30, 31])
    workers.fail = False
    enrol(writer, [30, 31])
    writer.remove([0, 1])
    assert_holds(gallery, {n: name(n) for n in [*range(2, 20), 30, 31]})


def test_readers_see_whole_states_while_several_clients_write(folder):
    reader = sharded(folder)

    def write(first, send):
        gallery = fs.Gallery.open(folder)
        for start in range(first, first + 48, 4):
            enrol(gallery, range(start, start + 4))
            if start % 12 == 8:
                gallery.remove(range(start - 4, start))
            if start == 24:
                gallery._store.reshard(2)

    writers, seen = [Child(partial(write, first)) for first in (0, 120)], set()
    while not {47, 167} <= seen:
        seen = set(reader.search(signature(0), k=100).ids[0].tolist()) - {-1}
        assert len(seen) == 4 * len({n // 4 for n in seen})
    assert [writer.finish()[0] for writer in writers] == [0, 0]
    assert len(reader) == 64
    assert reader.check() == []


def test_format_1_is_as_documented(gallery, folder):
    stored = json.loads((folder / "shards.json").read_text())
    assert stored["format"] == 1
    assert stored["state"] | {"identity": ""} == {
        "identity": "",
        "sizes": [7, 7, 6],
        "versions": [3, 3, 3],
        "generation": 2,
        "space": ["test", 2, 32, 4],
        "calibration": None,
        "last_id": 19,
        "serials": 20,
        "change": 3,
        "pending": None,
        "slots": [],
        "labels": [],
    }
    serials = np.fromfile(folder / "shard-1.2" / "serials.1.bin", "<i8")
    assert serials.tolist() == list(range(1, 20, 3))

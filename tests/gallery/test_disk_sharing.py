"""Many readers and writers, in threads and in processes."""

import itertools
import logging
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import facesig as fs
from facesig.errors import GalleryError
from galleries import Child, assert_holds, enrol, name, signature

LONG = 120  # seconds; only a failing test waits so long


class During:
    """A matcher that runs something in the middle of a search."""

    def __init__(self, action):
        self.action = action

    def scores(self, probes, signatures):
        self.action()
        return fs.Matcher().scores(probes, signatures)


def churn(gallery, rounds):
    """Keep whole tens in the gallery: each is added, renamed and removed in one change."""
    for start in range(20, 20 + 10 * rounds, 10):
        enrol(gallery, range(start, start + 10))
        gallery.relabel(range(start, start + 10), start)
        gallery.remove(range(start - 20, start - 10))


def assert_whole(ids, labels):
    order = np.argsort(ids)[np.count_nonzero(ids < 0) :]
    ids, labels = ids[order].tolist(), labels[order].tolist()
    assert len(ids) in (20, 30)
    assert ids == list(range(ids[0] // 10 * 10, ids[0] + len(ids)))
    for at in range(0, len(ids), 10):
        assert labels[at : at + 10] in ([ids[at]] * 10, list(map(name, ids[at : at + 10])))


def search_until(gallery, last_id):
    seen = set()
    while last_id not in seen:
        hits = gallery.search(signature(0), k=40)
        assert_whole(hits.ids[0], hits.labels[0])
        seen.add(hits.ids.max())


def test_processes_see_whole_states_and_new_commits(gallery, folder):
    readers = [Child(lambda _: search_until(gallery, 319)) for _ in range(3)]
    try:
        churn(gallery, 30)
    except BaseException:
        for reader in readers:
            reader.finish(kill=True)
        raise
    assert [reader.finish()[0] for reader in readers] == [0, 0, 0]
    assert not (folder / "vectors.1.bin").exists(), "they should have met a compaction"


def test_threads_share_one_object_and_may_fork(gallery):
    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(search_until, gallery, 219) for _ in range(2)]
        writer = pool.submit(churn, gallery, 20)
        for _ in range(10):
            assert Child(lambda _: assert_whole(*gallery.entries()[:2])).finish()[0] == 0
        for job in (writer, *readers):
            job.result(LONG)


def test_an_export_during_writes_is_one_state(gallery, folder):
    writer = Child(lambda _: churn(gallery, 25))
    for _ in range(15):
        gallery.export(folder.with_name("backup.npz"))
        assert gallery.check() == []
        restored = fs.Gallery()
        restored.import_(folder.with_name("backup.npz"))
        assert_whole(restored.ids, restored.labels)
        probes = fs.Signatures.concat(map(signature, restored.ids))
        assert restored.search(probes, k=1).ids[:, 0].tolist() == restored.ids.tolist()
    assert writer.finish()[0] == 0


def test_writers_take_turns(gallery):
    def write(send):
        for number in range(15):
            send(int(gallery.add(signature(number))[0]))

    results = [writer.finish() for writer in [Child(write) for _ in range(3)]]
    assert sorted(itertools.chain(*(ids for _, ids in results))) == list(range(20, 65))
    assert gallery.check() == []


def test_a_second_writer_waits_or_is_told(gallery, folder, caplog):
    caplog.set_level(logging.INFO)
    with ThreadPoolExecutor(1) as pool:
        with gallery.exclusive():
            impatient = pool.submit(fs.Gallery.open(folder, timeout=0.02).remove, [0])
            with pytest.raises(GalleryError, match="busy with another writer"):
                impatient.result(LONG)
            assert pool.submit(len, gallery).result(LONG) == 20
            patient = pool.submit(gallery.remove, [0, 1])
            assert not wait([patient], 0.1).done
            gallery.remove(0)
        assert patient.result(LONG) == 1
    assert "waiting for another writer" in caplog.text


def test_remove_waits_for_a_search_and_add_does_not(gallery):
    inside, leave = threading.Event(), threading.Event()
    slow = During(lambda: (inside.set(), leave.wait(LONG), len(gallery)))
    with ThreadPoolExecutor(3) as pool:
        search = pool.submit(gallery.search, signature(0), k=21, matcher=slow)
        inside.wait(LONG)
        enrol(gallery, [20])
        removal = pool.submit(gallery.remove, [0])
        waited = not wait([removal], 0.2).done
        leave.set()
        assert waited
        assert search.result(LONG).labels[0, [0, -1]].tolist() == [name(0), None]
        assert removal.result(LONG) == 1


def test_remove_is_not_starved_by_searches_that_overlap(gallery):
    stop, running = threading.Event(), threading.Barrier(5)

    def search():
        running.wait(LONG)
        while not stop.is_set():
            gallery.search(signature(0), matcher=During(lambda: stop.wait(0.03)))

    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(search) for _ in range(4)]
        running.wait(LONG)
        removals = pool.submit(lambda: [gallery.remove(number) for number in range(5)])
        finished = wait([removals], LONG).done
        stop.set()
        assert finished
        assert removals.result() == [1] * 5
        assert [reader.result() for reader in readers] == [None] * 4


def test_removing_within_a_search_is_an_error_and_no_deadlock(gallery):
    with pytest.raises(GalleryError, match="within a search"):
        gallery.search(signature(0), matcher=During(lambda: gallery.remove(0)))
    assert_holds(gallery, {n: name(n) for n in range(20)})


def test_a_killed_reader_and_its_child_hold_nobody_up(gallery, folder):
    def read(send):
        def fork_and_hang():
            send(Child(lambda _: threading.Event().wait(LONG)).pid)
            threading.Event().wait(LONG)

        gallery.search(signature(0), matcher=During(fork_and_hang))

    reader = Child(read)
    grandchild = reader.receive()
    os.kill(reader.pid, signal.SIGKILL)
    try:
        assert fs.Gallery.open(folder, timeout=LONG / 2).remove(0) == 1
    finally:
        os.kill(grandchild, signal.SIGKILL)
        reader.finish()

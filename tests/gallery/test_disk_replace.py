"""Entries change in one step: nobody sees them missing or doubled, whatever befalls the writer."""

import itertools
import os
import shutil
import threading
from functools import partial

import numpy as np
import pytest

import facesig as fs
from facesig.gallery.disk import catalogue
from facesig.gallery.sharded import manifest
from galleries import Child, assert_holds, enrol, name, signature, source, traces
from sharding import sharded

KINDS = {
    "memory": lambda folder: fs.Gallery(),
    "disk": lambda folder: fs.Gallery.open(folder, create=True),
    "shards": sharded,
}


def put(gallery, people):
    """Put made-up people, by id, in the place of whoever has those ids."""
    return gallery.add(
        fs.Signatures.concat(map(signature, people.values())),
        ids=list(people),
        labels=list(map(name, people.values())),
        sources=list(map(source, people.values())),
        replace=True,
    )


def held(gallery):
    entries = gallery.entries()
    return sorted(zip(entries.ids.tolist(), entries.labels, strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_replacing_changes_some_entries_and_adds_others(folder, kind):
    enrol(gallery := KINDS[kind](folder), range(6))
    for people in ({4: 104, 9: 109, 1: 101}, {4: 204}):
        assert put(gallery, people).tolist() == list(people)
    now = {0: 0, 1: 101, 2: 2, 3: 3, 4: 204, 5: 5, 9: 109}
    assert held(gallery) == [(id_, name(number)) for id_, number in now.items()]
    for id_, number in now.items():
        assert gallery.search(signature(number), k=1).ids.item() == id_
        assert gallery.entries(ids=id_).sources.tolist() == [source(number)]
    assert gallery.check() == []
    if kind != "memory":
        assert traces(folder, [1, 4, 104, 204]) == {204}


@pytest.mark.parametrize("kind", KINDS)
def test_a_refused_replacement_loses_nothing(folder, kind):
    enrol(gallery := KINDS[kind](folder), range(6))
    with pytest.raises(ValueError, match="needs ids="):
        gallery.add(signature(1), replace=True)
    with pytest.raises(ValueError, match="patches"):
        gallery.add(fs.Signatures(np.ones((1, 3))), ids=[1], replace=True)
    assert_holds(gallery, {n: name(n) for n in range(6)})


def test_a_search_that_began_earlier_keeps_the_old_entry():
    enrol(gallery := fs.Gallery(), [9, 3, *range(10, 30)])
    with gallery._store.read() as view:
        put(gallery, {3: 103})
        assert view.labels(view.require(np.array([3]))).tolist() == [name(3)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_reader_sees_each_entry_once(folder, kind):
    enrol(gallery := KINDS[kind](folder), range(6))

    def write(send=None):
        for step in range(1, 41):
            put(gallery, {1: 100 * step + 1, 2: 100 * step + 2})

    if kind == "memory":
        (writer := threading.Thread(target=write)).start()
    else:
        child = Child(write)
        (writer := threading.Thread(target=child.finish)).start()
    states = [[name(100 * step + 1), name(100 * step + 2)] for step in range(41)]
    while writer.is_alive():
        assert sorted(gallery.search(signature(0), k=7).ids[0]) == [-1, *range(6)]
        assert gallery.entries(ids=[1, 2]).labels.tolist() in states
    assert gallery.entries(ids=[1, 2]).labels.tolist() == states[-1]


@pytest.mark.parametrize("kind", ["disk", "shards"])
def test_a_writer_that_dies_at_any_commit(folder, kind):
    original, outcomes = folder.with_name("original"), set()
    enrol(KINDS[kind](original), range(6))
    before = held(fs.Gallery.open(original))
    after = sorted({**dict(before), 0: name(100), 1: name(101)}.items())

    def write(at, send):
        calls = itertools.count()

        def commit(real, *arguments):
            return os._exit(9) if next(calls) == at else real(*arguments)

        for module in (catalogue, manifest):
            module.commit = partial(commit, module.commit)
        put(fs.Gallery.open(folder), {0: 100, 1: 101})

    for at in itertools.count():
        shutil.copytree(original, folder)
        code, _ = Child(partial(write, at)).finish()
        gallery = fs.Gallery.open(folder)
        state = held(gallery)
        assert state in (before, after)
        outcomes.add(state == after)
        for _ in range(2):  # as the writer left it, and once the next has cleared up
            assert len(gallery.get([0, 1])) == 2
            gallery.relabel([0, 1], [label for _, label in state[:2]])
        assert held(gallery) == state
        assert gallery.check() == []
        assert traces(folder, [0, 1, 100, 101]) == ({100, 101} if state == after else {0, 1})
        shutil.rmtree(folder)
        if not code:
            break
    assert outcomes == {False, True}

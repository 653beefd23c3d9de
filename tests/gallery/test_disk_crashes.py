"""A change is whole or absent, whenever the writer dies and whenever the disk fills."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import facesig as fs
from facesig.errors import GalleryError
from facesig.gallery.disk import catalogue
from galleries import Child, assert_holds, die, enrol, fill, intercept, name, traces


def plan(step, labels):
    """Give a change that follows from the step and the state alone, and the state after it."""
    draw = random.Random(step)
    some = draw.sample(list(labels), draw.randint(0, len(labels) // 2))
    kind = "add" if len(labels) < 10 else draw.choice(["add", "remove", "relabel"])
    if kind == "add":
        new = range(100 * step, 100 * step + draw.randint(1, 20))
        return lambda gallery: enrol(gallery, new), labels | {n: name(n) for n in new}
    if kind == "remove":
        return lambda gallery: gallery.remove(some), {n: labels[n] for n in labels if n not in some}
    return lambda gallery: gallery.relabel(some, step), labels | dict.fromkeys(some, step)


def held(gallery):
    entries = gallery.entries()
    return dict(zip(entries.ids.tolist(), entries.labels, strict=True))


def test_two_hundred_kills_at_random_moments(folder):
    reader = fs.Gallery.open(folder, create=True)
    draw, step, labels, everyone, interrupted = random.Random(0), 0, {}, set(), 0

    def write(send):
        gallery, state = fs.Gallery.open(folder), labels
        for number in itertools.count(step):
            change, state = plan(number, state)
            send(number)  # all before it are acknowledged
            change(gallery)

    for _ in range(200):
        child = Child(write)
        began = [child.receive() for _ in range(draw.randint(1, 3))]
        time.sleep(draw.random() * 0.005)
        code, later = child.finish(kill=True)
        assert code == -signal.SIGKILL
        for number in range(step, last := [*began, *later][-1]):
            everyone.update(labels := plan(number, labels)[1])
        everyone.update(after := plan(last, labels)[1])
        state = catalogue.read(folder)
        texts = sum(file.stat().st_size for file in folder.glob("text.*"))
        interrupted += state.pending or texts != state.text_bytes

        fresh = fs.Gallery.open(folder)
        assert held(fresh) in (labels, after)
        step, labels = last + 1, held(fresh)
        assert_holds(fresh, labels)
        assert held(reader) == labels

    assert interrupted >= 10, "the kills must land inside changes to show anything"
    assert catalogue.read(folder).generation > 2
    reader.remove([])
    assert traces(folder, everyone) == set(labels)


def interrupt():
    raise KeyboardInterrupt


BEFORE = {n: name(n) for n in range(90)}
CHANGES = {
    "add": (lambda g: enrol(g, range(90, 140)), {n: name(n) for n in range(140)}),
    "remove": (lambda g: g.remove([3, 89]), {n: name(n) for n in range(89) if n != 3}),
    "compact": (lambda g: g.remove(range(80)), {n: name(n) for n in range(80, 90)}),
    "relabel": (lambda g: g.relabel([1, 70], "Bo"), BEFORE | {1: "Bo", 70: "Bo"}),
}


@pytest.mark.parametrize(
    ("kind", "fault"), [*itertools.product(CHANGES, [die, fill]), ("remove", interrupt)]
)
def test_a_fault_at_every_write(folder, kind, fault):
    change, after = CHANGES[kind]
    original = folder.with_name("original")
    enrol(fs.Gallery.open(original, create=True), BEFORE)
    watched, outcomes = {1, 3, 79, 89, 90, 127, 139}, set()

    def write(at, send):
        gallery = fs.Gallery.open(folder)
        patch, faults = pytest.MonkeyPatch(), []
        intercept(patch, at, lambda: (faults.append(1), fault()))
        try:
            change(gallery)
        except GalleryError as error:
            send(str(error))
        except KeyboardInterrupt:
            send("interrupted")
        else:
            send("survived" if faults else "finished")

    for at in itertools.count():
        shutil.copytree(original, folder)
        code, messages = Child(partial(write, at)).finish()
        assert code == (9 if not messages else 0)
        gallery = fs.Gallery.open(folder)
        labels = held(gallery)
        if messages and fault is fill:  # the error tells the truth
            assert labels == (BEFORE if messages[0].startswith("can't change") else after), messages
        assert labels in (BEFORE, after)
        assert_holds(gallery, labels)
        outcomes.add(labels == after)

        enrol(gallery, [500])
        assert_holds(gallery, labels | {500: name(500)})
        assert traces(folder, watched) == watched & set(labels)
        assert len(list(folder.glob("vectors.*"))) == 1
        shutil.rmtree(folder)
        if messages == ["finished"]:
            break
    assert outcomes == {False, True}


def test_creation_can_be_killed_and_raced(folder):
    def create(at, send):
        intercept(pytest.MonkeyPatch(), at, die)
        enrol(fs.Gallery.open(folder, create=True), [1])

    for at in itertools.count():
        code, _ = Child(partial(create, at)).finish()
        gallery = fs.Gallery.open(folder, create=True)
        enrol(gallery, [2])
        assert_holds(gallery, {n: name(n) for n in ([2] if code else [1, 2])})
        shutil.rmtree(folder)
        if not code:
            break
    racers = [
        Child(lambda _, n=n: enrol(fs.Gallery.open(folder, create=True), [n])) for n in range(6)
    ]
    assert [racer.finish()[0] for racer in racers] == [0] * 6
    assert sorted(fs.Gallery.open(folder).ids) == list(range(6))


@pytest.mark.skipif(sys.platform != "linux", reason="it watches Linux's calls")
@pytest.mark.parametrize("kind", CHANGES)
def test_nothing_is_committed_or_acknowledged_before_it_is_synced(folder, monkeypatch, kind):
    """A kill can't show this, since the page cache outlives the process."""
    gallery = fs.Gallery.open(folder, create=True)
    enrol(gallery, BEFORE)
    unsynced, commits = set(), []

    def watch(module, call, note):
        real = getattr(module, call)
        monkeypatch.setattr(module, call, lambda first, *rest: (note(first), real(first, *rest))[1])

    def file(descriptor):
        return Path(f"/proc/self/fd/{descriptor}").readlink().name

    for call in ("pwrite", "ftruncate", "posix_fallocate"):
        watch(os, call, lambda descriptor: unsynced.add(file(descriptor)))
    watch(os, "fdatasync", lambda descriptor: unsynced.discard(file(descriptor)))
    watch(catalogue, "commit", lambda _: commits.append(sorted(unsynced)))
    CHANGES[kind][0](gallery)
    assert commits
    assert not any(commits)
    assert not unsynced


REAL_MOUNTS = """
import itertools, shutil, subprocess, sys
from pathlib import Path
import pytest
import facesig as fs
from galleries import assert_holds, enrol, name, traces

disk = Path(sys.argv[1])
folder = disk / "people.gallery"
gallery, labels = fs.Gallery.open(folder, create=True), {}
with pytest.raises(fs.FacesigError, match="No space|full"):
    for start in itertools.count(0, 50):
        new = range(start, start + 50)
        enrol(gallery, new)
        labels |= {n: name(n) for n in new}
assert labels and not traces(folder, new)
assert_holds(fs.Gallery.open(folder), labels)

with pytest.raises(OSError):
    (disk / "ballast").write_bytes(bytes(1 << 20))
with pytest.raises(fs.FacesigError, match="No space|full"):
    gallery.remove([0])
assert_holds(fs.Gallery.open(folder), labels)
(disk / "ballast").unlink()

leaving = range(len(labels) // 4)  # enough to compact, for which there is no room
assert gallery.remove(leaving) == len(leaving)
assert (folder / "vectors.1.bin").exists()
labels = {n: labels[n] for n in labels if n not in leaving}
assert not traces(folder, leaving)

subprocess.run(["mount", "-o", "remount,bind,ro", disk], check=True)
gallery = fs.Gallery.open(folder)
assert_holds(gallery, labels)
with pytest.raises(fs.FacesigError, match="Read-only"):
    enrol(gallery, [0])
"""


def test_a_disk_that_is_really_full_and_then_really_read_only(tmp_path):
    mounted = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=900k none "$0" && exec "$@"',
        tmp_path,
    ]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], check=False).returncode:
        pytest.skip("this system does not let a user mount a small private disk")
    script = f"import sys; sys.path[:] = {sys.path!r}\n{REAL_MOUNTS}"
    subprocess.run([*mounted, sys.executable, "-c", script, tmp_path], check=True)

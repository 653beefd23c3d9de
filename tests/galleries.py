"""What the tests of a gallery on disk share: made-up people, and ways to look at the files."""

import errno
import itertools
import os
import pickle
import signal
import sqlite3
import tempfile
import traceback
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import facesig as fs
from reference import random_signatures, unit


@contextmanager
def quick_folder():
    """A folder in memory if there is one: thousands of syncs to a busy disk take minutes."""
    with tempfile.TemporaryDirectory(
        dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    ) as name:
        yield Path(name)


def signature(number):
    return random_signatures(np.random.default_rng(number), 1, 2, 32, 4, hidden=0, recipe="test")


def name(number):
    return f"Zoë 人 <{number}>"


def source(number):
    return f"/photos/<{number}>.jpg"


def enrol(gallery, numbers):
    """Add the made-up people with these numbers, which are also their ids."""
    return gallery.add(
        fs.Signatures.concat(map(signature, numbers)),
        ids=list(numbers),
        labels=list(map(name, numbers)),
        sources=list(map(source, numbers)),
    )


def contents(gallery):
    """Everything that a gallery holds, fit for ==."""
    entries = gallery.entries()
    signatures = gallery.get(entries.ids)
    arrays = signatures.features.round(4), signatures.visible, signatures.attributes
    columns = [None if column is None else column.tolist() for column in (*entries, *arrays)]
    return columns, gallery.space, gallery.calibration


def all_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def traces(folder, numbers):
    """The people among `numbers` of whom some file holds a name, a path, a vector or attributes."""
    data = all_bytes(folder)
    # The unit vectors' last bits depend on the CPU, so look for them as a gallery has them.
    kept = fs.Gallery()
    found = set()
    for number in numbers:
        stored = kept.get(kept.add(signature(number)))
        marks = [name(number).encode(), source(number).encode(), stored.attributes.tobytes()[:8]]
        marks += [patch[:2].tobytes() for patch in stored.features[0]]
        if any(mark in data for mark in marks):
            found.add(number)
    return found


def assert_holds(gallery, labels):
    """The gallery is sound, and has exactly these people, by number, under these labels."""
    entries = gallery.entries()
    assert list(zip(entries.ids.tolist(), entries.labels, strict=True)) == list(labels.items())
    assert entries.sources.tolist() == list(map(source, labels))
    assert len(gallery) == len(labels)
    assert gallery.check() == []
    if labels:
        wanted = fs.Signatures.concat(map(signature, labels))
        np.testing.assert_allclose(
            gallery.get(entries.ids).features, unit(wanted.features), atol=1e-6
        )
        hits = gallery.search(wanted, k=len(labels) + 1)
        assert hits.labels[:, 0].tolist() == list(labels.values())
        assert set(hits.ids[0].tolist()) == {*labels, -1}


def flip(file, at, bit=1):
    with file.open("r+b", buffering=0) as stream:
        os.pwrite(stream.fileno(), bytes([os.pread(stream.fileno(), 1, at)[0] ^ bit]), at)


def as_format_1(folder):
    """Turn a gallery into what release 0.2.0 would have written."""
    with closing(sqlite3.connect(folder / "gallery.sqlite")) as database:
        database.execute("PRAGMA user_version = 1")
    for file in [*folder.glob("sketch.*"), *folder.glob("checksums.*")]:
        file.unlink()


def intercept(patch, at, fault):
    """Call `fault` in place of the write with this number."""
    from facesig.gallery.disk import catalogue  # not on Windows

    calls = itertools.count()

    def write(real, *arguments, **options):
        if next(calls) == at:
            fault()
        return real(*arguments, **options)

    writes = [(catalogue, "commit")] + [
        (os, call)
        for call in (
            "pwrite",
            "ftruncate",
            "truncate",
            "posix_fallocate",
            "unlink",
            "fdatasync",
            "fsync",
        )
        if hasattr(os, call)
    ]
    for module, call in writes:
        patch.setattr(module, call, partial(write, getattr(module, call)))


def die():
    os._exit(9)


def fill():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Child:
    """Runs a function in a forked process, which costs a hundredth of a new interpreter."""

    def __init__(self, function):
        reading, writing = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            code = 1
            try:
                function(lambda message: os.write(writing, pickle.dumps(message)))
                code = 0
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(code)
        os.close(writing)
        self._pipe = os.fdopen(reading, "rb")

    def receive(self):
        return pickle.load(self._pipe)

    def finish(self, *, kill=False):
        """Give the exit code, and the messages that were not yet received."""
        if kill:
            os.kill(self.pid, signal.SIGKILL)
        with self._pipe:
            messages = []
            while self._pipe.peek(1):
                messages.append(self.receive())
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]), messages

"""Every write that must last takes one route, which on macOS empties the drive's cache."""

import errno
import fcntl
import os
import sys
from types import SimpleNamespace

import pytest

import facesig as fs
from facesig import _files
from galleries import assert_holds, enrol, name
from sharding import sharded


@pytest.fixture
def mac(monkeypatch):
    """Play a Mac whose full sync answers `mac.errno`, and count both kinds of sync."""
    mac = SimpleNamespace(errno=None, full=0, plain=0)
    real = fcntl.fcntl

    def control(descriptor, command, *arguments):
        if command != fcntl.F_FULLFSYNC:
            return real(descriptor, command, *arguments)
        mac.full += 1
        if mac.errno:
            raise OSError(mac.errno, os.strerror(mac.errno))

    def plain(descriptor):
        mac.plain += 1

    monkeypatch.setattr(_files, "sys", SimpleNamespace(platform="darwin"))
    if sys.platform != "darwin":
        monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", plain)
    monkeypatch.setattr(os, "fdatasync", plain, raising=False)
    return mac


@pytest.mark.parametrize("shards", [None, 2])
@pytest.mark.parametrize("answer", [None, errno.ENOTSUP, errno.ENOTTY, errno.EINVAL])
def test_a_plain_sync_serves_only_where_the_mount_has_no_full_one(mac, folder, shards, answer):
    mac.errno = answer
    gallery = sharded(folder, shards) if shards else fs.Gallery.open(folder, create=True)
    enrol(gallery, range(6))
    assert_holds(gallery, {n: name(n) for n in range(6)})
    assert mac.full > 0
    assert mac.plain == (mac.full if answer else 0)


def test_a_failing_drive_is_not_hidden(mac, tmp_path):
    mac.errno = errno.EIO
    (path := tmp_path / "file").write_bytes(b"old")
    with pytest.raises(OSError, match="Input/output"), _files.replacing(path) as file:
        file.write(b"new")
    assert path.read_bytes() == b"old"

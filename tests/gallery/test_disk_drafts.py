"""A writer that is stopped deletes its draft. That of a killed one goes with the next write."""

import signal
import sys
import time

from facesig.__main__ import main
from facesig._files import replacing
from facesig.gallery import archive
from galleries import Child


def test_an_export_that_is_told_to_stop_leaves_nothing(gallery, folder, tmp_path):
    def export(send):
        sys.argv = ["facesig", "export", str(folder), str(tmp_path / "backup.npz")]
        archive._write = lambda *_: signal.raise_signal(signal.SIGTERM)
        try:
            main()
        except SystemExit as stop:
            send(stop.code)

    assert Child(export).finish() == (0, [143])
    assert not list(tmp_path.iterdir())


def test_a_draft_stays_while_it_is_written_and_no_longer(gallery, tmp_path):
    def write(send):
        with replacing(tmp_path / "first.npz") as file:
            file.write(b"Ada")
            send("writing")
            time.sleep(60)

    (tmp_path / ".facesig-notes").touch()
    writer = Child(write)
    writer.receive()
    gallery.export(tmp_path / "second.npz")
    assert len(list(tmp_path.glob(".facesig-*"))) == 2
    writer.finish(kill=True)
    gallery.export(tmp_path / "second.npz")
    assert {file.name for file in tmp_path.iterdir()} == {
        ".facesig-notes",
        "second.csv",
        "second.npz",
    }

"""The draft of a writer that was killed goes with the next write to its folder."""

import time

from facesig._files import replacing
from galleries import Child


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

"""`facesig check`: verify a gallery's checksums."""

import shlex

from facesig.cli import options, output
from facesig.cli.commands import _gallery
from facesig.errors import GalleryError
from facesig.gallery import Gallery

PANEL = "Gallery"


def command(folder: _gallery.Folder, format: options.Format = "table") -> None:
    """Verify every signature, name and path in a gallery. Exit with 1 if any is damaged."""
    gallery = Gallery.open(folder)
    problems = gallery.check()
    rows = [{"id": problem.id, "problem": problem.text} for problem in problems]
    if format == "json":
        output.write_record({"ok": not rows, "entries": len(gallery), "problems": rows}, format)
    elif rows or format == "csv":
        output.write_rows(rows, format, ("id", "problem"))
    else:
        print(f"ok: {_gallery.counted(len(gallery), 'entry', 'entries')} verified")
    if problems:
        raise GalleryError(
            f"the gallery {folder} is damaged. `facesig forget {shlex.quote(str(folder))} "
            "--damaged` repairs what it can and erases the other entries, whose photos you can "
            "enrol again; or import your last export into a new gallery"
        )

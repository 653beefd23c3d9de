"""`facesig rename`: give a person in a gallery another name."""

from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery
from facesig.gallery import Gallery

PANEL = "Gallery"


def command(
    folder: _gallery.Folder,
    old: Annotated[str, typer.Argument(metavar="OLD", help="Their name now.")],
    new: Annotated[
        str, typer.Argument(metavar="NEW", callback=_gallery.name, help="The new name.")
    ],
    merge: Annotated[
        bool, typer.Option("--merge", help="Join them with the person who already has that name.")
    ] = False,
    format: options.Format = "table",
) -> None:
    """Give a person another name, and erase the old one."""
    from facesig.workflows.people.names import rename

    count = rename(Gallery.open(folder), old, new, merge=merge)
    if format == "table":
        output.note(f"renamed {_gallery.counted(count, 'entry', 'entries')}")
    else:
        output.write_record({"renamed": count}, format)

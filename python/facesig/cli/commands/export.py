"""`facesig export`: write a gallery as plain files, which serve as its backup."""

from pathlib import Path
from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery
from facesig.gallery import Gallery, is_gallery

PANEL = "Gallery"


def command(
    folder: _gallery.Folder,
    target: Annotated[
        Path | None,
        typer.Argument(metavar="FILE.npz", help="Or a folder, which then gets `gallery.npz`."),
    ] = None,
    out: Annotated[Path | None, typer.Option(hidden=True)] = None,  # as `extract` spells it
    force: Annotated[bool, typer.Option("--force", help="Overwrite files of these names.")] = False,
    format: options.Format = "table",
) -> None:
    """Write one whole state of a gallery as `.npz`, and list its entries in a CSV beside it."""
    path = target or out
    if path is None or (target and out):
        raise typer.BadParameter("name one FILE.npz to write")
    gallery = Gallery.open(folder)
    if path.is_dir() or not path.suffix:
        if is_gallery(path) or is_gallery(path.parent):
            raise typer.BadParameter(f"{path} is part of a gallery: export to another place")
        path.mkdir(0o700, exist_ok=True)
        path /= _gallery.EXPORT_NAME
    sheet = path.with_suffix(".csv")
    for file in (path, sheet):
        options.writable(file)
        if file.exists() and not force:
            raise typer.BadParameter(f"{file} exists: use another name, or --force")
    count = gallery.export(path, force=force)
    if format == "table":
        output.note(f"wrote {_gallery.counted(count, 'entry', 'entries')} to {path} and {sheet}")
    else:
        output.write_record({"exported": count, "npz": path, "csv": sheet}, format)

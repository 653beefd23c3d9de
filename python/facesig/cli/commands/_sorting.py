"""The options with which `cluster` and `identify` sort photos into folders."""

import os
from pathlib import Path
from typing import Annotated

import typer


def _folder(path: Path | None) -> Path | None:
    """Refuse it before the job starts, rather than after it has run."""
    if path is not None:
        there = next(one for one in (path, *path.absolute().parents) if os.path.lexists(one))
        if not there.is_dir():
            raise typer.BadParameter(f"{there} is not a folder")
        if not os.access(there, os.W_OK):
            raise typer.BadParameter(f"{there} can't be written")
    return path


SortInto = Annotated[
    Path | None,
    typer.Option(
        "--sort-into",
        metavar="DIR",
        callback=_folder,
        help="Also make a folder for each person here, of links to their photos.",
    ),
]
Copy = Annotated[bool, typer.Option("--copy", help="With --sort-into, copy photos, not link them.")]


def check(top: Path | None, copy: bool, photos: list[Path]) -> None:
    """Refuse at once what would stop the sorting at the end."""
    if top is not None:
        from facesig.workflows.cluster.sorted_folder import SortedFolder

        SortedFolder(top).refuse_holding(photos)
    elif copy:
        raise typer.BadParameter("it needs --sort-into", param_hint="--copy")

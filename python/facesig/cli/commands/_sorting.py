"""The options with which `cluster` and `identify` sort photos into folders."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facesig.cli import output
from facesig.decision.naming import NOBODY

if TYPE_CHECKING:
    from facesig.workflows.cache import SignatureCache
    from facesig.workflows.identify import Finding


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
        from facesig.workflows.cluster.sorting import refuse_holding

        refuse_holding(top, photos)
    elif copy:
        raise typer.BadParameter("it needs --sort-into", param_hint="--copy")


def sort_findings(
    top: Path,
    findings: "list[Finding]",
    copy: bool,
    searched: list[Path],
    cache: "SignatureCache | None",
) -> None:
    """Sort the faces that `identify` has named, and set aside those that it now knows as nobody."""
    from facesig.workflows.cluster.sorting import Person, sort_faces
    from facesig.workflows.identify import by_person

    faces = {
        **by_person(findings),
        NOBODY: [f for f in findings if f.decision and f.decision.nobody],
    }
    people = [Person([(f.path, f.face) for f in own if f.face], who) for who, own in faces.items()]
    sort_faces(top, people, copy=copy, searched=searched, cache=cache, progress=output.track)

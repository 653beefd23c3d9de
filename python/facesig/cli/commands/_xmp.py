"""The option with which `cluster` and `identify` write XMP sidecars."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facesig.cli import output

if TYPE_CHECKING:
    from facesig.gallery.records import Label
    from facesig.recipes import Face

Xmp = Annotated[
    bool,
    typer.Option(
        "--xmp", help="Also write the names beside each photo, in IMG.JPG.xmp, for a photo manager."
    ),
]


def write(photos: Iterable[Path], named: Iterable[tuple[Path, "Face", "Label"]]) -> None:
    """Bring the sidecars of all the photos that could be read up to date, and say what changed."""
    from facesig.workflows.xmp import write_sidecars

    counts = write_sidecars(photos, named, output.track)
    summary = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.most_common())
    output.note(f"sidecars: {summary or 'none, since no face has a new name'}")

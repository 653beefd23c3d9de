"""`facesig list`: show who is in a gallery."""

import logging
from collections import Counter
from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery
from facesig.decision.naming import NOBODY
from facesig.gallery import Gallery

logger = logging.getLogger(__name__)

PANEL = "Gallery"

_ENTRY = ("id", "label", "source", "digest")


def command(
    folder: _gallery.Folder,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="List only these people's photos."),
    ] = None,
    photos: Annotated[
        bool, typer.Option("--photos", help="Give a row for each photo, not for each person.")
    ] = False,
    format: options.Format = "table",
) -> None:
    """List the people in a gallery, or their photos."""
    from facesig.workflows.people.names import entries_of

    gallery = Gallery.open(folder)
    entries = gallery.readable_entries()
    if (lost := len(gallery) - len(entries.ids)) > 0 and gallery.check():  # or a writer added some
        count = _gallery.counted(lost, "damaged entry is", "damaged entries are")
        logger.warning("%s left out: run `facesig check`", count)
    if names or photos:
        entries = entries_of(entries, names) if names else entries
        rows = (dict(zip(_ENTRY, row, strict=True)) for row in zip(*entries, strict=True))
        output.write_rows(rows, format, _ENTRY[:3])
        return
    people = Counter(entries.labels)
    ordered = sorted(people, key=lambda label: (label in (None, NOBODY), str(label).casefold()))
    rows = ({"label": label, "photos": people[label]} for label in ordered)
    output.write_rows(rows, format, ("label", "photos"))
    if format == "table":
        count = _gallery.counted(len(people.keys() - {None, NOBODY}), "person", "people")
        recipe = f", recipe {gallery.recipe}" if gallery.recipe else ""
        output.note(f"{count}, {_gallery.counted(people.total(), 'photo')}{recipe}")

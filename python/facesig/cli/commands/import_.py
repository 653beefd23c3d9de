"""`facesig import`: add an export, or other signatures, to a gallery."""

from pathlib import Path
from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery

PANEL = "Gallery"


def command(
    folder: _gallery.NewFolder,
    source: Annotated[
        Path,
        typer.Argument(metavar="FILE.npz", help="From `export`, `extract` or `Signatures.save`."),
    ],
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.csv", help="Take names from its columns `row` or `id`, and `label`."
        ),
    ] = None,
    new_ids: Annotated[
        bool, typer.Option("--new-ids", help="Number the entries anew, as when joining galleries.")
    ] = False,
    shards: _gallery.Shards = None,
    format: options.Format = "table",
) -> None:
    """Add all of an export to a gallery, or on an error nothing. A new gallery becomes its copy."""
    from facesig.gallery.archive import Archive
    from facesig.workflows.importing import labels_for

    if source.suffix.lower() == ".csv":
        raise typer.BadParameter(
            "a CSV holds no signatures: give the .npz, and the CSV as --labels"
        )
    with Archive(source / _gallery.EXPORT_NAME if source.is_dir() else source) as archive:
        names = labels_for(archive, labels)
        gallery = _gallery.writable(folder, shards)
        if (
            archive.has_ids
            and not new_ids
            and (taken := gallery.entries(ids=archive.entries.ids).ids).size
        ):
            raise ValueError(
                f"id {taken[0]} is already in {folder}: restore into a new gallery, "
                "or join the two with --new-ids"
            )
        count = len(gallery.import_(archive, labels=names, new_ids=new_ids))
    people = len(set(names) - {None})
    if format == "table":
        entries = _gallery.counted(count, "entry", "entries")
        output.note(
            f"added {entries} of {_gallery.counted(people, 'person', 'people')} to {folder}"
        )
    else:
        output.write_record({"imported": count, "people": people}, format)

"""`facesig import`: add an export, or other signatures, to a gallery."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery
from facesig.decision.naming import NOBODY

PANEL = "Gallery"


def command(
    folder: _gallery.NewFolder,
    source: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A .npz from `export`, `extract` or `Signatures.save`; a .npy matrix of "
            "embeddings; or a FAISS flat index.",
        ),
    ],
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Names: a CSV with `label`, and `row` or `id`; or one for each row in order, "
            "as lines of text or a .npy.",
        ),
    ] = None,
    new_ids: Annotated[
        bool, typer.Option("--new-ids", help="Number the entries anew, as when joining galleries.")
    ] = False,
    shards: _gallery.Shards = None,
    format: options.Format = "table",
) -> None:
    """Add an export, or your own embeddings, to a gallery: all of it, or on an error nothing."""
    from facesig.gallery.archive import Archive
    from facesig.workflows.people.importing import admit, labels_for

    if source.suffix.lower() == ".csv":
        raise typer.BadParameter(
            "a CSV holds no signatures: give the .npz or .npy, and the CSV as --labels"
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
        with gallery.exclusive():
            names = admit(gallery, archive, names)
            count = len(gallery.import_(archive, labels=names, new_ids=new_ids))
    people = len(set(names) - {None, NOBODY})
    if format == "table":
        entries = _gallery.counted(count, "entry", "entries")
        output.note(
            f"added {entries} of {_gallery.counted(people, 'person', 'people')} to {folder}"
        )
        if unnamed := sum(name is None for name in names):
            output.note(f"{unnamed:,} of them have no name: --labels gives names")
        if gallery.calibration is None:
            typed = shlex.quote(str(folder))
            output.note(f"to tell strangers, it needs: facesig calibrate {typed} --gallery {typed}")
    else:
        output.write_record({"imported": count, "people": people}, format)

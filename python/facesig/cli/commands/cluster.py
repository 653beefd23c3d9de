"""`facesig cluster`: group the faces in photos that nobody has labelled."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from facesig.cli import options, output
from facesig.cli.commands import _sorting, _xmp
from facesig.cli.commands._gallery import counted, extractor_for
from facesig.gallery import Gallery

PANEL = "Recognise"

_COLUMNS = ("path", "box", "group", "label", "doubtful", "reason")
_TABLE = ("path", "box", "group", "label", "note")
_NEW_GALLERY = "people.gallery"


def _csv_file(path: Path | None) -> Path | None:
    if path and path.suffix.lower() != ".csv":
        raise typer.BadParameter("its name must end in .csv")
    return options.writable(path)


@options.with_extraction()
def command(
    photos: options.Photos,
    gallery: Annotated[
        Path | None,
        typer.Option("--gallery", metavar="GALLERY", help="Name the groups of its people."),
    ] = None,
    names: Annotated[
        Path | None,
        typer.Option(
            "--names",
            metavar="FILE.csv",
            callback=_csv_file,
            help="Also list the groups without a name. Fill it in, and give it to `enroll`.",
        ),
    ] = None,
    sort_into: _sorting.SortInto = None,
    copy: _sorting.Copy = False,
    report: options.Report = None,
    xmp: _xmp.Xmp = False,
    threshold: options.Threshold = None,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    *,
    extraction: options.Extraction,
) -> None:
    """Group the faces in photos by person. Every face gets a row, and one alone has group -1.

    Name the groups on the page of `--report`, and give the file that it saves to `facesig enroll`.
    Or fill in the file of `--names`, or rename the folders of `--sort-into`. Later runs with
    `--gallery` keep the names.
    """
    from facesig.workflows.cluster import cluster_photos
    from facesig.workflows.cluster.names_file import earlier_names, write_names
    from facesig.workflows.cluster.sorting import Person, sort_faces
    from facesig.workflows.photos.extraction import extract_cached
    from facesig.workflows.tags import NOBODY

    paths = options.found_photos(photos, exclude)
    paths = list({path.parent.resolve() / path.name: path for path in paths}.values())
    _sorting.check(sort_into, copy, paths)
    if xmp and gallery is None:  # or it would erase the names of an earlier run
        raise typer.BadParameter("it needs --gallery, which has the names", param_hint="--xmp")
    if names:
        earlier_names(names)  # another CSV file is refused, and not written over
    cache = extraction.cache()
    with Gallery() if gallery is None else Gallery.open(gallery) as known:
        extractor = extractor_for(known, extraction)
        extracted = extract_cached(extractor, paths, cache=cache, progress=output.track)
        found = cluster_photos(extracted, known, threshold=threshold)
        known_names = set(known.labels)

    # The files come first, since a reader of the rows may stop early, as `head` does.
    folders, places = {}, [path for path in (names, sort_into) if path]
    if names:
        write_names(names, found, cache, gallery=gallery, searched=photos)
    if sort_into:
        people = [Person([m[:2] for m in g.members], g.label, g.number) for g in found.groups]
        sorted_ = sort_faces(
            sort_into, people, copy=copy, searched=photos, cache=cache, progress=output.track
        )
        folders = dict(enumerate(sorted_))
    named = [(g.label, g.members) for g in found.groups if g.label is not None]
    named = [(label, members) for label, members in named if label != NOBODY]
    if xmp:
        unreadable = {photo.path for photo in found.unreadable}
        _xmp.write(
            [path for path in paths if path not in unreadable],
            [(one.path, one.face, label) for label, members in named for one in members],
        )
    if report:
        from facesig.reports.cluster import write_clustering

        write_clustering(
            report,
            found,
            recipe=extractor.recipe.name,
            gallery=gallery or _NEW_GALLERY,
            names=known_names,
            searched=photos,
            folders=folders,
            cache=cache,
            progress=output.track,
        )
    if format == "table":
        rows = (r | {"note": "doubtful" if r["doubtful"] else r["reason"]} for r in found.to_rows())
        output.write_rows(rows, format, _TABLE)
    else:
        output.write_rows(found.to_rows(), format, _COLUMNS)

    ignored = sum(group.label == NOBODY for group in found.groups)
    output.note(
        f"{counted(found.faces, 'face')} in {counted(found.photos, 'photo')}: "
        f"{counted(len(found.groups), 'group')}, {len(named):,} named, "
        + f"{ignored:,} ignored, " * bool(ignored)
        + f"and {len(found.alone):,} alone"
    )
    if written := [str(path) for path in (report, *places) if path]:
        output.note(f"wrote {', '.join(written)}")
    if len(named) + ignored < len(found.groups):
        output.note(_how_to_name(gallery, names, sort_into, report))


def _how_to_name(
    gallery: Path | None, names: Path | None, folder: Path | None, report: Path | None
) -> str:
    if not (place := names or folder):
        if report:
            return f"To name the groups, open {report} in a browser."
        return "To see and name the groups, add: --report faces.html"
    edit = f"fill in the names in {names}" if names else f"rename their folders in {folder}"
    words = ["facesig", "enroll", str(gallery or _NEW_GALLERY), str(place)]
    edit = f"open {report} in a browser. Or {edit}" if report else edit
    return f"To name the groups, {edit}, and run: {shlex.join(words)}"

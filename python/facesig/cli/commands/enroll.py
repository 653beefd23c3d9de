"""`facesig enroll`: add people's photos to a gallery on disk."""

import shlex
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery
from facesig.errors import FacesigError
from facesig.gallery import Gallery, is_gallery

PANEL = "Gallery"

_COLUMNS = ("path", "status", "label", "id", "also", "reason")


@options.with_extraction()
def command(
    folder: _gallery.NewFolder,
    photos: options.Photos,
    name: Annotated[
        str | None,
        typer.Option(
            "--name",
            "--label",
            metavar="NAME",
            callback=_gallery.name,
            help="Who all the photos are of.",
        ),
    ] = None,
    face: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Take face N of a group photo, as `identify` lists them from 1.",
        ),
    ] = None,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    ray: _gallery.Ray = None,
    shards: _gallery.Shards = None,
    *,
    extraction: options.Extraction,
) -> None:
    """Add people to a gallery, from a folder of `Name/*.jpg` or `Name.jpg`, or with `--name`.

    Run it again at any time: it takes only new, changed and moved photos, and so resumes after
    Ctrl-C. A photo that matches none of its person's others is skipped, unless it is given alone
    with `--name`.

    It also takes the CSV file or the sorted folder in which you named the groups of `cluster`.
    """
    from facesig.datasets.folders import named_photos
    from facesig.workflows.cluster.naming import enrol_groups, holds_groups, named_groups
    from facesig.workflows.enrolment import enrol as enrol_here
    from facesig.workflows.recipe_source import remember

    # Bad options are refused before a new folder is made.
    known = Gallery.open(folder) if is_gallery(folder) else Gallery()
    enrol: Callable[..., Generator[Any, None, None]] = partial(enrol_here, face=face)
    named: Sequence[object]
    if grouped := next(filter(holds_groups, photos), None):
        if photos[1:] or name or face or exclude:
            raise typer.BadParameter(
                f"{grouped} names its own faces: give it without other paths, --name, --face "
                "or --exclude"
            )
        named, enrol = named_groups(grouped, known), enrol_groups
    elif not (named := named_photos(photos, name, exclude=exclude or ())):
        raise FacesigError(f"there are no photos in {', '.join(map(str, photos))}")
    elif face is not None and len(named) > 1:
        raise typer.BadParameter(f"it takes one photo, not {len(named)}", param_hint="--face")
    elif ray is not None:
        from facesig.distributed import enrolling

        enrolling.refuse_one_gpu(extraction.device)
        enrol = partial(enrolling.enrol, face=face, address=ray)
    extractor = _gallery.extractor_for(known, extraction)
    gallery = _gallery.writable(folder, shards, ray)
    if extraction.recipe is not None:
        remember(folder, extraction.recipe)
    results = enrol(gallery, named, extractor, cache=extraction.cache(), progress=output.track)
    counts: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        for result in results:
            counts[result.status] += 1
            if format != "table" or result.status in ("added", "replaced", "moved"):
                yield asdict(result)

    with gallery, closing(results):
        if format != "table":
            output.write_rows(rows(), format, _COLUMNS)
        elif changes := list(rows()):
            output.write_rows(changes, format, _COLUMNS[:4])
        size = len(gallery)
    if counts["skipped"] == counts.total():
        raise FacesigError("nobody was enrolled: every photo was skipped")
    summary = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    output.note(f"{summary}; {folder} has {_gallery.counted(size, 'photo')}")
    if grouped:
        option = shlex.join(["--gallery", str(folder)])
        output.note(f"To keep these names, add {option} to `facesig cluster`.")

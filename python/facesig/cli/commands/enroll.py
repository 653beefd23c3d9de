"""`facesig enroll`: add people's photos to a gallery on disk."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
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
    recipe: options.Recipe = None,
    device: options.Device = "auto",
    format: options.Format = "table",
    attributes: options.Attributes = None,
    no_attributes: options.NoAttributes = False,
    no_cache: options.NoCache = False,
    exclude: options.Exclude = None,
    ray: _gallery.Ray = None,
    shards: _gallery.Shards = None,
) -> None:
    """Add people to a gallery, from a folder of `Name/*.jpg` or `Name.jpg`, or with `--name`.

    Run it again at any time: it takes only new, changed and moved photos, and so resumes after
    Ctrl-C. A photo that matches none of its person's others is skipped, unless it is given alone
    with `--name`.
    """
    from facesig.datasets.folders import named_photos
    from facesig.workflows.enrolment import enrol as enrol_here
    from facesig.workflows.recipe_source import remember

    named = named_photos(photos, name, exclude=exclude or ())
    if not named:
        raise FacesigError(f"there are no photos in {', '.join(map(str, photos))}")
    if face is not None and len(named) > 1:
        raise typer.BadParameter(f"it takes one photo, not {len(named)}", param_hint="--face")
    # Bad options are refused before a new folder is made.
    enrol: Callable[..., Generator[Any, None, None]] = enrol_here
    if ray is not None:
        from facesig.distributed import enrolling

        enrolling.refuse_one_gpu(device)
        enrol = partial(enrolling.enrol, address=ray)
    known = Gallery.open(folder) if is_gallery(folder) else Gallery()
    extractor = _gallery.extractor_for(known, recipe, device, no_attributes, attributes)
    gallery = _gallery.writable(folder, shards, ray)
    if recipe is not None:
        remember(folder, recipe)
    results = enrol(
        gallery,
        named,
        extractor,
        face=face,
        cache=options.cache(no_cache),
        progress=output.track,
    )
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
    if counts["skipped"] == len(named):
        raise FacesigError("nobody was enrolled: every photo was skipped")
    summary = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    output.note(f"{summary}; {folder} has {_gallery.counted(size, 'photo')}")

"""`facesig enroll`: add people's photos to a gallery on disk."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facesig.cli import options, output
from facesig.cli.commands import _gallery
from facesig.decision.naming import NOBODY
from facesig.errors import FacesigError
from facesig.gallery import Gallery, is_gallery

if TYPE_CHECKING:
    from facesig.recipes import Extractor
    from facesig.workflows.cache import SignatureCache
    from facesig.workflows.enrolment import Enrolment

PANEL = "Gallery"

_COLUMNS = ("path", "status", "label", "id", "also", "reason")

_Job = Callable[[Gallery], "Iterable[Enrolment]"]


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
    nobody: Annotated[
        bool, typer.Option("--nobody", help="This face is to get no name, as a bystander's.")
    ] = False,
    xmp: Annotated[
        bool,
        typer.Option("--xmp", help="Take the names from XMP face regions, and from nothing else."),
    ] = False,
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

    It also takes the CSV file or the sorted folder in which you named or corrected the groups of
    `cluster`, and with `--name` a short video.
    """
    from facesig.workflows.people.recipe_source import remember

    if nobody and name:
        raise typer.BadParameter("give --name or --nobody, not both")
    if xmp and (name or nobody or face):
        raise typer.BadParameter("it takes no --name, --nobody or --face", param_hint="--xmp")
    if ray is not None:
        from facesig.distributed import enrolling

        enrolling.refuse_one_gpu(extraction.device)
    # Bad input is refused before a new folder is made.
    known = Gallery.open(folder) if is_gallery(folder) else Gallery()
    extractor = _gallery.extractor_for(known, extraction)
    reader = _Reader(extractor, extraction.cache(), NOBODY if nobody else name, face, exclude or [])
    if xmp:
        jobs, grouped = [reader.regions(photos)], False
    else:
        jobs, rest = reader.tagged(photos, known)
        grouped = bool(jobs)
        jobs += reader.photos_and_clips(rest, ray)
    gallery = _gallery.writable(folder, shards, ray)
    if extraction.recipe is not None:
        remember(folder, extraction.recipe)
    results = (result for job in jobs for result in job(gallery))
    counts: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        for result in results:
            counts[result.status] += 1
            if format != "table" or result.status in ("added", "replaced", "moved", "removed"):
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
        output.note(f"To see these names, run `facesig cluster` again with {option}")


@dataclass(frozen=True)
class _Reader:
    """Turns the paths that were given into jobs, each of which changes a gallery."""

    extractor: "Extractor"
    cache: "SignatureCache | None"
    name: str | None
    face: int | None
    exclude: list[str]

    def regions(self, paths: list[Path]) -> _Job:
        from facesig.workflows.tags import apply_tags
        from facesig.workflows.xmp import read_tags

        photos = options.found_photos(paths, self.exclude)
        tags = read_tags(photos, self.extractor, cache=self.cache, progress=output.track)
        return self._job(apply_tags, tags, source="xmp")

    def tagged(self, paths: list[Path], known: Gallery) -> tuple[list[_Job], list[Path]]:
        """Give the jobs for names files and sorted folders, and the other paths."""
        from facesig.workflows.naming import enrol_tagged, is_names_file, read_tagged

        if (file := next(filter(is_names_file, paths), None)) and (
            self.name or self.face or self.exclude
        ):
            raise typer.BadParameter(
                f"{file} names its own faces: give it without --name, --nobody, --face or --exclude"
            )
        if self.face:
            return [], paths
        sources, rest = read_tagged(
            paths, known, name=self.name, exclude=self.exclude, cache=self.cache
        )
        return [self._job(enrol_tagged, source) for source in sources], rest

    def photos_and_clips(self, paths: list[Path], ray: str | None) -> list[_Job]:
        from facesig.datasets.folders import VIDEO_SUFFIXES
        from facesig.workflows.enrolment.clip import enrol_clip

        clips = [p for p in paths if p.suffix.lower() in VIDEO_SUFFIXES and p.is_file()]
        if clips and (self.face or self.name in (None, NOBODY)):
            raise typer.BadParameter(f"{clips[0]} is a video: give it with --name, and no --face")
        name, extractor = str(self.name), self.extractor
        jobs: list[_Job] = [
            partial(enrol_clip, name=name, path=p, extractor=extractor) for p in clips
        ]
        if photos := [path for path in paths if path not in clips]:
            jobs.insert(0, self._photos(photos, ray))
        return jobs

    def _photos(self, paths: list[Path], ray: str | None) -> _Job:
        from facesig.datasets.folders import named_photos
        from facesig.workflows.enrolment import enrol
        from facesig.workflows.naming import enrol_as_nobody

        if not (named := named_photos(paths, self.name, exclude=self.exclude)):
            raise FacesigError(f"there are no photos in {', '.join(map(str, paths))}")
        if self.face and len(named) > 1:
            raise typer.BadParameter(f"it takes one photo, not {len(named)}", param_hint="--face")
        if self.name == NOBODY:
            return self._job(enrol_as_nobody, [photo.path for photo in named], face=self.face)
        if ray is None:
            return self._job(enrol, named, face=self.face)
        from facesig.distributed import enrolling

        return self._job(enrolling.enrol, named, face=self.face, address=ray)

    def _job(self, work: "Callable[..., Iterable[Enrolment]]", what: object, **more: Any) -> _Job:
        return lambda gallery: work(
            gallery, what, self.extractor, cache=self.cache, progress=output.track, **more
        )

"""Reads the names that the paths given to `enroll` hold, whatever their kind, and enrols them."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cache as memoised
from pathlib import Path

from facesig.datasets.folders import NamedPhoto, find_photos
from facesig.errors import FacesigError
from facesig.gallery import Gallery
from facesig.recipes import Extractor
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.names_file import read_names
from facesig.workflows.cluster.sorting import SortedFolder, is_sorted_folder
from facesig.workflows.enrolment import Enrolment, enrol
from facesig.workflows.enrolment.changes import skipped
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.photos.main_face import chosen_face
from facesig.workflows.progress import Progress
from facesig.workflows.tags import NOBODY, Tag, apply_tags, face_keys
from facesig.workflows.tags.history import TagHistory


@dataclass(frozen=True)
class Tagged:
    """The tags of one source, as `apply_tags` takes them.

    Attributes:
        photos: other photos of a sorted folder, in which it is not known which face is meant.
    """

    tags: Sequence[Tag]
    source: str | None = None
    folders: Sequence[Path] = ()
    photos: Sequence[NamedPhoto] = ()

    @property
    def names(self) -> set[str]:
        tagged = {tag.name for tag in self.tags if tag.name is not None}
        return tagged | {photo.label for photo in self.photos}


def is_names_file(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and not path.is_dir()


def read_tagged(
    paths: Sequence[Path],
    gallery: Gallery,
    *,
    name: str | None = None,
    exclude: Sequence[str] = (),
    cache: SignatureCache | None = None,
) -> tuple[list[Tagged], list[Path]]:
    """Read the paths that are names files, sorted folders or parts of those. Give the rest too.

    Raises:
        FacesigError: one of them names nobody new.
    """
    sources, plain, parts = [], [], defaultdict(list)
    top_of = memoised(_sorted_folder_of)
    for path in paths:
        if is_names_file(path):
            file = read_names(path)
            tagged = Tagged(file.tags, str(path.resolve()), file.folders)
            todo = "fill in its column 'name', and save it as CSV"
            sources.append(_with_news(tagged, gallery, f"{path}: {todo}"))
        elif top := top_of(path if path.is_dir() else path.parent):
            parts[top].append(path)
        else:
            plain.append(path)
    for top, given in parts.items():
        tagged = _read_sorted(SortedFolder(top, cache), given, gallery, name, exclude)
        todo = "rename a subfolder such as group-0 to its person's name"
        sources.append(_with_news(tagged, gallery, f"{given[0]}: {todo}"))
    return sources, plain


def enrol_tagged(
    gallery: Gallery,
    tagged: Tagged,
    extractor: Extractor,
    *,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Generator[Enrolment, None, None]:
    """Apply the tags, and then enrol the other photos. What has been yielded is committed."""
    yield from apply_tags(
        gallery,
        tagged.tags,
        extractor,
        source=tagged.source,
        folders=tagged.folders,
        cache=cache,
        progress=progress,
    )
    for photo in tagged.photos:
        if photo.label == NOBODY:
            reason = "which of its faces is meant is not known: tag it with --nobody and --face"
            yield skipped(photo.path, NOBODY, reason)
    if photos := [photo for photo in tagged.photos if photo.label != NOBODY]:
        yield from enrol(
            gallery, photos, extractor, trust_main=False, cache=cache, progress=progress
        )


def enrol_as_nobody(
    gallery: Gallery,
    paths: Sequence[Path],
    extractor: Extractor,
    *,
    face: int | None = None,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Iterator[Enrolment]:
    """Tag the main face of each photo as nobody, or the face with a number."""
    faces = []
    for photo in extract_cached(extractor, paths, cache=cache, progress=progress):
        if isinstance(found := chosen_face(photo, face), str):
            yield skipped(photo.path, NOBODY, found)
        else:
            faces.append((photo.path, found))
    tags = [Tag(key, NOBODY) for key in face_keys(faces, cache)]
    yield from apply_tags(gallery, tags, extractor, cache=cache)


def _sorted_folder_of(folder: Path) -> Path | None:
    real = folder.resolve()
    return next(filter(is_sorted_folder, (real, *real.parents)), None)


def _with_news(tagged: Tagged, gallery: Gallery, advice: str) -> Tagged:
    history = TagHistory(gallery.path, tagged.source)
    if not (tagged.names or any(history.ids_at(tag.face) for tag in tagged.tags)):
        raise FacesigError(f"there is no new name in {advice}")
    return tagged


def _read_sorted(
    folder: SortedFolder,
    given: Sequence[Path],
    gallery: Gallery,
    name: str | None,
    exclude: Sequence[str],
) -> Tagged:
    """Read some or all of a sorted folder. With a `name`, all that is given gets that one."""
    top, resolved = folder.top, memoised(Path.resolve)
    below = (resolved(path.parent) / path.name for path in find_photos(given, exclude=exclude))
    files = [path.relative_to(top) for path in below if path.is_relative_to(top)]
    ours = {one.file for one in folder.record.placed}
    others = [file for file in files if file not in ours]
    if name is not None:
        faces = folder.faces(set(files))
        tags = [Tag(face, name, one.origin if files[1:] else None) for _, one, face in faces]
        photos = [NamedPhoto(name, top / file) for file in others]
        return Tagged(tags, None, folder.record.folders, photos)
    people = ((file, folder.people.get(file.parts[0], file.stem)) for file in others)
    photos = [NamedPhoto(person, top / file, top) for file, person in people if person]
    known = {*map(str, gallery.labels), *(photo.label for photo in photos)}
    tags = folder.tags(set(files), known, TagHistory(gallery.path, str(top)).ids_at)
    return Tagged(tags, str(top), folder.record.folders, photos)

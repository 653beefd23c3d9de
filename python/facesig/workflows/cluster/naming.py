"""Enrols the groups that a user has named, in a CSV file or by renaming folders."""

import os
from collections.abc import Generator, Sequence
from itertools import islice
from pathlib import Path

from facesig.errors import FacesigError
from facesig.gallery import Gallery
from facesig.recipes import Extractor, Face, Photo
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.bookmarks import Bookmark, NamedFaces, digests_of
from facesig.workflows.cluster.exemplars import exemplars
from facesig.workflows.cluster.names_file import read_names
from facesig.workflows.cluster.sorted_folder import SortedFolder, is_sorted_folder
from facesig.workflows.enrolment.agreement import Claim
from facesig.workflows.enrolment.changes import Changes, Enrolment, skipped
from facesig.workflows.enrolment.layout import spread
from facesig.workflows.enrolment.plan import Plan, Request
from facesig.workflows.extraction import extract_cached
from facesig.workflows.progress import Progress
from facesig.workflows.subject import subject

_CANDIDATES = 64  # of a subfolder's faces, from which its few are chosen


def holds_groups(path: Path) -> bool:
    """Tell whether `cluster` may have made this, for its groups to be named in."""
    return is_sorted_folder(path) or (path.suffix.lower() == ".csv" and not path.is_dir())


def named_groups(path: Path, gallery: Gallery) -> list[NamedFaces]:
    """Read a names file or a sorted folder.

    Raises:
        FacesigError: nobody has a name there.
    """
    if path.is_dir():
        groups = SortedFolder(path).named({str(label) for label in gallery.labels})
        todo = "rename a subfolder such as group-0 to its person's name"
    else:
        groups, todo = read_names(path), "fill in its column 'name', and save it as CSV"
    if not groups:
        raise FacesigError(f"there is no new name in {path}: {todo}")
    return groups


def enrol_groups(
    gallery: Gallery,
    groups: Sequence[NamedFaces],
    extractor: Extractor,
    *,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Generator[Enrolment, None, None]:
    """Enrol a few faces of each group, on the user's word. What has been yielded is committed."""
    groups = [group._replace(faces=spread(sorted(group.faces), _CANDIDATES)) for group in groups]
    paths = [mark.path for group in groups for mark in group.faces]
    digests = digests_of(paths, cache)
    photos = extract_cached(extractor, paths, cache=cache, progress=progress)
    with gallery.exclusive():
        plan, calibration = Plan(gallery.entries(), []), gallery.calibration
        changes = Changes(gallery, plan, verifies=extractor.recipe.verifies, lookalikes=True)
        for name, marks, chosen in groups:
            found = []
            for mark, photo in zip(marks, islice(photos, len(marks)), strict=True):
                if isinstance(face := _face_at(mark, photo, digests[mark.path]), str):
                    yield skipped(mark.path, name, face)
                else:
                    found.append((mark.path, face))
            if found and not chosen:
                found = [found[at] for at in exemplars([face for _, face in found])]
            yield from changes.commit(
                {
                    Request(
                        name, path, None, os.fspath(path.absolute()), digests[path], name, True
                    ): Claim.of(face, calibration)
                    for path, face in found
                }
            )
        next(photos, None)  # which ends the progress bar


def _face_at(mark: Bookmark, photo: Photo, digest: str) -> Face | str:
    if photo.error is None and not (mark.digest and digest.startswith(mark.digest)):
        return "it has changed since it was grouped: run `facesig cluster` again"
    return subject(photo._replace(faces=[f for f in photo.faces if mark.is_at(f.box)][:1]))

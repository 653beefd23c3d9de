"""Enrols the groups that a user has named, in a CSV file or by renaming folders."""

import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from facesig.datasets.folders import NamedPhoto
from facesig.errors import FacesigError
from facesig.gallery import Gallery
from facesig.recipes import Extractor, Face, Photo
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.bookmarks import DIGITS, Bookmark, NamedFaces, digests_of
from facesig.workflows.cluster.exemplars import exemplars
from facesig.workflows.cluster.names_file import read_names
from facesig.workflows.cluster.sorted_folder import SortedFolder, is_sorted_folder
from facesig.workflows.enrolment import enrol
from facesig.workflows.enrolment.agreement import Claim
from facesig.workflows.enrolment.changes import Changes, Enrolment, skipped
from facesig.workflows.enrolment.layout import spread
from facesig.workflows.enrolment.plan import Plan, Request
from facesig.workflows.extraction import extract_cached
from facesig.workflows.progress import Progress
from facesig.workflows.subject import subject
from facesig.workflows.twins import twins_in

_CANDIDATES = 64  # of a subfolder's faces, from which its few are chosen


class Named(NamedTuple):
    """The groups that have names, and the other photos that lie in a sorted folder."""

    groups: list[NamedFaces]
    photos: list[NamedPhoto]


def holds_groups(path: Path) -> bool:
    """Tell whether `cluster` may have made this, for its groups to be named in."""
    return is_sorted_folder(path) or (path.suffix.lower() == ".csv" and not path.is_dir())


def named_groups(path: Path, gallery: Gallery, exclude: Sequence[str] = ()) -> Named:
    """Read a names file or a sorted folder.

    Raises:
        FacesigError: nobody has a name there.
    """
    if path.is_dir():
        folder = SortedFolder(path)
        photos = folder.other_photos(exclude)
        known = {*map(str, gallery.labels), *(photo.label for photo in photos)}
        named = Named(folder.named(known), photos)
        todo = "rename a subfolder such as group-0 to its person's name"
    else:
        named, todo = Named(read_names(path), []), "fill in its column 'name', and save it as CSV"
    if not any(named):
        raise FacesigError(f"there is no new name in {path}: {todo}")
    return named


def enrol_groups(
    gallery: Gallery,
    named: Named,
    extractor: Extractor,
    *,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Generator[Enrolment, None, None]:
    """Enrol a few faces of each group, on the user's word. What has been yielded is committed.

    A name in the gallery stands, since the file or folder may be older than a `rename`.
    """
    disputes = _disputes(gallery, named.groups, extractor, cache)
    yield from disputes.values()
    groups = [group for group in named.groups if group.name not in disputes]
    yield from _enrol_faces(gallery, groups, extractor, cache, progress)
    if photos := [photo for photo in named.photos if photo.label not in disputes]:
        yield from enrol(gallery, photos, extractor, cache=cache, progress=progress)


def _disputes(
    gallery: Gallery, groups: list[NamedFaces], extractor: Extractor, cache: SignatureCache | None
) -> dict[str, Enrolment]:
    """Skip each name that is given to a face which is enrolled under another."""
    entries, owners = gallery.entries(), defaultdict(set)
    labels = dict(zip(entries.ids.tolist(), entries.labels, strict=True))
    for digest, label in zip(entries.digests, entries.labels, strict=True):
        if digest and label is not None:
            owners[digest[:DIGITS]].add(str(label))
    shared = [(g.name, mark) for g in groups for mark in g.faces if owners[mark.digest] - {g.name}]
    paths, disputes = [mark.path for _, mark in shared], {}
    digests = digests_of(paths, cache)
    photos = extract_cached(extractor, paths, cache=cache)
    for (name, mark), photo in zip(shared, photos, strict=True):
        if isinstance(face := _face_at(mark, photo, digests[mark.path]), str):
            continue
        for id_ in twins_in(gallery, face.signature, [digests[mark.path]])[0]:
            if name not in disputes and (old := labels.get(id_)) is not None and str(old) != name:
                reason = (
                    f"it is enrolled as {old}, so no face was enrolled as {name}. Call it {old} "
                    f"here too, or correct the gallery with `rename`, or with `forget --id {id_}`"
                )
                disputes[name] = skipped(mark.path, name, reason)
    return disputes


def _enrol_faces(
    gallery: Gallery,
    groups: list[NamedFaces],
    extractor: Extractor,
    cache: SignatureCache | None,
    progress: Progress | None,
) -> Iterator[Enrolment]:
    groups = [group._replace(faces=spread(sorted(group.faces), _CANDIDATES)) for group in groups]
    first: dict[tuple[str, str], Face] = {}  # a person has one entry for a photo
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
                elif not mark.is_at(first.setdefault((name, mark.digest), face).box):
                    reason = f"two of its faces are called {name}: are those groups one person?"
                    yield skipped(mark.path, name, reason)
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
    if not (mark.digest and digest.startswith(mark.digest)):
        return "it has moved or changed since it was grouped: run `facesig cluster` again"
    return subject(photo._replace(faces=[f for f in photo.faces if mark.is_at(f.box)][:1]))

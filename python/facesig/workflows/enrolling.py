"""Enrols photos in a gallery: only those that are new or have changed since the last time."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from facesig._files import StrPath
from facesig.gallery import Gallery
from facesig.gallery.records import Label
from facesig.matcher import Matcher
from facesig.recipes import Extractor, Face, Photo
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache, photo_digest
from facesig.workflows.extraction import Progress, blocks, extract_cached
from facesig.workflows.known import labelled_photos, subject
from facesig.workflows.photos import find_photos

logger = logging.getLogger(__name__)

Status = Literal["added", "replaced", "unchanged", "skipped"]
Extract = Callable[[Sequence[Path]], Generator[Photo, None, None]]

_BLOCK = 16  # photos a commit: about a second's work, which is all that Ctrl-C can lose
_IDENTICAL = 0.999  # a patch score that only one and the same picture of a face reaches
_PATCHES = Matcher(attribute_weight=0)


@dataclass(frozen=True)
class Enrolment:
    """What became of one photo. `also` is another name under which this face is enrolled."""

    path: Path
    label: Label | None
    status: Status
    id: int | None = None
    also: Label | None = None
    reason: str | None = None


@dataclass(frozen=True)
class _Wanted:
    label: str
    path: Path
    source: str
    digest: str


def named_photos(paths: Iterable[StrPath], name: str | None = None) -> list[tuple[str, Path]]:
    """Give each photo its person: `name`, or else as `labelled_photos`, or else its file's name."""
    named: list[tuple[str, Path]] = []
    for path in map(Path, paths):
        if name is None and path.is_dir():
            named += labelled_photos(path)
        else:
            named += [(name or photo.stem, photo) for photo in find_photos([path])]
    return [(unicodedata.normalize("NFC", label), photo) for label, photo in named]


def enrol(
    gallery: Gallery,
    photos: Sequence[tuple[str, Path]],
    extractor: Extractor,
    *,
    face: int | None = None,
    keep_renames: bool = True,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
    extract: Extract | None = None,
) -> Generator[Enrolment, None, None]:
    """Enrol one face from each named photo. What has been yielded is committed.

    Args:
        face: which to take, from 1 for the main one. By default the main one, if that is clear.
        keep_renames: leave a photo alone that is enrolled from the same path under another name.
        extract: gives the faces of photos in order, in place of the extractor and the cache.
    """
    with gallery.exclusive(), ExitStack() as stack:  # or two runs could both find a photo new
        run = _Run(gallery, cache)
        try:
            yield from run.compare(photos, keep_renames, again=face is not None)
            paths = [wanted.path for wanted in run.fresh]
            if extract is None:
                extracted = extract_cached(extractor, paths, cache=cache)
            else:
                extracted = stack.enter_context(closing(extract(paths)))
            if progress is not None:
                extracted = progress(extracted, "Enrolling", total=len(paths))
            for block in blocks(zip(run.fresh, extracted, strict=True), _BLOCK):
                yield from run.commit(block, face)
        finally:
            run.tidy()


class _Run:
    def __init__(self, gallery: Gallery, cache: SignatureCache | None) -> None:
        self.fresh: list[_Wanted] = []
        self._gallery, self._cache = gallery, cache
        self._by_content: dict[tuple[Label | None, str], int] = {}
        self._by_source: dict[str, list[tuple[int, Label | None, str]]] = defaultdict(list)
        for id_, label, source, digest in zip(
            *(c.tolist() for c in gallery.entries()), strict=True
        ):
            if digest is not None:
                self._by_content[label, digest] = id_
                self._by_source[source].append((id_, label, digest))
        self._present: set[tuple[Label | None, str]] = set()  # labels and digests in this run
        self._outdated: list[int] = []
        self._unowned: set[str] = set()  # digests that are cached, but that no entry leads to
        self._warned: set[frozenset[Label | None]] = set()

    def compare(
        self, photos: Sequence[tuple[str, Path]], keep_renames: bool, *, again: bool
    ) -> Iterator[Enrolment]:
        """Yield the photos that need no work, and put the others in `fresh`."""
        settled = []
        for label, path in photos:
            try:
                digest = self._cache.digest(path) if self._cache is not None else photo_digest(path)
            except OSError as error:
                yield _skipped(path, label, f"it can't be read: {error.strerror}")
                continue
            # A link keeps its own name, so that pointing it elsewhere is a change of that photo.
            wanted = _Wanted(label, path, os.fspath(path.parent.resolve() / path.name), digest)
            here = [(i, name) for i, name, old in self._by_source[wanted.source] if old == digest]
            if (label, digest) in self._by_content and not again:
                yield Enrolment(path, label, "unchanged", self._by_content[label, digest])
                settled += [wanted] if here else []
            elif here and keep_renames:
                yield Enrolment(path, here[0][1], "unchanged", here[0][0])
            elif (label, digest) in self._present:
                yield Enrolment(path, label, "skipped", reason="it is a copy of an earlier photo")
            else:
                self.fresh.append(wanted)
            self._present.add((label, digest))
        for wanted in settled:  # a run may have been stopped between adding and removing
            self._retire(wanted)

    def commit(self, block: list[tuple[_Wanted, Photo]], number: int | None) -> list[Enrolment]:
        results, adding = {}, {}
        for wanted, photo in block:
            face = _chosen(photo, number)
            earlier = self._by_content.get((wanted.label, wanted.digest))
            if isinstance(face, str):
                results[wanted] = _skipped(wanted.path, wanted.label, face)
                self._unowned |= {wanted.digest} if photo.faces else set()
            elif earlier is not None and self._is_same(earlier, face):
                results[wanted] = Enrolment(wanted.path, wanted.label, "unchanged", earlier)
            else:
                adding[wanted] = face.signature
        if adding:
            signatures = Signatures.concat(adding.values())
            ids = self._gallery.add(
                signatures,
                labels=[wanted.label for wanted in adding],
                sources=[wanted.source for wanted in adding],
                digests=[wanted.digest for wanted in adding],
            )
            for wanted, id_ in zip(adding, ids.tolist(), strict=True):
                other_face = self._by_content.get((wanted.label, wanted.digest))
                self._outdated += [] if other_face is None else [other_face]
                replaced = self._retire(wanted) or other_face is not None
                status: Status = "replaced" if replaced else "added"
                results[wanted] = Enrolment(wanted.path, wanted.label, status, id_)
            others = other_names(self._gallery, signatures, [wanted.label for wanted in adding])
            for wanted, other in zip(adding, others, strict=True):
                results[wanted] = self._noted(results[wanted], other)
        return [results[wanted] for wanted, _ in block]

    def tidy(self) -> None:
        """Erase what was replaced, and leave no face in the cache that `forget` could not find."""
        if self._unowned:
            (SignatureCache() if self._cache is None else self._cache).purge(self._unowned)
        self._gallery.remove(self._outdated)

    def _retire(self, wanted: _Wanted) -> bool:
        """Note the entries for earlier content of this file, unless another file now has it."""
        old = {
            id_: digest
            for id_, label, digest in self._by_source[wanted.source]
            if label == wanted.label and (label, digest) not in self._present
        }
        self._outdated += old
        self._unowned.update(old.values())
        return bool(old)

    def _is_same(self, id_: int, face: Face) -> bool:
        return bool(_PATCHES.paired(face.signature, self._gallery.get(id_))[0] >= _IDENTICAL)

    def _noted(self, result: Enrolment, other: Label | None) -> Enrolment:
        if other is not None and (pair := frozenset((result.label, other))) not in self._warned:
            self._warned.add(pair)
            message = "one face may be enrolled under two names: %s (%s) looks like %s"
            logger.warning(message, result.label, result.path, other)
        return replace(result, also=other)


def other_names(
    gallery: Gallery, signatures: Signatures, labels: Sequence[Label]
) -> list[Label | None]:
    """Give, for each signature, a name other than its own that it matches, or None."""
    calibration, size = gallery.calibration, len(gallery)
    if calibration is not None and _PATCHES.key not in calibration.tables:
        calibration = None
    hits = gallery.rank(signatures, k=2, matcher=_PATCHES)
    at = np.arange(len(labels)), (hits.labels[:, 0] == np.array(labels, object)).astype(np.int64)
    others, needed = hits.labels[at], np.full(len(labels), _IDENTICAL)
    named = np.flatnonzero([other is not None for other in others])
    if named.size and calibration is not None:
        # In one call, since each is a round trip to the shards of a gallery on Ray.
        ours, theirs = signatures.visible[named], gallery.get(hits.ids[at][named]).visible
        needed[named] = calibration.thresholds(_PATCHES.key, ours, theirs, size)
    others[hits.scores[at] < needed] = None
    return list(others)


def _chosen(photo: Photo, number: int | None) -> Face | str:
    """Give the face to enrol, or the reason why there is none."""
    count = len(photo.faces)
    if number is not None and number <= count:
        return subject(photo._replace(faces=[photo.faces[number - 1]]))
    face = subject(photo)
    if not count or (number is None and (count == 1 or isinstance(face, Face))):
        return face
    boxes = ", ".join(
        f"{n} at {' '.join(str(round(edge)) for edge in each.box)}"
        for n, each in enumerate(photo.faces, 1)
    )
    cause = "no face in it is clearly the one" if number is None else f"it has no face {number}"
    return f"{cause}; choose with --name and --face: {boxes}"


def _skipped(path: Path, label: str, reason: str) -> Enrolment:
    logger.warning("skipped %s: %s", path, reason)
    return Enrolment(path, label, "skipped", reason=reason)

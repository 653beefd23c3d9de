"""One run of enrolment: takes the photos that are new, changed or moved, a person at a time."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache as memoised
from pathlib import Path

from facesig.calibration import Calibration
from facesig.datasets.folders import NamedPhoto
from facesig.gallery import Gallery
from facesig.gallery.records import Label
from facesig.recipes import Extractor, Face, Photo
from facesig.workflows.cache.database import SignatureCache, photo_digest
from facesig.workflows.enrolment.agreement import Claim
from facesig.workflows.enrolment.changes import Changes, Enrolment, skipped
from facesig.workflows.enrolment.layout import Layout
from facesig.workflows.enrolment.plan import Entry, Plan, Request
from facesig.workflows.enrolment.shared_face import shared_faces
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.photos.main_face import chosen_face, usable
from facesig.workflows.progress import Progress

Extract = Callable[[Sequence[Path]], Generator[Photo, None, None]]

_BLOCK = 16  # photos a commit, rounded up to whole people: about a second's work
_BLOCK_IN_MEMORY = 256  # a gallery in memory gains nothing from frequent commits
_COMPARED_TOGETHER = 64  # of one person's photos; later ones are compared with those enrolled


def enrol(
    gallery: Gallery,
    photos: Sequence[NamedPhoto | tuple[str, Path]],
    extractor: Extractor,
    *,
    face: int | None = None,
    trust_main: bool = True,
    lookalikes: bool = True,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
    extract: Extract | None = None,
) -> Generator[Enrolment, None, None]:
    """Enrol one face from each named photo. What has been yielded is committed.

    Args:
        photos: from `named_photos`, or pairs of a name and a path, which count as `--name` does.
        face: which to take, from 1 for the main one. By default the main one, if that is clear.
        trust_main: if not, take from a group photo only the face that its person's photos share.
        lookalikes: search for other people whom each new face matches, and warn of them.
        extract: gives the faces of photos in order, in place of the extractor and the cache.

    Raises:
        LayoutError: the faces contradict the names that their folders give. Nothing has changed.
    """
    with gallery.exclusive(), ExitStack() as stack:  # or two runs could both find a photo new
        requests, unreadable = _requests([NamedPhoto(*photo) for photo in photos], cache)
        plan = Plan(gallery.entries(), requests)
        layout = Layout(requests, plan)
        held = {} if face else {r: entry for r in requests if (entry := plan.held(r))}
        fresh = [request for request in requests if request not in held]
        size = _BLOCK if gallery.path else _BLOCK_IN_MEMORY
        # A photo that is under two names comes last, when both people's others can decide it.
        blocks = [
            *_blocks([request for request in fresh if not plan.rival(request)], size, plan),
            *_blocks([request for request in fresh if plan.rival(request)], size, plan),
        ]

        stored = {r: entry for r in layout.sample if (entry := held.get(r))}
        stored |= {} if face else {r: entry for r in fresh if (entry := plan.moved_here(r))}
        order = dict.fromkeys([*layout.sample, *(request for some in blocks for request in some)])
        unread = [request for request in order if request not in stored]
        paths = [request.path for request in unread]
        if extract is None:
            extracted = extract_cached(extractor, paths, cache=cache)
        else:
            extracted = stack.enter_context(closing(extract(paths)))
        if progress is not None:
            extracted = progress(extracted, "Enrolling", total=len(paths))
        faces = _Faces(gallery, plan, stored, zip(unread, extracted, strict=True), face, trust_main)

        verifies = extractor.recipe.verifies
        sample = {r: one for r, one in faces.of(layout.sample).items() if isinstance(one, Claim)}
        layout.check(sample, verifies=verifies)

        changes = Changes(gallery, plan, verifies=verifies, lookalikes=lookalikes)
        yield from (skipped(photo.path, photo.label, reason) for photo, reason in unreadable)
        yield from changes.confirm(held)
        for block in blocks:
            yield from changes.commit(faces.of(block))
            faces.drop(block)
        faces.finish()


def enrol_faces(
    gallery: Gallery,
    name: str,
    faces: Sequence[Face],
    *,
    verifies: bool,
    source: str | None = None,
    vouched: bool | None = None,
) -> list[Enrolment]:
    """Enrol faces that are already extracted, by the rules of `enrol`, and say what became of each.

    Args:
        verifies: whether faces that don't match are of two people, as their recipe says.
        source: is kept with the entries.
        vouched: take them even if they match none of the person's others. By default, a single
            face is taken so.
    """
    name, path = unicodedata.normalize("NFC", name), Path(source or "")
    requests = [Request(name, path, None, source, None, name, vouched) for _ in faces]
    with gallery.exclusive():
        plan, calibration = Plan(gallery.entries(labels=name), requests), gallery.calibration
        claims = (_claim(usable(face), calibration) for face in faces)
        changes = Changes(gallery, plan, verifies=verifies, lookalikes=True)
        return changes.commit(dict(zip(requests, claims, strict=True)))


def _claim(face: Face | str, calibration: Calibration | None) -> Claim | str:
    return face if isinstance(face, str) else Claim.of(face, calibration)


class _Faces:
    """Each photo's face, or why it has none: from its entry, or else from a stream of photos."""

    def __init__(
        self,
        gallery: Gallery,
        plan: Plan,
        stored: Mapping[Request, Entry],
        stream: Iterator[tuple[Request, Photo]],
        number: int | None,
        trust_main: bool,
    ) -> None:
        self._gallery, self._plan, self._calibration = gallery, plan, gallery.calibration
        self._stream, self._number, self._trust_main = stream, number, trust_main
        self._photos: dict[Request, Photo] = {}
        self._stored: dict[Request, Claim] = {}
        if stored:
            signatures = gallery.get([entry.id for entry in stored.values()])
            for (request, entry), signature in zip(stored.items(), signatures, strict=True):
                self._stored[request] = Claim(signature, bond=entry.label)

    def of(self, requests: Sequence[Request]) -> dict[Request, Claim | str]:
        people = defaultdict(list)
        for request in requests:
            if request not in self._stored:
                while request not in self._photos:
                    self._photos.update([next(self._stream)])
                people[request.label].append(request)
        claims: dict[Request, Claim | str] = {}
        for label, own in people.items():
            faces = self._choose(label, [self._photos[request] for request in own])
            claims.update(
                zip(own, (_claim(face, self._calibration) for face in faces), strict=True)
            )
        return {r: claims[r] if r in claims else self._stored[r] for r in requests}

    def drop(self, requests: Sequence[Request]) -> None:
        for request in requests:
            self._photos.pop(request, None)

    def _choose(self, label: Label | None, photos: Sequence[Photo]) -> list[Face | str]:
        ids = [entry.id for entry in self._plan.having("label", label)]
        # Once a person is enrolled, a bystander is refused for not matching them.
        if self._number or (self._trust_main and ids):
            return [chosen_face(photo, self._number) for photo in photos]
        enrolled = self._gallery.get(ids) if ids else None
        return shared_faces(photos, enrolled, self._calibration, trust_main=self._trust_main)

    def finish(self) -> None:
        next(self._stream, None)  # which ends the progress bar


def _requests(
    photos: Sequence[NamedPhoto], cache: SignatureCache | None
) -> tuple[list[Request], list[tuple[NamedPhoto, str]]]:
    """Give the photos that can be read, each with its digest, and why the others can't."""
    requests, unreadable, resolved = [], [], memoised(Path.resolve)
    paths = [photo.path for photo in photos]
    digests = [None] * len(paths) if cache is None else cache.digests(paths)
    for photo, digest in zip(photos, digests, strict=True):
        try:
            content = digest or photo_digest(photo.path)
        except OSError as error:
            unreadable.append((photo, f"it can't be read: {error.strerror}"))
            continue
        # A link keeps its own name, so that pointing it elsewhere is a change of that photo.
        source = os.fspath(resolved(photo.path.parent) / photo.path.name)
        requests.append(Request(*photo, source, content, photo.label))
    return requests, unreadable


def _by_person(requests: Iterable[Request], plan: Plan) -> Iterator[list[Request]]:
    """Yield each person's photos; if they are many, in parts that are each a fair sample."""
    people = defaultdict(list)
    for request in requests:
        people[request.label].append(request)
    for photos in people.values():
        parts = -(-len(photos) // _COMPARED_TOGETHER)
        samples = [photos[start::parts] for start in range(parts)]
        if parts > 1:  # the first part decides the name, so start with the most telling one
            samples.sort(key=lambda some: -len({request.parts[:-1] for request in some}))
            samples.sort(key=lambda some: not any(map(plan.looks_enrolled, some)))
        yield from samples


def _blocks(requests: Iterable[Request], size: int, plan: Plan) -> Iterator[list[Request]]:
    """Group photos for committing. A block has no more than one part of a person's."""
    block: list[Request] = []
    for group in _by_person(requests, plan):
        if block and block[-1].label == group[0].label:
            yield block
            block = []
        if len(block := block + group) >= size:
            yield block
            block = []
    if block:
        yield block

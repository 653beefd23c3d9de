"""Compares photos with a gallery's records, before any face is extracted."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from facesig.decision.naming import NOBODY
from facesig.gallery import Entries
from facesig.gallery.records import Label


class Entry(NamedTuple):
    id: int
    label: Label | None
    source: str | None
    digest: str | None


@dataclass(eq=False)
class Request:
    """One photo to enrol.

    Attributes:
        name: what `--name` or the layout calls its person.
        root: the folder whose layout gave that name; None if the user did.
        label: the name that it is to get, which differs if its person has been renamed.
        source: its absolute path; None for a face that came without a file.
        digest: the SHA-256 of that file.
        vouched: the user has seen this face and named it. By default, if it was named alone.
    """

    name: str
    path: Path
    root: Path | None
    source: str | None
    digest: str | None
    label: Label | None
    vouched: bool | None = None

    @property
    def parts(self) -> tuple[str, ...]:
        """Its path below `root`."""
        return () if self.root is None else self.path.parts[len(self.root.parts) :]


class Plan:
    """An index of the gallery's entries, kept current through a run, and of the run's photos."""

    def __init__(self, entries: Entries, requests: Sequence[Request]) -> None:
        self._entries: dict[int, Entry] = {}
        self._ids: dict[tuple[str, object], dict[int, None]] = defaultdict(dict)
        self.learn(entries)
        self.claimed: set[int] = set()  # the entries that this run has confirmed or written
        self.leaving: set[int] = set()  # those that a tag moves to another name
        self._digest_at = {request.source: request.digest for request in requests if request.digest}
        self._digests = set(self._digest_at.values())
        # For each person's folder, the labels of its photos that are enrolled already.
        self._folder_labels: dict[tuple[Path | None, str], set[Label | None]] = defaultdict(set)
        self._enrolled: set[Request] = set()  # those enrolled photos
        # A bystander who is tagged as nobody says nothing of the photo's main face.
        same = {r: self.having("digest", r.digest) for r in requests}
        self.follow_renames({r: [e for e in same[r] if e.label != NOBODY] for r in requests})
        self._photos = Counter(request.label for request in requests)
        self._copies: dict[str | None, list[Request]] = defaultdict(list)
        for request in requests:
            if request.digest:
                self._copies[request.digest].append(request)

    def __getitem__(self, id_: int) -> Entry:
        return self._entries[id_]

    def __contains__(self, id_: int) -> bool:
        return id_ in self._entries

    def learn(self, entries: Entries) -> None:
        """Take in more of the gallery's entries."""
        for row in zip(*(column.tolist() for column in entries), strict=True):
            self.put(Entry(*row))

    def note_files(self, digests: Mapping[str, str]) -> None:
        """Note what the files at some paths hold now."""
        self._digest_at.update(digests.items())

    def put(self, entry: Entry) -> None:
        self.drop([entry.id])
        self._entries[entry.id] = entry
        for key in _keys(entry):
            self._ids[key][entry.id] = None

    def drop(self, ids: Iterable[int]) -> None:
        for id_ in ids:
            if entry := self._entries.pop(id_, None):
                for key in _keys(entry):
                    del self._ids[key][id_]

    def having(self, field: str, value: object) -> list[Entry]:
        """Give the entries with some "label", "source" or "digest"."""
        ids = () if value is None else self._ids.get((field, value), ())
        return [self._entries[id_] for id_ in ids]

    def held(self, request: Request) -> Entry | None:
        """Give the entry that has this very photo under this name."""
        same = self.having("digest", request.digest)
        return next((entry for entry in same if entry.label == request.label), None)

    def outdated(self, request: Request) -> list[Entry]:
        """Give its person's entries for this file's earlier content."""
        return [entry for entry in self._earlier(request) if entry.label == request.label]

    def replaced_by(self, request: Request) -> list[Entry]:
        """Give its person's entries of this file's earlier content, and of another face in it."""
        if request.digest is None or request.label == NOBODY:
            return []
        other_face = self.held(request)
        # A tag is of a picture, and says nothing of those that had its file's name before.
        earlier = [] if request.vouched else self.outdated(request)
        return earlier + ([other_face] if other_face else [])

    def is_leaving(self, entry: Entry) -> bool:
        """Tell whether an entry's face is in this run, but only under other names."""
        copies = self._copies.get(entry.digest, [])
        elsewhere = bool(copies) and all(copy.label != entry.label for copy in copies)
        return elsewhere or entry.id in self.leaving

    def rival(self, request: Request) -> Path | None:
        """Give a copy of a photo that this run has under another name."""
        copies = self._copies[request.digest]
        return next((copy.path for copy in copies if copy.label != request.label), None)

    def is_vouched_for(self, request: Request) -> bool:
        """Tell whether the photo is taken even if it matches none of its person's others."""
        alone = request.root is None and self._photos[request.label] == 1
        return alone if request.vouched is None else request.vouched

    def looks_enrolled(self, request: Request) -> bool:
        """Tell whether some entry's source ends in the same folder name and file name."""
        return Path(request.source or "").parts[-2:] in self._endings

    @cached_property
    def _endings(self) -> set[tuple[str, ...]]:
        return {Path(entry.source).parts[-2:] for entry in self._entries.values() if entry.source}

    def has_lost_its_file(self, entry: Entry) -> bool:
        """Tell whether its source is gone, or has other content now."""
        if entry.source in self._digest_at:
            return self._digest_at[entry.source] != entry.digest
        return entry.source is None or not os.path.lexists(entry.source)

    def moved_here(self, request: Request) -> Entry | None:
        """Give the entry of a photo that has moved here. It may be of a face from `--face`."""
        same = self.having("digest", request.digest) if request.root is not None else []
        moved = [e for e in same if e.label in _names_in(e.source) and self.has_lost_its_file(e)]
        return moved[0] if len(moved) == 1 else None

    def follow_renames(self, found: Mapping[Request, Sequence[Entry]]) -> None:
        """Where a person was renamed in the gallery, give their folder's photos the new name.

        Args:
            found: the entries that hold each photo, known by its content or by its face.
        """
        for request, same in found.items():
            if request.root is None or (request in self._enrolled and not same):
                continue
            own = [e for e in same if e.label == request.name or is_named_as_before(e, request)]
            if labels := [entry.label for entry in own or self._earlier(request)]:
                request.label = request.name if request.name in labels else labels[0]
                self._enrolled.add(request)
                self._folder_labels[request.root, request.name].add(request.label)
        for request in found.keys() - self._enrolled:
            labels_here = self._folder_labels[request.root, request.name] - {None, NOBODY}
            request.label = labels_here.pop() if len(labels_here) == 1 else request.name

    def _earlier(self, request: Request) -> list[Entry]:
        """Give the entries made from what this path held before, unless that has only moved."""
        here = self.having("source", request.source)
        return [e for e in here if e.digest and e.digest not in self._digests and e.label != NOBODY]


def is_named_as_before(entry: Entry, request: Request) -> bool:
    """Tell whether a photo's path gives the same name as when it was enrolled.

    This says which is newer if the entry's label differs from that name. With the same name from
    the path, the gallery was corrected, and its label stands. Otherwise the user has moved the
    photo to correct it.
    """
    if request.root is None or request.source is None or entry.source is None:
        return False
    if entry.source == request.source:
        return True
    names = _names_in(entry.source)
    depth = len(request.parts)
    root, old = Path(request.source).parents[depth - 1], Path(entry.source)
    # Only the levels below the root gave names. If the root has moved, allow one level more.
    reach = len(old.parts) - len(root.parts) if root in old.parents else depth + 1
    if entry.label in names[-reach:]:  # the label came from the old path
        return False
    folder = Path(request.source).parents[depth - 2] if depth > 1 else None
    return names[-depth:][:1] == [request.name] or folder in old.parents


def _names_in(source: str | None) -> list[str]:
    path = Path(unicodedata.normalize("NFC", source or ""))
    return [*path.parent.parts, path.stem]


def _keys(entry: Entry) -> Iterator[tuple[str, object]]:
    return zip(Entry._fields[1:], entry[1:], strict=True)

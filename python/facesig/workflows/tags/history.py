"""Remembers, in a gallery's folder, which tags each names file or folder gave when last enrolled.

That tells a correction from an outdated file: if a tag disagrees with the gallery but has not
changed, then it is the gallery that was corrected, and the tag must not undo that.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from facesig import _formats
from facesig._files import replacing
from facesig.errors import GalleryError
from facesig.gallery import Gallery
from facesig.gallery.folder import TAG_HISTORY
from facesig.workflows.tags.keys import FaceKey, Tag


class _Note(NamedTuple):
    """The tag of one entry.

    Attributes:
        checksum: of the name.
        others: the faces of its group that were not enrolled. They are erased with the entry.
    """

    face: FaceKey
    checksum: str
    others: Sequence[FaceKey] = ()


class TagHistory:
    """The tags from one source, by the ids of their entries. A gallery in memory keeps none."""

    def __init__(self, folder: Path | None, source: str | None = None) -> None:
        self._sources = _read(folder / TAG_HISTORY) if folder else {}
        self._notes = {} if source is None else self._sources.setdefault(source, {})
        self._by_picture, self._others = defaultdict(set), defaultdict(list)
        for id_, note in self._notes.items():
            self._by_picture[note.face.picture].add(id_)
            for face in note.others:
                self._others[face.picture].append((face, id_))

    def said(self, id_: int, name: object) -> bool:
        """Tell whether the source last gave an entry this name."""
        note = self._notes.get(id_)
        return note is not None and note.checksum == _checksum(note.face, name)

    def is_unchanged(self, tag: Tag, id_: int) -> bool:
        """Tell whether the source gave this tag before. `id_` is the entry that has its face."""
        if id_ in self._notes:
            return self.said(id_, tag.name)
        others = self._others[tag.face.picture]
        return any(tag.face.is_at(face.box) and self.said(at, tag.name) for face, at in others)

    def ids_at(self, face: FaceKey) -> list[int]:
        """Give the entries that the source made of a face."""
        ids = sorted(self._by_picture[face.picture])
        return [id_ for id_ in ids if face.is_at(self._notes[id_].face.box)]

    def note(self, id_: int, tag: Tag) -> None:
        self._notes[id_] = _Note(_without_path(tag.face), _checksum(tag.face, tag.name))
        self._by_picture[tag.face.picture].add(id_)

    def note_group(self, tags: Sequence[Tag]) -> None:
        """Note a group's faces that have no entry, beside the first one that has."""
        ids = [[id_ for id_ in self.ids_at(tag.face) if self.said(id_, tag.name)] for tag in tags]
        others = [_without_path(tag.face) for tag, own in zip(tags, ids, strict=True) if not own]
        for at, id_ in enumerate(id_ for own in ids for id_ in own):
            self._notes[id_] = self._notes[id_]._replace(others=() if at else others)

    def save(self, gallery: Gallery) -> None:
        """Write the notes of all sources, but for those on entries that have been erased."""
        if gallery.path is None or not any(self._sources.values()):
            return
        ids = [id_ for notes in self._sources.values() for id_ in notes]
        live = set(gallery.readable_entries().ids.tolist()).intersection(ids)
        sources = {
            source: [
                [id_, str(face), checksum, *map(str, others)]
                for id_, (face, checksum, others) in notes.items()
                if id_ in live
            ]
            for source, notes in self._sources.items()
            if not live.isdisjoint(notes)
        }
        with replacing(gallery.path / TAG_HISTORY) as file:
            file.write(json.dumps(_formats.TAG_HISTORY.stamped({"sources": sources})).encode())


def _without_path(face: FaceKey) -> FaceKey:
    return FaceKey(face.picture, face.box)


def _checksum(face: FaceKey, name: object) -> str:
    """Give a checksum too short to reveal a name that `rename` has erased."""
    return hashlib.sha256(ascii((face.picture, str(name))).encode()).hexdigest()[:4]


def _read(path: Path) -> dict[str, dict[int, _Note]]:
    try:
        record = json.loads(path.read_bytes())
        _formats.TAG_HISTORY.read(record, path)
        return {
            source: {
                int(id_): _Note(FaceKey.parse(face), checksum, list(map(FaceKey.parse, others)))
                for id_, face, checksum, *others in notes
            }
            for source, notes in record["sources"].items()
        }
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise GalleryError(f"{path} is damaged: delete it, which loses no name") from None

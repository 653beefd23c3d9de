"""Remembers, in a gallery's folder, which tags each names file or folder gave when last enrolled.

That tells a correction from an outdated file: if a tag disagrees with the gallery but has not
changed, then it is the gallery that was corrected, and the tag must not undo that.
"""

import hashlib
import json
from collections import defaultdict
from pathlib import Path

from facesig import _formats
from facesig._files import replacing
from facesig.errors import GalleryError
from facesig.gallery import Gallery
from facesig.gallery.folder import TAG_HISTORY
from facesig.workflows.tags.keys import FaceKey, Tag

_Notes = dict[int, tuple[FaceKey, str]]  # for an entry's id: its face, and a checksum of the name


class TagHistory:
    """The tags from one source, by the ids of their entries. A gallery in memory keeps none."""

    def __init__(self, folder: Path | None, source: str | None = None) -> None:
        self._sources = _read(folder / TAG_HISTORY) if folder else {}
        self._notes = {} if source is None else self._sources.setdefault(source, {})
        self._by_picture = defaultdict(list)
        for id_, (face, _) in self._notes.items():
            self._by_picture[face.picture].append(id_)

    def said(self, id_: int, name: object) -> bool:
        """Tell whether the source last gave an entry this name."""
        return id_ in self._notes and self._notes[id_][1] == _checksum(self._notes[id_][0], name)

    def ids_at(self, face: FaceKey) -> list[int]:
        """Give the entries that the source made of a face."""
        return [i for i in self._by_picture[face.picture] if face.is_at(self._notes[i][0].box)]

    def note(self, id_: int, tag: Tag) -> None:
        self._notes[id_] = FaceKey(tag.face.picture, tag.face.box), _checksum(tag.face, tag.name)

    def save(self, gallery: Gallery) -> None:
        """Write the notes of all sources, but for those on entries that have been erased."""
        if gallery.path is None or not any(self._sources.values()):
            return
        ids = [id_ for notes in self._sources.values() for id_ in notes]
        live = set(gallery.readable_entries().ids.tolist()).intersection(ids)
        sources = {
            source: [
                [id_, str(face), checksum] for id_, (face, checksum) in notes.items() if id_ in live
            ]
            for source, notes in self._sources.items()
            if not live.isdisjoint(notes)
        }
        with replacing(gallery.path / TAG_HISTORY) as file:
            file.write(json.dumps(_formats.TAG_HISTORY.stamped({"sources": sources})).encode())


def _checksum(face: FaceKey, name: object) -> str:
    """So short that a name which `rename` has erased can't be recovered from it."""
    return hashlib.sha256(ascii((face.picture, str(name))).encode()).hexdigest()[:4]


def _read(path: Path) -> dict[str, _Notes]:
    try:
        record = json.loads(path.read_bytes())
        _formats.TAG_HISTORY.read(record, path)
        return {
            source: {int(id_): (FaceKey.parse(face), checksum) for id_, face, checksum in notes}
            for source, notes in record["sources"].items()
        }
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise GalleryError(f"{path} is damaged: delete it, which loses no name") from None

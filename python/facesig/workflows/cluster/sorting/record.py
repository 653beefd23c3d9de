"""The hidden record of a sorted folder: which face each file stands for, and what was deleted."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from facesig import _formats
from facesig._files import replacing
from facesig.errors import FormatError
from facesig.workflows.tags.keys import FaceKey

RECORD = ".facesig-sorted.json"

Stamp = tuple[int, ...]


def stamp_of(path: str | Path) -> Stamp:
    """Give what tells a file or a link from any other, even after it is renamed or moved."""
    facts = os.lstat(path)
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


@dataclass(eq=False)
class Placed:
    """A file that was made for a face.

    Attributes:
        name: the file's, when it was last seen.
        origin: the subfolder in which it was put. Files with the same one were sorted together.
        label: the name by which it was sorted, if its group had one.
        stamp: None until the file is known to be complete; empty if an older release made it.
        file: where it is now, below the sorted folder; None if that can't be told. Not saved.
    """

    face: FaceKey
    name: str
    origin: str
    label: str | None
    stamp: Stamp | None = None
    file: Path | None = None


@dataclass
class Record:
    """What has been sorted into a folder.

    Attributes:
        rejected: the faces whose files the user deleted from among others that they kept.
        deleted: those whose whole subfolder they deleted. Neither list holds a name or a path.
        folders: those that were searched for photos, where one that has moved may be.
    """

    placed: list[Placed] = field(default_factory=list)
    rejected: list[FaceKey] = field(default_factory=list)
    deleted: list[FaceKey] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)

    @classmethod
    def load(cls, top: Path) -> Self:
        """Read a folder's record, which is empty if there is none."""
        path, parse = top / RECORD, FaceKey.parse
        try:
            data = json.loads(path.read_bytes())
            if _formats.SORTED.read(data, path) == 1:
                files = data["files"].items()
                return cls([Placed(parse(f), name, at, by, ()) for name, (f, at, by) in files])
            return cls(
                [
                    Placed(
                        parse(face), name, origin, label, None if stamp is None else tuple(stamp)
                    )
                    for face, name, origin, label, stamp in data["placed"]
                ],
                list(map(parse, data["rejected"])),
                list(map(parse, data["deleted"])),
                list(map(Path, data["folders"])),
            )
        except FileNotFoundError:
            return cls()
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise FormatError(f"{path} is damaged ({error}): sort into a new folder") from error

    def save(self, top: Path) -> None:
        data = {
            "placed": [[str(p.face), p.name, p.origin, p.label, p.stamp] for p in self.placed],
            "rejected": list(map(str, self.rejected)),
            "deleted": list(map(str, self.deleted)),
            "folders": list(map(str, self.folders)),
        }
        with replacing(top / RECORD) as file:
            file.write(json.dumps(_formats.SORTED.stamped(data)).encode())

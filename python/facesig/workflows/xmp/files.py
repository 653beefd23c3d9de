"""Finds a photo's XMP: in `IMG.JPG.xmp`, in `IMG.xmp`, or in the photo itself."""

import io
import os
import stat
from collections import Counter
from functools import cache
from pathlib import Path

from facesig.errors import FormatError
from facesig.media.formats import SUFFIXES
from facesig.media.metadata import Metadata
from facesig.workflows.xmp.packet import REGIONS_URI, Packet

MOST_BYTES = 5_000_000  # a sidecar with years of Lightroom's edits has a few hundred kB


class Sidecars:
    """Looks sidecars up in a listing of each folder, which is made once."""

    def __init__(self) -> None:
        self._listing = cache(_Listing)

    def own(self, photo: Path) -> Path | None:
        """Give `IMG.JPG.xmp`, if it exists."""
        return self._listing(os.path.dirname(photo)).sidecars.get(photo.name)  # noqa: PTH120

    def shared(self, photo: Path) -> Packet | None:
        """Read `IMG.xmp`, unless it may belong to another photo such as `IMG.HEIC`."""
        listing = self._listing(os.path.dirname(photo))  # noqa: PTH120 - `parent` is far slower
        if (path := listing.sidecars.get(photo.stem)) is None:
            return None
        packet = read_sidecar(path)
        if suffix := packet.photo_suffix:
            return packet if photo.suffix.lower() == f".{suffix}" else None
        return packet if listing.stems[photo.stem] <= 1 else None


class _Listing:
    def __init__(self, folder: str) -> None:
        self.sidecars, self.stems = dict[str, Path](), Counter[str]()
        for name in sorted(os.listdir(folder or ".")):  # noqa: PTH208 - only names are wanted
            stem, suffix = os.path.splitext(name)  # noqa: PTH122
            if suffix.lower() == ".xmp":
                self.sidecars[stem] = Path(folder, name)
            elif suffix.lower() in SUFFIXES:
                self.stems[stem] += 1


def read_sidecar(path: Path) -> Packet:
    """Raises FormatError if the file is malformed or too large."""
    try:
        if not stat.S_ISREG((facts := path.stat()).st_mode):
            raise FormatError("it is not a file")
        if facts.st_size > MOST_BYTES:
            raise FormatError(f"it is over the limit of {MOST_BYTES // 10**6} MB")
        with io.FileIO(path) as file:
            return Packet(file.readall())
    except FormatError as error:
        raise FormatError(f"its sidecar {path.name} was left alone, since {error}") from None


def inherited(shared: Packet | None, metadata: Metadata) -> Packet | None:
    """Give the regions that count while `IMG.JPG.xmp` has none: `IMG.xmp`'s or the photo's."""
    if shared and shared.theirs:
        return shared
    for content in metadata.xmp:
        if REGIONS_URI.encode() in content:
            try:
                packet = Packet(content.strip(b"\0 \r\n"))
            except FormatError as error:
                raise FormatError(f"the XMP in the photo can't be used, since {error}") from None
            if packet.theirs:
                return packet
    return None

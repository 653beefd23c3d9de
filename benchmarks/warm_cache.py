"""Time a second `facesig identify` over many photos: ./run bench warm_cache KNOWN PHOTO

The files are copies of PHOTO that differ in their last bytes, so each has its own cache entry.
To spare the long first run, every entry is filled with the faces that were extracted from PHOTO.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from _timing import timed

from facesig.recipes import Extractor, Face, Photo
from facesig.workflows.cache import SignatureCache
from facesig.workflows.enrolment.known import enrol_folder
from facesig.workflows.photos.extraction import extract_cached


class Repeater(Extractor):
    """Gives the same faces for every photo."""

    faces: list[Face]

    def extract_many(self, photos: Iterable[Any], *, limit: int | None = None) -> Iterator[Photo]:
        return (Photo(photo, self.faces) for photo in photos)


def fill(folder: Path, known: Path, photo: Path, count: int) -> SignatureCache:
    content = photo.read_bytes()
    paths = [folder / f"{number}{photo.suffix}" for number in range(count)]
    for path in paths:
        path.write_bytes(content + path.name.encode())
    cache, repeater = SignatureCache(), Repeater()
    repeater.faces = repeater.extract(photo)
    enrol_folder(known, Extractor(), cache=cache)
    for _ in extract_cached(repeater, paths, cache=cache):
        pass
    return cache


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("known", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--count", type=int, default=20_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FACESIG_CACHE"] = scratch
        (folder := Path(scratch) / "photos").mkdir()
        cache = fill(folder, given.known, given.photo, given.count)
        print(f"{len(cache)} entries, {cache.size / 1e6:.0f} MB")
        for format in ("table", "csv", "json"):
            command = [sys.executable, "-m", "facesig", "identify", given.known, folder]
            output, taken = timed(subprocess.check_output, [*command, "--format", format])
            print(f"{format}: {len(output.splitlines())} lines in {taken:.1f} s")


if __name__ == "__main__":
    main()

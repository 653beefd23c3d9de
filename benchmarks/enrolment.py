"""Measure what enrolling skips and forgetting erases: ./run bench enrolment LFW_FOLDER

The slack of both rules was chosen on the people of `--half tuning`, and the docs give the others'.
"""

import argparse
import hashlib
import logging
import sqlite3
import tempfile
import time
import zlib
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
from _tables import print_table
from _timing import timed

from facesig import Gallery, Signatures
from facesig.datasets.folders import NamedPhoto, named_photos
from facesig.recipes import Extractor, Face, Photo
from facesig.workflows.cache.database import DEFAULT_MEGABYTES, SignatureCache
from facesig.workflows.cache.entries import pack, patches_of
from facesig.workflows.enrolment import enrol
from facesig.workflows.enrolment.agreement import Claim, leader, people_among
from facesig.workflows.people.forgetting import forget, may_be_of
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.photos.main_face import usable_main_face

Row = tuple[str, int, int]
People = dict[str, list[Face]]


def chosen(root: Path, half: str) -> list[NamedPhoto]:
    """Give the photos of some people from one half, which their names' hashes pick."""
    people = defaultdict(list)
    for photo in named_photos([root]):
        people[photo.label].append(photo)
    photos = []
    for name, theirs in people.items():
        side, lot = hashlib.sha256(name.encode()).digest()[:2]
        tuning = side % 2 == 0 and lot < 100 and 2 <= len(theirs) <= 12
        testing = side % 2 == 1 and lot < 80 and len(theirs) <= 60
        photos += theirs if (tuning if half == "tuning" else testing) else []
    return photos


def slips(people: People) -> Row:
    """Put a stranger's photo among each person's own, eight times over."""
    rng, names, taken = np.random.default_rng(0), list(people), []
    for name in [name for name in names if len(people[name]) > 1] * 8:
        if (other := names[rng.integers(len(names))]) != name:
            claims = [Claim.of(face, None) for face in (*people[name], people[other][0])]
            groups = people_among(claims)
            taken.append(groups[-1] == leader(groups, claims))
    return "strangers' photos enrolled among a person's own", sum(taken), len(taken)


def erasures(people: People, read: list[tuple[str, Photo]], extractor: Extractor) -> list[Row]:
    """Forget each person who is enrolled from one photo, with every photo in the cache."""
    read = [(name, photo) for name, photo in read if photo.faces]
    entries = [pack(photo.faces, extractor.recipe) for _, photo in read]
    cached, owners = patches_of(entries, read[0][1].faces[0].signature.space)
    own, others = [], []
    for name, (first, *rest) in people.items():
        if rest:
            erased = set(owners[may_be_of(cached, first.signature)].tolist())
            for row, (shown, photo) in enumerate(read):
                if first not in photo.faces:
                    (own if shown == name else others).append(row in erased)
    return [
        ("a forgotten person's other photos erased", sum(own), len(own)),
        ("other people's photos erased with them", sum(others), len(others)),
    ]


def time_a_full_cache(faces: list[Face], extractor: Extractor) -> None:
    """Fill a cache to its limit with made-up strangers, and forget the person with some faces."""
    gallery, rng = Gallery(), np.random.default_rng(0)
    gallery.add(Signatures.concat(face.signature for face in faces), labels="Ada", digests="0")
    entry, size = pack(faces[:1], extractor.recipe), faces[0].signature.features.nbytes
    start = entry.index(b"\n") + 1
    with tempfile.TemporaryDirectory() as scratch:
        cache = SignatureCache(scratch)
        cache.look_up([])  # which makes its file
        with closing(sqlite3.connect(next(Path(scratch).iterdir()))) as database:
            while cache.size < 0.99 * DEFAULT_MEGABYTES * 1e6:
                for numbers in rng.random((2000, size // 4), np.float32) - np.float32(0.5):
                    made = entry[:start] + numbers.tobytes() + entry[start + size :]
                    row = rng.bytes(32).hex(), "0" * 32, time.time(), zlib.crc32(made), made
                    database.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", row)
                    database.execute("INSERT INTO files VALUES (?, ?)", (rng.bytes(16), row[0]))
                database.commit()
        count, began = len(cache), time.perf_counter()
        _, cpu = timed(lambda: forget(gallery, ["Ada"], cache=cache), cpu=True)
        wall = time.perf_counter() - began
        print(f"\nforget, with {count:,} photos cached: {wall:.1f} s, {cpu:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lfw", type=Path)
    parser.add_argument("--half", choices=["tuning", "testing"], default="testing")
    parser.add_argument("--full-cache", action="store_true", help="also time forget on 2 GB")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    photos, extractor, cache = chosen(given.lfw, given.half), Extractor(), SignatureCache()
    extracted = extract_cached(extractor, [photo.path for photo in photos], cache=cache)
    read = list(zip((photo.label for photo in photos), extracted, strict=True))
    people: People = defaultdict(list)
    for name, photo in read:
        if isinstance(face := usable_main_face(photo), Face):
            people[name].append(face)
    results = list(enrol(Gallery(), photos, extractor, cache=cache))
    reasons = [str(result.reason) for result in results if result.status == "skipped"]
    rows = [
        ("photos skipped, for any reason", len(reasons), len(photos)),
        ("photos skipped for not matching", sum("match" in why for why in reasons), len(photos)),
        slips(people),
        *erasures(people, read, extractor),
    ]
    shown = ((what, f"{count:,}", f"{of:,}", f"{count / of:.2%}") for what, count, of in rows)
    print_table(f"{len(people)} people of LFW", ("", "count", "of", "share"), shown)
    if given.full_cache:
        time_a_full_cache(next(faces for faces in people.values() if len(faces) == 5), extractor)


if __name__ == "__main__":
    main()

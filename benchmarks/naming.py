"""Time sidecars, sorting and the page of `cluster` on a large archive: ./run bench naming PHOTOS

The archive repeats the photos of the folder PHOTOS, one face of each, until it has 20,000. Its
groups are made up, with a few large ones and many small ones. Extraction and grouping are not
timed, since these steps only add to them. The page needs Chromium.
"""

import argparse
import os
import shutil
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

from _timing import timed
from playwright.sync_api import sync_playwright

from facesig.datasets.folders import find_photos
from facesig.recipes import Extractor
from facesig.reports.cluster import write_clustering
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster import Clustering, Group, Member
from facesig.workflows.cluster.sorting import Person, sort_faces
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.xmp import write_sidecars

_A_FOLDER = 500  # photos
_FRAME = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def archive(source: Path, folder: Path, size: int) -> Clustering:
    photos = extract_cached(Extractor(), find_photos([source])[:size], cache=SignatureCache())
    usable, members = [photo for photo in photos if photo.faces], []
    for number, photo in enumerate(islice(cycle(usable), size)):
        path = folder / str(number // _A_FOLDER) / f"{number}{photo.path.suffix}"
        path.parent.mkdir(exist_ok=True)
        shutil.copy(photo.path, path)
        x1, y1, x2, y2 = photo.faces[0].box
        down, right = divmod(number // len(usable), 11)  # so that no two faces are the same one
        members.append(Member(path, replace(photo.faces[0], box=(x1 + right, y1 + down, x2, y2))))
    alone, rest = members[: size // 5], iter(members[size // 5 :])
    piles = (list(islice(rest, max(2, size // (10 * rank)))) for rank in count(1))
    groups = [Group(n, None, pile) for n, pile in enumerate(iter(piles.__next__, []))]
    return Clustering(groups, alone, size)


def time_sidecars(found: Clustering) -> None:
    members = [*found.alone, *(member for group in found.groups for member in group.members)]
    for step, name in [("new", "Ada"), ("unchanged", "Ada"), ("corrected", "Bo")]:
        named = [(member.path, member.face, name) for member in members]
        os.sync()  # or the run would wait for the files that were just made
        counts, taken = timed(write_sidecars, [member.path for member in members], named)
        print(f"sidecars, {step}: {dict(counts)} in {taken:.1f} s")


def time_sorting(found: Clustering, folder: Path) -> None:
    groups, cache = [*found.groups, Group(len(found.groups), None, found.alone)], SignatureCache()
    time.sleep(2)  # the cache does not trust the times of a younger file
    list(extract_cached(Extractor(), find_photos([folder]), cache=cache))
    for step, named, copy in [
        ("links", False, False),
        ("unchanged", False, False),
        ("all groups named", True, False),
        ("copies for the links", True, True),
    ]:
        people = [
            Person([m[:2] for m in g.members], f"Person {g.number}" if named else None, g.number)
            for g in groups
        ]
        os.sync()
        _, taken = timed(partial(sort_faces, folder / "sorted", people, copy=copy, cache=cache))
        print(f"sorting, {step}: {taken:.1f} s")


def time_page(found: Clustering, page: Path) -> None:
    for step in ("new", "again"):
        _, taken = timed(lambda: write_clustering(page, found, recipe="sface", gallery="g"))
        print(f"page, {step}: {page.stat().st_size / 1e6:.0f} MB in {taken:.1f} s")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        actions = {
            "open": lambda: tab.goto(page.as_uri()),
            "focus a name": tab.locator(".name").first.focus,
            "type a letter": lambda: tab.keyboard.press("A"),
            "show 1,000 faces": lambda: tab.evaluate("document.querySelector('.more').click()"),
            "reject a face": lambda: tab.keyboard.press("Space"),
            "find a file": lambda: tab.fill("#find", "1234"),
            "save": lambda: tab.keyboard.press("Control+s"),
        }
        for step, action in actions.items():
            _, taken = timed(lambda action=action: (action(), tab.evaluate(_FRAME)))
            print(f"page, {step}: {taken:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--only", choices=("sidecars", "sorting", "page"))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = archive(given.photos, Path(scratch), given.count)
        print(
            f"{found.faces:,} faces: {len(found.groups):,} groups, and {len(found.alone):,} alone"
        )
        if given.only in (None, "sidecars"):
            time_sidecars(found)
        if given.only in (None, "sorting"):
            time_sorting(found, Path(scratch))
        if given.only in (None, "page"):
            time_page(found, Path(scratch) / "faces.html")


if __name__ == "__main__":
    main()

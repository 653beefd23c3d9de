"""Measure what tuning does to strangers: ./run bench components_tuning FOLDER...

Each FOLDER has a folder for each person. Some of its people are trained on and enrolled, with four
photos each, and the others are strangers. The rise is of their top 1% of scores, in Fisher's z.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from _tables import print_table

import facesig as fs
from facesig.matcher import only_patches
from facesig.recipes import components
from facesig.training.components.faces import Faces, find_faces
from facesig.training.components.run import SCHEDULE
from facesig.training.components.thresholds import after_tuning
from facesig.training.components.tune import tuned
from facesig.training.samples import some_of_each
from facesig.workflows.photos.locating import readers_of
from facesig.workflows.progress import silent

PEOPLE = (2, 2, 2, 3, 3, 5, 5, 10, 20)
PHOTOS = 4
EYES_AND_BROWS = np.arange(8) < 4


def faces_in(folder: Path) -> Faces:
    samples = some_of_each(folder, PHOTOS)
    locator = components.component_locator("asm")
    return find_faces(*readers_of(samples), locator, detect=True, progress=silent)


def rows(folder: Path) -> Iterator[list[object]]:
    faces, rng = faces_in(folder), np.random.default_rng(0)
    first = components.networks_in(components.SHIPPED)
    shipped, before = components.recipe().calibration, faces.signatures(first)
    for count in PEOPLE:
        chosen = np.isin(faces.people, rng.choice(faces.people.max() + 1, count, replace=False))
        known, strangers = np.flatnonzero(chosen), np.flatnonzero(~chosen)
        people = np.unique(faces.people[known], return_inverse=True)[1]
        own = Faces([faces.chips[row] for row in known], faces.yaws[known], people)
        with tempfile.TemporaryDirectory() as scratch:
            where = {"folder": Path(scratch), "settings": {}, "device": "cpu", "progress": silent}
            networks, _ = tuned(first, own.chips, people, SCHEDULE, **where)
        after = faces.signatures(networks).with_calibration(
            after_tuning(shipped, first, networks, own)
        )
        was, now = (
            np.arctanh(np.quantile(fs.Matcher().scores(s[strangers], s[known]).max(axis=1), 0.99))
            for s in (before, after)
        )
        named = []
        for signatures in (before.with_calibration(shipped), after):
            gallery, probes = fs.Gallery(), signatures[strangers]
            gallery.add(signatures[known], labels=people)
            for some in (probes, only_patches(probes, EYES_AND_BROWS)):
                named.append(sum(made.match for made in gallery.decide(some)))
        yield [folder.name, count, f"{count * (now - was):.2f}", len(strangers), *named]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    head = ["set", "people", "rise x people", "strangers"]
    head += [f"{nets}, {seen}" for nets in ("shipped", "tuned") for seen in ("face", "eyes, brows")]
    found = [row for folder in parser.parse_args().folders for row in rows(folder)]
    print_table("Strangers named", head, found)


if __name__ == "__main__":
    main()

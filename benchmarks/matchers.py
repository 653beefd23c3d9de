"""Count whom the fitted matchers name: ./run bench matchers ../shared/data [ALL_OF_LFW]

Prints the figures of docs/matchers.md. No default was chosen on these people.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from _tables import print_table
from _timing import seconds
from strangers import MASKED, people_of, signatures

from facesig import Extractor, Gallery, Signatures
from facesig.datasets import Sample, list_people
from facesig.matchers import FittedMatcher, find_matcher
from facesig.media.decode import decode
from facesig.training.cohort.photos import calibrates
from facesig.training.vlad import fit_recipe

MATCHERS = ("patches", "xgboost", "lightgbm", "subspace")
PLAIN = ("xgboost:plain", "lightgbm:plain")
HEAD = ("enrolled", "matcher", "rank-1", "named rightly", "wrongly", "strangers named", "fit, s")


class Faces(NamedTuple):
    signatures: Signatures
    people: np.ndarray

    def of(self, people: Iterable[str]) -> "Faces":
        rows = np.isin(self.people, list(people))
        return Faces(self.signatures[rows], self.people[rows])


class Trial(NamedTuple):
    known: Faces
    probes: Faces
    strangers: Signatures


def rows(
    case: str, trials: Sequence[Trial], names: Sequence[str] = MATCHERS
) -> Iterator[list[str]]:
    for name in names:
        found = defaultdict(list)
        for known, probes, strangers in trials:
            gallery, matcher = Gallery(), find_matcher(name)
            gallery.add(known.signatures, labels=known.people)
            learns = isinstance(matcher, FittedMatcher)
            found["fit"].append(seconds(matcher.fit_gallery, gallery, cpu=True) if learns else 0)
            first = gallery.search(probes.signatures, k=1, matcher=matcher).labels[:, 0]
            found["first"] += list(first == probes.people)
            given = gallery.identify(probes.signatures, matcher=matcher)
            for label, person in zip(given, probes.people, strict=True):
                found["right"].append(label == person)
                found["wrong"].append(label not in (person, None))
            found["strangers"] += map(bool, gallery.identify(strangers, matcher=matcher))
        shares = (f"{np.mean(found[key]):.1%}" for key in ("first", "right", "wrong"))
        named, fit = np.mean(found["strangers"]), np.mean(found["fit"])
        yield [case, f"`{name}`", *shares, f"{named:.2%}", f"{fit:.1f}"]


def shuffled(samples: Iterable[Sample]) -> list[list[Sample]]:
    people = [list(own) for _, own in itertools.groupby(samples, lambda sample: sample.person)]
    return [people[index] for index in np.random.default_rng(0).permutation(len(people))]


def with_sface(lfw: Path, data: Path) -> None:
    reserved = {sample.person for sample in list_people(data / "lfw/lfw")}
    people = shuffled(one for one in list_people(lfw) if not calibrates(one.person, reserved))
    enrolled = [own for own in people if len(own) >= 6][:150]
    names = [own[0].person for own in enrolled]
    strangers = signatures([own[0] for own in people if own[0].person not in names][:1000])
    parts = ([one for own in enrolled for one in own[a:b]] for a, b in ((0, 1), (0, 4), (4, 6)))
    one, four, later = parts
    one, four, probes = (Faces(signatures(some), people_of(some)) for some in (one, four, later))
    masked = Faces(signatures(later, MASKED), probes.people)
    pairs = [names[at : at + 2] for at in range(0, 50, 2)]
    found = itertools.chain(
        rows("150, 4 photos", [Trial(four, probes, strangers)], MATCHERS + PLAIN),
        rows("150, 1 photo", [Trial(one, probes, strangers)]),
        rows("150, 4 photos; probes masked", [Trial(four, masked, strangers)]),
        rows("2, 4 photos", [Trial(four.of(two), probes.of(two), strangers) for two in pairs]),
    )
    print_table(f"sface: {len(later)} probes, {len(strangers)} strangers", HEAD, found, text=2)


def vlad_trial(enrolled: Sequence[Sequence[Sample]], others: Sequence[Sample]) -> Trial:
    """Train the recipe on the enrolled photos alone, as a user would."""
    known, later = ([one for own in enrolled for one in own[part]] for part in np.s_[:16:2, 1:16:4])
    recipe = fit_recipe([partial(decode, one.source) for one in known], people_of(known).tolist())

    def faces(samples: Sequence[Sample]) -> Faces:
        photos = Extractor(recipe).extract_many([one.source for one in samples])
        made = Signatures.concat(photo.faces[0].signature for photo in photos)
        return Faces(made, people_of(samples))

    return Trial(faces(known), faces(later), faces(others).signatures)


def with_vlad(data: Path) -> None:
    a, b = (
        shuffled(replace(one, person=f"{name}/{one.person}") for one in list_people(data / name))
        for name in ("faces95", "faces96")
    )
    others = [[one for own in group for one in own[::5]] for group in (a[36:], b[114:])]
    many = vlad_trial(a[:36] + b[:114], others[0] + others[1])
    found = itertools.chain(
        rows("150, 8 photos", [many], MATCHERS + PLAIN),
        rows("2, 8 photos", [vlad_trial(a[at : at + 2], others[0]) for at in range(0, 16, 2)]),
    )
    title = f"vlad: {sum(map(len, others))} photos of {len(a) + len(b) - 150} strangers"
    print_table(title, HEAD, found, text=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("lfw", type=Path, nargs="?", help="with it, sface is measured; else vlad")
    given = parser.parse_args()
    with_sface(given.lfw, given.data) if given.lfw else with_vlad(given.data)

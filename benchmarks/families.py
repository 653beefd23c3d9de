"""Count who gets a name among children, in families and at one camera.

    ./run bench families ALL_OF_LFW FGNET FIW ../shared/data

Prints the first table of docs/calibration.md. Nobody measured here took part in a fit.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from _tables import print_table
from strangers import FRAMED, Change, enrolled, mfr2, signatures

from facesig import Signatures
from facesig.datasets import Sample, list_people
from facesig.matchers.pool import Pool
from facesig.training.cohort.photos import bulged, calibrates, list_fgnet, list_fiw
from facesig.training.samples import some_of_each

DRAWS, MOST = 60, 5  # galleries of each kind, and photos enrolled of each person
FISHEYE = Change("families: fisheye", lambda photo, _: bulged(photo, 0.55, 0.5))


class Shot(NamedTuple):
    person: str
    name: str
    signature: Signatures


Person = list[Shot]
Trial = tuple[list[Shot], list[Shot]]  # who is enrolled, and the probes
Trials = Callable[[int], Iterable[Trial]]  # given the number of photos to enrol of each person


def people_in(samples: Sequence[Sample], change: Change | None = None) -> list[Person]:
    """A photo with no face stays, and counts as not named."""
    people = defaultdict(list)
    for sample, signature in zip(samples, signatures(samples, change), strict=True):
        people[sample.person].append(Shot(sample.person, sample.name, signature))
    return list(people.values())


def drawn(people: Sequence[Any], rng: np.random.Generator) -> list[Any]:
    return [people[at] for at in rng.permutation(len(people))]


def flat(people: Iterable[Sequence[Shot]]) -> list[Shot]:
    return list(itertools.chain.from_iterable(people))


def age(shot: Shot) -> int:
    return int(shot.name[4:6])


def children(
    everybody: list[Person], adults: list[Person], ages: range, count: int, others: int, each: int
) -> Iterator[Trial]:
    """Enrol a child's photo of these ages, and probe with theirs from within two years of it.

    Further photos are those nearest in age that are no probes, so they are over two years away.
    """
    rng = np.random.default_rng(0)
    known = [own for own in everybody if any(age(shot) in ages for shot in own)]
    for _ in range(DRAWS):
        entries, probes = flat(own[:each] for own in drawn(adults, rng)[:others]), []
        for number, own in enumerate(drawn(known, rng)):
            of_age = drawn([shot for shot in own if age(shot) in ages], rng)
            if number >= count:
                probes += of_age
                continue
            first = of_age[0]
            rest = [shot for shot in own if shot is not first]
            rest.sort(key=lambda shot, first=first: abs(age(shot) - age(first)))
            near = sum(abs(age(shot) - age(first)) <= 2 for shot in rest)
            entries += [first, *rest[near:][: each - 1]]
            probes += rest[:near]
        yield entries, probes


def relatives(members: list[Person], each: int) -> Iterator[Trial]:
    """Leave out each member of each family in turn. A member's last photo is their probe."""
    for _, group in itertools.groupby(members, lambda own: own[0].person.split("/")[0]):
        family = list(group)
        for left_out in family:
            rest = [own for own in family if own is not left_out]
            entries = flat(own[: max(1, min(each, len(own) - 1))] for own in rest)
            if entries:
                yield entries, left_out + [own[-1] for own in rest if len(own) > 1]


def one_person(people: list[Person], each: int) -> Iterator[Trial]:
    for own in people:
        yield own[:each], [other[-1] for other in people]


def some_people(known: list[Person], probes: list[Shot], count: int, each: int) -> Iterator[Trial]:
    rng = np.random.default_rng(0)
    for _ in range(DRAWS // 3):
        yield flat(own[:each] for own in drawn(known, rng)[:count]), probes


def as_tracks(people: list[Person], frames: int) -> list[Shot]:
    """Pool each person's last frames, as a search of a video does."""
    pools = (Pool(Signatures.concat(s.signature for s in own[-frames:])) for own in people)
    return [
        Shot(own[0].person, "", pool.signature()) for own, pool in zip(people, pools, strict=True)
    ]


def rates(trials: Iterable[Trial], **how: float) -> str:
    """Give the per cent named rightly, and the per cent of others who are named."""
    right, others = [], []
    for entries, probes in trials:
        labels = [shot.person for shot in entries]
        gallery = enrolled(Signatures.concat(shot.signature for shot in entries), labels)
        made = gallery.decide(Signatures.concat(shot.signature for shot in probes), **how)
        for shot, one in zip(probes, made, strict=True):
            if shot.person in labels:
                right.append(one.label == shot.person)
            else:
                others.append(one.label is not None)
    return f"{100 * np.mean(right):.1f} / {100 * np.mean(others):.1f}"


def rows(lfw: Path, fgnet: Path, fiw: Path, data: Path) -> Iterator[list[str]]:
    def row(name: str, trials: Trials, most: int = MOST, **how: float) -> list[str]:
        return [name, rates(trials(1), **how), rates(trials(most), **how)]

    reserved = {sample.person for sample in list_people(data / "lfw/lfw")}
    everybody = (list(own) for _, own in itertools.groupby(list_people(lfw), lambda s: s.person))
    often = [
        own for own in everybody if len(own) > MOST and not calibrates(own[0].person, reserved)
    ]
    adults = people_in(flat(own[: MOST + 1] for own in often[:120]))
    young = partial(children, people_in(list_fgnet(fgnet, fitted=False)), adults)
    yield row("5 children of 7 to 12, and 10 adults", partial(young, range(7, 13), 5, 10))
    for ages in (range(7, 13), range(13, 18), range(3, 7)):
        name = f"15 children of {ages[0]} to {ages[-1]}, and 75 adults"
        yield row(name, partial(young, ages, 15, 75))
    members = people_in(list_fiw(fiw, fitted=False, each=MOST + 1), FRAMED)
    yield row("a family, and a member who is left out", partial(relatives, members))
    bent = people_in(flat(own[: MOST + 1] for own in often[:50]), FISHEYE)
    yield row("one person, through a fisheye", partial(one_person, bent))
    filmed = people_in(some_of_each(data / "grimace", 14))
    yield row("one person at one camera: one snapshot, and ten", partial(one_person, filmed), 10)
    posed = people_in(list_people(data / "orl"))
    yield row("the same in ORL: one, and nine", partial(one_person, posed), 9)
    yield row("15 LFW people", partial(some_people, adults, [own[-1] for own in adults], 15))
    bare, masked = map(people_in, mfr2(data))
    yield row("13 people, and probes in real masks", partial(some_people, bare, flat(masked), 13))
    cfp = people_in(list_people(data / "cfp/Data/Images")[700:])
    front, turned = (
        [[s for s in own if view in s.name] for own in cfp] for view in ("frontal", "profile")
    )
    yield row("25 people, and probes in profile", partial(some_people, front, flat(turned), 25))
    tracks = partial(some_people, posed, as_tracks(posed, 5), 5)
    yield row("5 people, and a video from their camera", tracks, strangers=30, same_camera=30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("lfw", "fgnet", "fiw", "data"):
        parser.add_argument(name, type=Path)
    head = ["gallery", "one photo each", "five photos each"]
    print_table(
        "Named rightly / others named, in per cent", head, rows(**vars(parser.parse_args()))
    )


if __name__ == "__main__":
    main()

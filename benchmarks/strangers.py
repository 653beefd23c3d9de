"""Count who gets a name by default: python benchmarks/strangers.py ALL_OF_LFW ../shared/data

Prints the tables of docs/calibration.md. Nobody measured here took part in the calibration.
"""

import argparse
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facesig import Extractor, Gallery, Matcher, Signatures
from facesig.cli.output import track
from facesig.datasets import Sample, list_people, read_celeba
from facesig.evaluation import Condition
from facesig.recipes import Photo
from facesig.training.sface.thresholds import calibrates
from facesig.workflows.cache import SignatureCache
from facesig.workflows.extraction import extract_cached

BARE, MASKED = Condition(), Condition(occlude="lower")
ENROLLED = 500
extractor = Extractor()


def extract(samples: Sequence[Sample], condition: Condition = BARE) -> list[Photo]:
    names = {sample.source: sample.name for sample in samples}
    variant = condition.variant(probe=True)
    return list(
        extract_cached(
            extractor,
            names,
            cache=SignatureCache(),
            limit=1,
            transform=(lambda path, rgb: condition.apply(rgb, names[path])) if variant else None,
            variant=variant,
            progress=track,
        )
    )


def signatures(samples: Sequence[Sample], condition: Condition = BARE) -> Signatures:
    """A photo with no face gets a signature that shows nothing, so it still counts."""
    photos = extract(samples, condition)
    some = next(photo.faces[0].signature for photo in photos if photo.faces)
    blank = Signatures(
        some.features,
        visible=np.zeros_like(some.visible),
        attributes=some.attributes,
        recipe=some.recipe,
    )
    return Signatures.concat(photo.faces[0].signature if photo.faces else blank for photo in photos)


def people_of(samples: Sequence[Sample]) -> NDArray[np.str_]:
    return np.array([sample.person for sample in samples])


def named(
    entries: Signatures, labels: Sequence[str], probes: Signatures, matcher: Matcher | None = None
) -> NDArray[np.str_]:
    gallery = Gallery()
    gallery.add(entries, labels=list(map(str, labels)))
    return np.array([label or "" for label in gallery.identify(probes, matcher=matcher)])


def lfw_people(lfw: Path, data: Path) -> tuple[list[Sample], list[Sample], list[Sample]]:
    """Give the enrolled people's first photos, another of each, and a photo of each stranger."""
    reserved = {sample.person for sample in list_people(data / "lfw/lfw")}
    everybody = itertools.groupby(list_people(lfw), lambda sample: sample.person)
    people = [list(own) for person, own in everybody if not calibrates(person, reserved)]
    people = [people[index] for index in np.random.default_rng(0).permutation(len(people))]
    enrolled = [own for own in people if len(own) > 1][:ENROLLED]
    names = {own[0].person for own in enrolled}
    strangers = [own[0] for own in people if own[0].person not in names]
    return [own[0] for own in enrolled], [own[1] for own in enrolled], strangers


def celeba_people(celeba: Path) -> tuple[list[Sample], list[Sample], list[Sample]]:
    """Do as `lfw_people` for 300 people of the validation partition; the rest are strangers."""
    listed = read_celeba(celeba, partition="validation").samples
    ordered = sorted(listed, key=lambda sample: (sample.person, sample.name))
    people = [list(own) for _, own in itertools.groupby(ordered, lambda sample: sample.person)]
    people.sort(key=lambda own: len(own) < 2)
    enrolled, strangers = people[:300], [own[0] for own in people[300:]]
    return [own[0] for own in enrolled], [own[1] for own in enrolled], strangers


def masks_table(groups: Sequence[Sequence[Sample]], matchers: Iterable[str]) -> list[Signatures]:
    """Print the rates with nobody, the probe and both masked. Give the bare signatures."""
    labels = people_of(groups[0])
    bare, masked = ([signatures(group, how) for group in groups] for how in (BARE, MASKED))
    print(f"{len(groups[2])} strangers\n")
    print("| masked | matcher | enrolled named rightly | named wrongly | strangers named |")
    print("|---|---|--:|--:|--:|")
    cases = {"nobody": (bare, bare), "the probe": (bare, masked), "both": (masked, masked)}
    for case, ((entries, _, _), (_, probes, strangers)) in cases.items():
        for name in matchers:
            matcher = extractor.recipe.matcher(name)
            given = named(entries, labels, probes, matcher)
            shares = given == labels, (given != labels) & (given != "")
            shares += (named(entries, labels, strangers, matcher) != "",)
            print(f"| {case} | `{name}` |", " | ".join(f"{s.mean():.2%}" for s in shares), "|")
    return bare


def lfw_table(lfw: Path, data: Path) -> None:
    groups = lfw_people(lfw, data)
    bare, labels = masks_table(groups, extractor.recipe.matchers()), people_of(groups[0])
    print("\n| enrolled | strangers named |\n|--:|--:|")
    for size in (1, 10, 100):
        starts = range(0, ENROLLED, size)
        parts = (named(bare[0][at : at + size], labels[at : at + size], bare[2]) for at in starts)
        print(f"| {size} | {np.mean([part != '' for part in parts]):.2%} |")


def small_set(name: str, gallery: Sequence[Sample], probes: Sequence[Sample]) -> None:
    """Each probe is tried twice: as itself, and as a stranger with its own person taken out."""
    entries, labels = signatures(gallery), people_of(gallery)
    faces, truth = signatures(probes), people_of(probes)
    strangers = [
        named(entries[labels != person], labels[labels != person], faces[truth == person]) != ""
        for person in np.unique(truth)
    ]
    right, wrong = np.mean(named(entries, labels, faces) == truth), np.concatenate(strangers)
    print(f"| {name} | {len(gallery)} | {len(probes)} | {right:.1%} | {wrong.mean():.1%} |")


def mfr2(data: Path) -> tuple[list[Sample], list[Sample]]:
    """Give the bare photos and the masked ones."""
    lines = (data / "mfr2/mfr2_labels.txt").read_text().splitlines()
    rows = [[word.strip() for word in line.split(",")] for line in lines]
    bare = {f"{who}/{who}_{int(n):04}.png" for who, n, mask in rows if mask == "no-mask"}
    photos = list_people(data / "mfr2")
    return [p for p in photos if p.name in bare], [p for p in photos if p.name not in bare]


def firsts(samples: Sequence[Sample]) -> list[Sample]:
    return [next(own) for _, own in itertools.groupby(samples, lambda sample: sample.person)]


def other_sets(data: Path) -> None:
    print("\n| set | enrolled | probes | named rightly | named when a stranger |")
    print("|---|--:|--:|--:|--:|")
    bare, masked = mfr2(data)
    known = {photo.person for photo in bare}
    small_set("MFR2, masked probes", firsts(bare), [p for p in masked if p.person in known])
    for name, photos in (
        ("MFR2, both masked", masked),
        ("ORL", list_people(data / "orl")),
        ("Grimace", list_people(data / "grimace")[::4]),
    ):
        small_set(name, firsts(photos), [p for p in photos if p not in firsts(photos)])
    poses = list_people(data / "pointing04")[::3]
    frontal = [p for p in list_people(data / "pointing04") if p.name.endswith("+0+0.jpg")]
    small_set("Pointing'04, every third pose", frontal, [p for p in poses if p not in frontal])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lfw", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--celeba", type=Path, help="all of CelebA, for one more table")
    given = parser.parse_args()
    lfw_table(given.lfw, given.data)
    other_sets(given.data)
    if given.celeba:
        print()
        masks_table(celeba_people(given.celeba), ["combined"])

"""Count who gets a name by default: ./run bench strangers ALL_OF_LFW UTKFACE ../shared/data

Prints the tables of docs/calibration.md. Nobody measured here took part in a fit.
"""

import argparse
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from _tables import print_table
from numpy.typing import NDArray

from facesig import Extractor, Gallery, Signatures
from facesig.cli.output import track
from facesig.datasets import Sample, Strangers, list_people, read_utkface
from facesig.datasets.groups import NO_GROUP
from facesig.decision import Rule
from facesig.evaluation import Condition, evaluate
from facesig.evaluation.metrics.breakdown import Part
from facesig.recipes import Photo
from facesig.training.cohort.photos import calibrates
from facesig.workflows.cache import SignatureCache
from facesig.workflows.photos.extraction import extract_cached

Pixels = NDArray[np.uint8]
Row = list[Any]

ENROLLED = 500
MEASURED_DIGITS = "4567"  # that the SHA-256 of a UTKFace file begins with
FEWER = 1500  # strangers, where each photo is changed first
extractor = Extractor()


class Change(NamedTuple):
    name: str
    apply: Callable[[Pixels, str], Pixels]


def _poor(photo: Pixels, name: str) -> Pixels:
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    scale, quality = rng.uniform(0.2, 0.36), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 46))]
    small = cv2.resize(photo[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    small = cv2.imdecode(cv2.imencode(".jpg", small, quality)[1], cv2.IMREAD_COLOR)
    return cv2.resize(small, photo.shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., ::-1].copy()


def _mirrored(photo: Pixels, name: str) -> Pixels:
    small = cv2.resize(photo[:, ::-1], None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA)
    return FRAMED.apply(cv2.GaussianBlur(small, (0, 0), 1), name)


MARGIN = Condition(margin=0.25)
FRAMED = Change(
    MARGIN.variant(probe=True), MARGIN.apply
)  # as `evaluate` keys it, to share the cache
MASKED = Change("strangers: lower", Condition(occlude="lower").apply)
POOR, MIRRORED = Change("strangers: poor", _poor), Change("strangers: mirrored", _mirrored)


def extract(samples: Sequence[Sample], change: Change | None = None) -> list[Photo]:
    names = {sample.source: sample.name for sample in samples}
    photos = extract_cached(
        extractor,
        names,
        cache=SignatureCache(),
        limit=1,
        transform=change and (lambda path, rgb: change.apply(rgb, names[path])),
        variant=change.name if change else "",
        progress=track,
    )
    return list(photos)


def signatures(samples: Sequence[Sample], change: Change | None = None) -> Signatures:
    """A photo with no face gets a signature that shows nothing, so it still counts."""
    photos = extract(samples, change)
    some = next(photo.faces[0].signature for photo in photos if photo.faces)
    blank = Signatures(
        some.features,
        visible=np.zeros_like(some.visible),
        attributes=some.attributes,
        recipe=some.recipe,
    )
    return Signatures.concat(photo.faces[0].signature if photo.faces else blank for photo in photos)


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


def people_of(samples: Sequence[Sample]) -> NDArray[np.str_]:
    return np.array([sample.person for sample in samples])


def enrolled(entries: Signatures, labels: Any = None) -> Gallery:
    gallery = Gallery()
    gallery.add(entries, labels=range(len(entries)) if labels is None else labels)
    return gallery


def named(gallery: Gallery, probes: Signatures, strangers: float = 1) -> NDArray[Any]:
    return np.array([made.label for made in gallery.decide(probes, strangers=strangers)], object)


def any_name(gallery: Gallery, probes: Signatures, strangers: float = 1) -> NDArray[np.bool_]:
    return np.array([label is not None for label in named(gallery, probes, strangers)])


def pairs_passing(probes: Signatures, entries: Signatures) -> NDArray[np.bool_]:
    """Do as `verify` for every pair."""
    matcher = extractor.recipe.matcher()
    rule = Rule.of(extractor.recipe.calibration, matcher, probes)
    return rule.margins(matcher.scores(probes, entries), probes, entries) >= 0


def lfw_row(name: str, gallery: Gallery, probes: Signatures, others: Signatures, **how: Any) -> Row:
    given = named(gallery, probes, **how)
    right = given == np.arange(len(probes))
    wrong = ~right & np.not_equal(given, np.array(None))
    shares = right.mean(), wrong.mean(), any_name(gallery, others, **how).mean()
    return [name, f"{shares[0]:.1%}", f"{shares[1]:.1%}", f"{shares[2]:.2%}"]


def lfw_rows(groups: Sequence[Sequence[Sample]], utk: Signatures) -> Iterator[Row]:
    bare = [signatures(group) for group in groups]
    masked, poor = ([signatures(group[:FEWER], how) for group in groups] for how in (MASKED, POOR))
    gallery, fifths = enrolled(bare[0]), 2 * ENROLLED // 5
    yield lfw_row("as they are", gallery, *bare[1:])
    yield lfw_row("the same, with `strangers=10`", gallery, *bare[1:], strangers=10)
    mixed = enrolled(Signatures.concat([bare[0], utk[:4000]]))
    yield lfw_row("4,000 UTKFace people enrolled too", mixed, *bare[1:])
    yield lfw_row("masked probes", gallery, *masked[1:])
    yield lfw_row("both masked", enrolled(masked[0]), *masked[1:])
    yield lfw_row("poor probes", gallery, *poor[1:])
    mixed = enrolled(Signatures.concat([poor[0][:fifths], bare[0][fifths:]]))
    yield lfw_row("poor probes, and two fifths of the gallery", mixed, *poor[1:])


def aged(utk: Strangers, *spans: str) -> NDArray[np.bool_]:
    return np.isin(utk.groups["age"], spans)


def utk_rows(utk: Strangers) -> Iterator[Row]:
    """These are the figures of `facesig evaluate utkface UTKFACE --digits 4567`."""
    result = evaluate(utk, recipe=extractor, cache=SignatureCache(), progress=track)
    parts = {"all": Part(len(utk.samples), result.metrics)}
    for own in result.groups.values():
        parts |= {name: part for name, part in own.items() if name != NO_GROUP}
    for name, (count, rates) in parts.items():
        named = (f"{rates[key].value:.1%}" for key in ("strangers_named", "strangers_named_10"))
        passed = f"{rates['verify_fmr'].value:.3%}" if "verify_fmr" in rates else ""
        yield [name, f"{count:,}", *named, passed]


def pair_rows(utk: Strangers, faces: Signatures, lfw: Sequence[Sample]) -> Iterator[Row]:
    poor = signatures(lfw[:FEWER], POOR)
    poor = poor[poor.visible.any(axis=1)]
    passed = pairs_passing(poor, poor)[np.triu_indices(len(poor), 1)]
    yield ["two strangers in poor footage", f"{passed.mean():.3%}"]
    rows = np.flatnonzero(aged(utk, "0 to 2"))
    mirrored = signatures([utk.samples[row] for row in rows], MIRRORED)
    again = pairs_passing(mirrored, faces[rows]).diagonal()
    yield ["an infant, and that photo mirrored, smaller and softer", f"{again.mean():.1%}"]


def own_embeddings(
    groups: Sequence[Sequence[Sample]], utk: Strangers, faces: Signatures
) -> Iterator[Row]:
    """The whole-face patch alone stands for another system's embedding."""

    def plain(some: Signatures) -> Signatures:
        return Signatures(some.features[:, 0], visible=some.visible.any(axis=1, keepdims=True))

    entries, probes, strangers = (plain(signatures(group)) for group in groups)
    gallery = enrolled(Signatures.concat([entries, plain(faces[:ENROLLED])]))
    gallery.calibrate()
    given = any_name(gallery, plain(faces[ENROLLED:]))
    children = given[aged(utk, "0 to 2", "3 to 6")[ENROLLED:]]
    _, right, _, others = lfw_row("", gallery, probes, strangers)
    yield [right, others, f"{children.mean():.1%}", f"{given.mean():.1%}"]


def small_set(name: str, gallery: Sequence[Sample], probes: Sequence[Sample]) -> Row:
    """Each probe is tried twice: as itself, and as a stranger with its own person taken out."""
    entries, labels = signatures(gallery), people_of(gallery)
    faces, truth = signatures(probes), people_of(probes)
    strangers = [
        any_name(enrolled(entries[labels != person]), faces[truth == person])
        for person in np.unique(truth)
    ]
    right = np.mean(named(enrolled(entries, labels), faces) == truth)
    return [name, len(gallery), len(probes), f"{right:.1%}", f"{np.hstack(strangers).mean():.1%}"]


def mfr2(data: Path) -> tuple[list[Sample], list[Sample]]:
    """Give the bare photos and the masked ones."""
    lines = (data / "mfr2/mfr2_labels.txt").read_text().splitlines()
    rows = [[word.strip() for word in line.split(",")] for line in lines]
    bare = {f"{who}/{who}_{int(n):04}.png" for who, n, mask in rows if mask == "no-mask"}
    photos = list_people(data / "mfr2")
    return [p for p in photos if p.name in bare], [p for p in photos if p.name not in bare]


def firsts(samples: Sequence[Sample]) -> list[Sample]:
    return [next(own) for _, own in itertools.groupby(samples, lambda sample: sample.person)]


def other_sets(data: Path) -> Iterator[Row]:
    bare, masked = mfr2(data)
    known = {photo.person for photo in bare}
    yield small_set("MFR2, masked probes", firsts(bare), [p for p in masked if p.person in known])
    for name, photos in (
        ("MFR2, both masked", masked),
        ("ORL", list_people(data / "orl")),
        ("Grimace", list_people(data / "grimace")[::4]),
    ):
        yield small_set(name, firsts(photos), [p for p in photos if p not in firsts(photos)])
    poses = list_people(data / "pointing04")[::3]
    frontal = [p for p in list_people(data / "pointing04") if p.name.endswith("+0+0.jpg")]
    yield small_set(
        "Pointing'04, every third pose", frontal, [p for p in poses if p not in frontal]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("lfw", "utkface", "data"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    groups = lfw_people(given.lfw, given.data)
    utk = read_utkface(given.utkface, digits=MEASURED_DIGITS)
    faces = signatures(utk.samples, FRAMED)
    head = ["photos", "named rightly", "named wrongly", "strangers named"]
    print_table("LFW", head, lfw_rows(groups, faces))
    head = ["group", "people", "strangers named", "with `strangers=10`", "pairs passing `verify`"]
    print_table("UTKFace", head, utk_rows(utk))
    print_table("Pairs", ["pair", "passes `verify`"], pair_rows(utk, faces, groups[2]))
    head = ["LFW named rightly", "LFW strangers", "children under 7", "all of UTKFace"]
    print_table("After `calibrate`", head, own_embeddings(groups, utk, faces), text=0)
    head = ["set", "enrolled", "probes", "named rightly", "named when a stranger"]
    print_table("Masks and cameras", head, other_sets(given.data))


if __name__ == "__main__":
    main()

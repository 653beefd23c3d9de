"""The pair lists of LFW, MFR2 and CFP."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from facesig._files import StrPath
from facesig.datasets._lists import Place, normal, words
from facesig.datasets._paths import existing, find, set_name
from facesig.datasets.records import Pairs, Sample, as_rows
from facesig.errors import FormatError

_LFW_FOLDERS = ("lfw", "lfw_funneled", "lfw-deepfunneled", "images")
_MASKED = ("nobody masked", "one masked", "both masked")

Pair = tuple[Sample, Sample, bool]  # reference, probe, same


def read_lfw(root: StrPath, *, pairs: StrPath | None = None) -> Pairs:
    """Read LFW's `pairs.txt`. Its first line gives the folds, and each fold's pairs of one kind."""
    root, listing = _root_and_list(root, pairs, "pairs.txt", "../pairs.txt")
    rows = list(words(listing))
    if not rows:
        raise FormatError(f"{listing} lists no pairs")
    start, header = rows[0]
    if len(header) > 2:
        raise start.error("expected the number of folds and of pairs, such as '10 300'")
    folds, each = [1, *(start.integer(word, "a count") for word in header)][-2:]
    found = _named_pairs(rows[1:], _image_folder(root, _LFW_FOLDERS), ".jpg")
    if len(found) != 2 * folds * each:
        raise start.error(f"this promises {2 * folds * each} pairs, but {len(found)} follow")
    fold = as_rows(np.arange(len(found)) // (2 * each)) if folds > 1 and found else None
    return _pairs("lfw", root, found, fold=fold, settings={"pairs": str(listing)})


def read_mfr2(root: StrPath, *, pairs: StrPath | None = None) -> Pairs:
    """Read MFR2's `pairs.txt`, and from `mfr2_labels.txt` how many of each pair wear a mask."""
    root, listing = _root_and_list(root, pairs, "pairs.txt", "mfr2/pairs.txt")
    images = _image_folder(root, ("mfr2",))
    found = _named_pairs(words(listing), images, ".png")
    conditions = None
    if (labels := listing.parent / "mfr2_labels.txt").exists():
        masked = {}
        for place, row in words(labels):
            if len(row) < 3:
                raise place.error("expected a name, an image number and a kind of mask")
            masked[_numbered(place, row[0], row[1], images, ".png")] = row[2].lower() != "no-mask"
        try:
            conditions = tuple(_MASKED[masked[a] + masked[b]] for a, b, _ in found)
        except KeyError as error:
            raise FormatError(f"{labels} has no label for {error.args[0]}") from None
    return _pairs("mfr2", root, found, conditions=conditions, settings={"pairs": str(listing)})


def read_cfp(root: StrPath, kind: Literal["FP", "FF"] = "FP") -> Pairs:
    """Read CFP's frontal-profile or frontal-frontal folds. A profile is always the probe."""
    if kind not in ("FP", "FF"):
        raise ValueError(f"kind must be 'FP' or 'FF', not {kind!r}")
    root = existing(root)
    protocol = find(root, "Protocol", "cfp-dataset/Protocol")
    frontal = _cfp_images(find(protocol, "Pair_list_F.txt"))
    other = frontal if kind == "FF" else _cfp_images(find(protocol, "Pair_list_P.txt"))
    splits = sorted(p for p in find(protocol, f"Split/{kind}").glob("[0-9]*") if p.is_dir())
    found, fold = [], []
    for number, split in enumerate(splits):
        for file in ("same.txt", "diff.txt"):
            for place, row in words(split / file):
                if len(row) != 2:
                    raise place.error("expected two image numbers")
                found.append((frontal(place, row[0]), other(place, row[1]), file == "same.txt"))
                fold.append(number)
    return _pairs(
        f"cfp-{kind.lower()}", root, found, fold=as_rows(fold) if len(splits) > 1 else None
    )


def all_pairs(samples: Sequence[Sample], *, name: str) -> Pairs:
    """Pair every sample with every other."""
    people = np.unique([sample.person for sample in samples], return_inverse=True)[1]
    reference, probe = map(as_rows, np.triu_indices(len(samples), 1))
    return Pairs(
        protocol="all-pairs",
        name=name,
        samples=tuple(samples),
        probe=probe,
        reference=reference,
        same=people[probe] == people[reference],
    )


def _root_and_list(root: StrPath, given: StrPath | None, *usual: str) -> tuple[Path, Path]:
    root = existing(root)
    if root.is_file():
        return root.parent, root
    return root, existing(given) if given else find(root, *usual)


def _image_folder(root: Path, usual: Sequence[str]) -> Path:
    for name in usual:
        if (root / name).is_dir():
            return _image_folder(root / name, usual)
    return root


def _named_pairs(rows: Iterable[tuple[Place, list[str]]], images: Path, suffix: str) -> list[Pair]:
    found = []
    for place, row in rows:
        if len(row) not in (3, 4):
            raise place.error("expected 'name number number' or 'name number name number'")
        first = _numbered(place, row[0], row[1], images, suffix)
        second = _numbered(place, row[0 if len(row) == 3 else 2], row[-1], images, suffix)
        found.append((first, second, first.person == second.person))
    return found


def _numbered(place: Place, person: str, number: str, images: Path, suffix: str) -> Sample:
    person = normal(person)
    name = f"{person}/{person}_{place.integer(number, 'an image number'):04d}{suffix}"
    return Sample(name, person, images / name, origin=str(place))


def _cfp_images(listing: Path) -> Callable[[Place, str], Sample]:
    samples = {}
    for place, row in words(listing):
        parts = normal(row[-1]).split("/")[-3:]
        if len(row) != 2 or len(parts) != 3:
            raise place.error("expected a number and a path that ends in person/view/image")
        path = listing.parent / normal(row[1])
        sample = Sample("/".join(parts), parts[0], path, origin=str(place))
        samples[place.integer(row[0], "an image number")] = sample

    def look_up(place: Place, word: str) -> Sample:
        if (number := place.integer(word, "an image number")) not in samples:
            raise place.error(f"{listing.name} has no image {number}")
        return samples[number]

    return look_up


def _pairs(protocol: str, root: Path, found: Sequence[Pair], **fields: Any) -> Pairs:
    if not found:
        raise FormatError(f"{root} lists no pairs")
    rows: dict[Sample, int] = {}
    sides = as_rows([[rows.setdefault(side, len(rows)) for side in pair[:2]] for pair in found])
    return Pairs(
        protocol=protocol,
        name=set_name(root),
        samples=tuple(rows),
        reference=sides[:, 0],
        probe=sides[:, 1],
        same=np.array([same for _, _, same in found]),
        **fields,
    )

"""Labelled photos, from a folder of `Name/*.jpg` or a CSV list, split into gallery and probes."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from facesig._files import StrPath
from facesig.datasets._lists import Place, normal, person_name, table
from facesig.datasets._paths import existing, set_name
from facesig.datasets.folders import named_photos
from facesig.datasets.records import Sample, Search, as_rows
from facesig.errors import FormatError

COLUMNS = {
    "path": ("file", "filename", "file_name", "image", "image_path", "photo"),
    "person": ("name", "label", "subject", "subject_id", "identity", "person_id"),
}


def read_folder(
    root: StrPath,
    *,
    train_share: float = 0.5,
    enrol: int | None = None,
    strangers: float = 0.0,
    by_time: bool = False,
    seed: int = 0,
) -> Search:
    """Read labelled photos, as `list_people` does, and split them as `split_people` does."""
    return split_people(
        list_people(root),
        name=set_name(Path(root)),
        train_share=train_share,
        enrol=enrol,
        strangers=strangers,
        by_time=by_time,
        seed=seed,
    )


def list_people(root: StrPath) -> list[Sample]:
    """List a folder of `Name/*.jpg` and `Name.jpg`, or a CSV file of `path` and `person`."""
    root = existing(root)
    if root.is_file():
        samples = [sample for sample, _, _ in listed_samples(root, root.parent)]
    else:
        named = named_photos([root])
        names = [normal(photo.path.relative_to(root).as_posix()) for photo in named]
        samples = [Sample(name, *photo[:2]) for name, photo in zip(names, named, strict=True)]
        if not any("/" in name for name in names):  # a plain folder of photos labels none
            samples = []
    if not samples:
        raise FormatError(f"{root} has no labelled photos: expected a folder for each person")
    return samples


def split_people(
    samples: Sequence[Sample],
    *,
    name: str,
    train_share: float = 0.5,
    enrol: int | None = None,
    strangers: float = 0.0,
    by_time: bool = False,
    seed: int = 0,
) -> Search:
    """Enrol some of each person's photos, and probe with the rest.

    Args:
        train_share: the share enrolled. A person with two or more photos is on both sides.
        enrol: how many photos to enrol, in place of a share.
        strangers: the share of people held out of the gallery. All their photos are probes.
        by_time: enrol each person's first photos, not random ones. Time is the order of the
            names, in which frame 2 comes before frame 10.
        seed: with the photos' names, fixes the split on every machine and NumPy version.
    """
    if not 0 < train_share < 1:
        raise ValueError(f"train_share must be between 0 and 1, not {train_share}")
    if not 0 <= strangers < 1:
        raise ValueError(f"strangers must be at least 0 and below 1, not {strangers}")
    if enrol is not None and enrol < 1:
        raise ValueError(f"enrol must be at least 1, not {enrol}")

    def shuffle_key(text: str) -> bytes:
        return hashlib.sha256(f"{seed}:{text}".encode(errors="replace")).digest()

    order: Callable[[str], Any] = _natural if by_time else shuffle_key
    photos = defaultdict(list)
    for row in sorted(range(len(samples)), key=lambda row: order(samples[row].name)):
        photos[samples[row].person].append(row)
    held_out = max(1, round(strangers * len(photos))) if strangers else 0
    gallery = []
    for person in sorted(photos, key=shuffle_key)[held_out:]:
        rows = photos[person]
        wanted = enrol or round(train_share * len(rows))
        gallery += rows[: max(1, min(wanted, len(rows) - 1))]
    share = {"enrol": enrol} if enrol else {"train_share": train_share}
    return Search(
        protocol="folder",
        name=name,
        samples=tuple(samples),
        gallery=as_rows(sorted(gallery)),
        probes=as_rows(sorted(set(range(len(samples))).difference(gallery))),
        settings={**share, "strangers": strangers, "by_time": by_time, "seed": seed},
    )


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.rpartition(".")[0].casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def listed_samples(
    listing: Path, images: Path, *required: str
) -> Iterator[tuple[Sample, dict[str, str], Place]]:
    """Yield each row of a CSV list, with the image that it names below `images`."""
    seen: dict[Path, Place] = {}
    for place, row in table(listing, COLUMNS, required=("path", "person", *required)):
        name = normal(row["path"]).removeprefix("./")
        path = images / row["path"].replace("\\", "/")
        if (first := seen.setdefault(path, place)) != place:
            raise place.error(f"{name} is listed on line {first.line} too")
        yield Sample(name, person_name(row["person"]), path, origin=str(place)), row, place

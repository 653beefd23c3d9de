"""CelebA's attribute labels, partition and identities."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

import numpy as np

from facesig._files import StrPath
from facesig.datasets._lists import words
from facesig.datasets._paths import existing, find, set_name
from facesig.datasets.records import Attributes, Sample
from facesig.errors import FormatError

Partition = Literal["train", "validation", "test"]

_PARTITIONS: dict[Partition, str] = {"train": "0", "validation": "1", "test": "2"}
_LABELS = {"1": True, "+1": True, "1.0": True, "-1": False, "-1.0": False, "0": False}
_FOLDERS = ("", "Anno/", "Eval/")


def read_celeba(root: StrPath, *, partition: Partition | None = None) -> Attributes:
    """Read one partition: by default the test images or, if there are none, the validation ones."""
    root = existing(root)
    if partition not in (None, *_PARTITIONS):
        raise ValueError(f"partition must be train, validation or test, not {partition!r}")
    parts = _by_image(find(root, *_places("list_eval_partition")), _PARTITIONS.values())
    partition = partition or ("test" if "2" in parts.values() else "validation")
    identities = [root / place for place in _places("identity_CelebA") if (root / place).exists()]
    people = _by_image(identities[0]) if identities else {}
    folders = [root / "img_align_celeba", root / "Img/img_align_celeba"]
    images = next((folder for folder in folders if folder.is_dir()), folders[0])
    if (images / images.name).is_dir():  # as Kaggle packs it
        images /= images.name

    names: list[str] = []
    samples, labels = [], []
    listing = find(root, *_places("list_attr_celeba"))
    for place, row in words(listing):
        if not names:  # the first line may give the count, and Kaggle's header names the image
            names = [name for name in row if name != "image_id"] if len(row) > 1 else []
        elif row[0] not in parts:
            continue
        elif len(row) != len(names) + 1 or not _LABELS.keys() >= set(row[1:]):
            raise place.error(f"expected an image's name and {len(names)} labels of 1 or -1")
        elif parts[row[0]] == _PARTITIONS[partition]:
            person = people.get(row[0], row[0])
            samples.append(Sample(row[0], person, images / row[0], origin=str(place)))
            labels.append([_LABELS[label] for label in row[1:]])
    wanted = {image for image, part in parts.items() if part == _PARTITIONS[partition]}
    if unlabelled := wanted - {sample.name for sample in samples}:
        raise FormatError(f"{listing} has no labels for {min(unlabelled)}")
    if not samples:
        raise FormatError(f"{root} has no image in the {partition} partition")
    return Attributes(
        protocol="celeba",
        name=set_name(root),
        samples=tuple(samples),
        names=tuple(names),
        labels=np.array(labels, np.bool_),
        settings={"partition": partition},
    )


def _places(stem: str) -> list[str]:
    return [f"{folder}{stem}{suffix}" for folder in _FOLDERS for suffix in (".txt", ".csv")]


def _by_image(listing: Path, allowed: Collection[str] = ()) -> dict[str, str]:
    values = {}
    for place, row in words(listing):
        if row[0] == "image_id":
            continue
        if len(row) != 2 or (allowed and row[1] not in allowed):
            raise place.error(f"expected an image's name and {' or '.join(allowed) or 'a person'}")
        values[row[0]] = row[1]
    return values

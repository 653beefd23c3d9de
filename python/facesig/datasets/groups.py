"""A CSV list that puts images or people into groups, such as by sex or by age."""

import logging
from collections.abc import Mapping, Sequence

from facesig._files import StrPath
from facesig.datasets._lists import person_name, table
from facesig.datasets._paths import PathIndex, existing
from facesig.datasets.people import COLUMNS
from facesig.datasets.records import Sample
from facesig.errors import FormatError

logger = logging.getLogger(__name__)

NO_GROUP = "(not listed)"

Groups = Mapping[str, Sequence[str]]
"""For each way of grouping, the group of each sample."""


def read_groups(path: StrPath, samples: Sequence[Sample]) -> Groups:
    """Read a `path` or a `person` column, and a column for each way of grouping."""
    path = existing(path)
    rows = list(table(path, COLUMNS, required=("path|person",)))
    ways = [name for name in rows[0][1] if name not in COLUMNS] if rows else []
    if not ways:
        raise FormatError(f"{path} needs rows with a path or a person, and a column of groups")
    if "path" in rows[0][1]:
        index = PathIndex(row["path"] for _, row in rows)
        found = [index.find(sample.name) for sample in samples]
    else:
        by_person: dict[str, list[int]] = {}
        for at, (_, row) in enumerate(rows):
            by_person.setdefault(_person(row["person"]), []).append(at)
        found = [by_person.get(_person(sample.person), []) for sample in samples]
    if not any(found):
        raise FormatError(f"{path} lists none of the images or people, such as {samples[0].name}")
    if unlisted := [s.name for s, matches in zip(samples, found, strict=True) if not matches]:
        logger.warning(
            "%s has no group for %d images, such as %s", path, len(unlisted), unlisted[0]
        )
    groups: dict[str, list[str]] = {way: [] for way in ways}
    for sample, matches in zip(samples, found, strict=True):
        for way in ways:
            names = {rows[at][1][way] for at in matches} - {""}
            if len(names) > 1:
                raise rows[matches[-1]][0].error(f"{sample.name} gets a second {way}")
            groups[way].append(names.pop() if names else NO_GROUP)
    return groups


def _person(name: str) -> str:
    """A spreadsheet turns the person 007 into 7."""
    return name.lstrip("0") if name.isdecimal() else person_name(name)

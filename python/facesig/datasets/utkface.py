"""UTKFace: tight crops of people of every age, named `age_sex_race_time`, with no identities."""

import hashlib
import logging
import re
from bisect import bisect

import numpy as np

from facesig._files import StrPath
from facesig.datasets._lists import normal
from facesig.datasets._paths import existing, set_name
from facesig.datasets.folders import find_photos
from facesig.datasets.groups import NO_GROUP
from facesig.datasets.records import Sample, Strangers, as_rows
from facesig.errors import FormatError

logger = logging.getLogger(__name__)

# The set is split by the first digit of each file's SHA-256, which is the same in any download.
FITTED_DIGITS = "0123"  # the shipped thresholds were fitted on these
UNSEEN_DIGITS = "456789abcdef"

_NAME = re.compile(r"(\d{1,3})_([01])_([0-4])_")
_AGES = {0: "0 to 2", 3: "3 to 6", 7: "7 to 12", 13: "13 to 69", 70: "70 and over"}
_ORIGINS = ("white", "Black", "Asian", "Indian", "other")
_SEXES = ("men", "women")
_ADULT = 18
_ENROLLED = 500
_GALLERIES = 10
_MARGIN = 0.25


def read_utkface(
    root: StrPath, *, enrol: int | None = None, digits: str = UNSEEN_DIGITS, seed: int = 0
) -> Strangers:
    """Take each photo as a person, and draw ten galleries. The set does repeat some people.

    Args:
        enrol: the people in each gallery; by default 500, or half of a smaller folder.
        digits: as for `list_utkface`. By default, the files that no shipped threshold has seen.
    """
    samples = list_utkface(root, digits)
    enrol = min(_ENROLLED, len(samples) // 2) if enrol is None else enrol
    if not 0 < enrol < len(samples):
        raise ValueError(
            f"{root} has {len(samples)} photos, too few to enrol {enrol or 1} and probe"
        )
    ages, adults = [], []
    for sample in samples:
        age, sex, race = map(int, sample.person.split("_")[:3])
        ages.append(list(_AGES.values())[bisect(list(_AGES), age) - 1])
        adults.append(f"{_ORIGINS[race]} {_SEXES[sex]}" if age >= _ADULT else NO_GROUP)
    rng = np.random.default_rng(seed)
    return Strangers(
        protocol="utkface",
        name=set_name(existing(root)),
        samples=tuple(samples),
        galleries=tuple(as_rows(rng.permutation(len(samples))[:enrol]) for _ in range(_GALLERIES)),
        groups={"age": ages, "adults' origin and sex": adults},
        margin=_MARGIN,
        settings={"enrol": enrol, "digits": digits, "seed": seed},
    )


def list_utkface(root: StrPath, digits: str) -> list[Sample]:
    """List the photos in and below `root` whose SHA-256 begins with one of `digits`, each once."""
    if not re.fullmatch("[0-9a-f]+", digits):
        raise ValueError(f"digits must be some of 0123456789abcdef, not {digits!r}")
    root = existing(root)
    photos = find_photos([root])
    labelled = [path for path in photos if _NAME.match(path.name)]
    if not labelled or not root.is_dir():
        raise FormatError(f"{root} is no folder of photos named age_sex_race_..., as UTKFace's are")
    files = {hashlib.sha256(path.read_bytes()).hexdigest(): path for path in reversed(labelled)}
    chosen = [path for digest, path in sorted(files.items()) if digest[0] in digits]
    left_out = {
        "without labels in the name": len(photos) - len(labelled),
        "that repeat another file": len(labelled) - len(files),
        f"whose SHA-256 begins with none of {digits}": len(files) - len(chosen),
    }
    if reasons := [f"{count:,} {why}" for why, count in left_out.items() if count]:
        logger.info("of %s photos, leaving out %s", f"{len(photos):,}", "; ".join(reasons))
    names = (normal(path.relative_to(root).as_posix()) for path in chosen)
    return [Sample(name, path.name, path) for name, path in zip(names, chosen, strict=True)]

"""Identification across pose: frontal photos are the gallery, and all the others are probes."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from facesig._files import StrPath
from facesig.datasets._lists import normal
from facesig.datasets._paths import existing, set_name
from facesig.datasets.folders import files_below
from facesig.datasets.people import listed_samples
from facesig.datasets.records import Sample, Search, as_rows
from facesig.errors import FormatError

logger = logging.getLogger(__name__)

_POINTING = re.compile(r"person(?:ne)?(\d\d)\d{3}([+-]\d+)([+-]\d+)", re.IGNORECASE)
_ZERO = re.compile(r"[+-]?0[.,]?0*([eE][+-]?0+)?")
_FRONTAL = ("frontal", "front", "tilt +0, pan +0")

Angles = tuple[float, float]  # tilt, pan
Posed = tuple[Sample, str | Angles]


def read_pose(root: StrPath, *, poses: StrPath | None = None, frontal: str | None = None) -> Search:
    """Read Pointing'04 by its file names, or any set from a CSV list.

    Args:
        root: the images' folder, or the list if it lies in that folder.
        poses: the list. Its columns are `path`, `person`, and either `pose` (a name, or degrees of
            pan) or `pan` and `tilt` (also called `yaw` and `pitch`).
        frontal: the `pose` to enrol, if that is not "frontal" or 0: "11" for UHDB31.
    """
    root = existing(root)
    folder = root.parent if root.is_file() else root
    listing = root if root.is_file() else existing(poses) if poses else None
    found = list(_listed(listing, folder, frontal) if listing else _pointing(folder))
    if not found and not listing and len(lists := list(folder.glob("*.csv"))) == 1:
        found = list(_listed(listing := lists[0], folder, frontal))
    if not found:
        raise FormatError(
            f"{root} has no photos named as in Pointing'04: give a CSV list of path, person, pose"
        )
    names = [_name(pose) for _, pose in found]
    enrolled = [name == frontal if frontal else name.lower() in _FRONTAL for name in names]
    if not any(enrolled):
        some = "; ".join(sorted(set(names))[:30])
        raise FormatError(f"no pose is {frontal or 'frontal'!r}. Name the frontal one of: {some}")
    samples = tuple(sample for sample, _ in found)
    gallery = [row for row, front in enumerate(enrolled) if front]
    probes = [row for row, front in enumerate(enrolled) if not front]
    if absent := {sample.person for sample in samples} - {samples[row].person for row in gallery}:
        logger.warning("no frontal photo, so probed as strangers: %s", ", ".join(sorted(absent)))
    return Search(
        protocol="pose",
        name=set_name(root),
        samples=samples,
        gallery=as_rows(gallery),
        probes=as_rows(probes),
        conditions=tuple(names[row] for row in probes),
        poses={_name(pose): pose for _, pose in found if isinstance(pose, tuple)},
        settings={"poses": listing and str(listing), "frontal": frontal},
    )


def _name(pose: str | Angles) -> str:
    # Adding zero turns -0 into +0.
    return pose if isinstance(pose, str) else f"tilt {pose[0] + 0:+g}, pan {pose[1] + 0:+g}"


def _pointing(folder: Path) -> Iterator[Posed]:
    seen = set()
    for path in files_below(folder):
        if (parts := _POINTING.fullmatch(path.stem)) and path.name not in seen:
            seen.add(path.name)  # a copy in a second folder must not count twice
            sample = Sample(normal(path.relative_to(folder).as_posix()), parts[1], path)
            yield sample, (float(parts[2]), float(parts[3]))


def _listed(listing: Path, folder: Path, frontal: str | None) -> Iterator[Posed]:
    rows = list(listed_samples(listing, folder, "pose|pan|yaw"))
    # Where the frontal pose is 0, all poses are angles, and any other is a typo.
    angles = frontal is None and not any(r.get("pose", "").lower() in _FRONTAL for _, r, _ in rows)
    angles = angles and any(_ZERO.fullmatch(row.get("pose", "")) for _, row, _ in rows)
    for sample, row, place in rows:
        if "pose" not in row:
            tilt, pan = row.get("tilt", row.get("pitch", "0")), row.get("pan", row.get("yaw", ""))
            yield sample, (place.finite(tilt, "the tilt"), place.finite(pan, "the pan"))
        elif frontal is None and (both := re.fullmatch(r"([+-]\d+)([+-]\d+)", row["pose"])):
            yield sample, (float(both[1]), float(both[2]))
        elif angles:
            yield sample, (0.0, place.finite(row["pose"], "the pose, in degrees of pan,"))
        else:
            yield sample, row["pose"]

"""Reads landmark files: iBUG's `.pts`, IMM's `.asf`, dlib's XML, and `x,y` lines such as CFP's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from facesig._arrays import Floats
from facesig._files import StrPath
from facesig.datasets._lists import Place, lines, normal, open_text
from facesig.datasets._paths import existing
from facesig.datasets.folders import files_below
from facesig.errors import FormatError
from facesig.media.formats import SUFFIXES

FEWEST_POINTS = 4


class Annotation(NamedTuple):
    """One face's `(m, 2)` points: in pixels, or if `relative`, in shares of the photo's sides."""

    photo: Path
    points: Floats
    source: Path
    relative: bool = False

    def in_pixels(self, width: int, height: int) -> Floats:
        return self.points * np.array([width, height], np.float32) if self.relative else self.points


def read_landmarks(root: StrPath) -> list[Annotation]:
    """Read one landmark file, or all below a folder. Gives `[]` if it has none.

    A `.pts`, `.asf` or `.txt` file lies beside its photo and has its name, or lies in `Fiducials`
    as the photo does in `Images`. CFP's profiles are left out: one model holds one view.
    """
    root = existing(root)
    beside = cache(_photos_in)
    faces: list[Annotation] = []
    for path in files_below(root, {".xml", *_READERS}) if root.is_dir() else [root]:
        kind = path.suffix.lower()
        if kind == ".xml":
            faces += _read_xml(path)
        elif kind in _READERS:
            folder = _photo_folder(path)
            if folder.name == "profile" and folder != path.parent and path != root:
                continue
            if photos := beside(folder).get(normal(path.stem)):
                if len(photos) > 1:
                    raise FormatError(f"{path} may label {photos[0].name} or {photos[1].name}")
                faces.append(Annotation(photos[0], _READERS[kind](path), path, kind == ".asf"))
            elif kind != ".txt" or folder != path.parent or path == root:  # else just some text
                raise FormatError(f"{path} has no photo: expected one of its name in {folder}")
    _check_counts(faces)
    return list({(face.photo, face.points.tobytes()): face for face in faces}.values())


def _photo_folder(path: Path) -> Path:
    parts = path.resolve().parent.parts
    if "Fiducials" not in parts[-3:]:
        return path.parent
    return Path(*parts[:-3], *("Images" if part == "Fiducials" else part for part in parts[-3:]))


def _photos_in(folder: Path) -> dict[str, list[Path]]:
    photos = defaultdict(list)
    for path in sorted(folder.glob("*")):
        if path.suffix.lower() in SUFFIXES:
            for name in (path.stem, path.name):  # a.pts, or a.jpg.pts
                photos[normal(name)].append(path)
    return photos


def _check_counts(faces: list[Annotation]) -> None:
    for usual, _ in Counter(len(face.points) for face in faces).most_common(1):
        for face in faces:
            if len(face.points) != usual:
                raise FormatError(
                    f"{face.source} gives a face of {face.photo.name} {len(face.points)} points, "
                    f"but most have {usual}: one model needs the same points on every face"
                )
        if usual < FEWEST_POINTS:
            raise FormatError(f"{faces[0].source} has {usual} points, under {FEWEST_POINTS}")


def _values(line: str) -> list[str]:
    """Split a line into values. With another separator, commas inside them are decimal marks."""
    values = [value.strip(",") for value in re.findall(r'[^\s;|"]+', line) if value.strip(",")]
    return values if len(values) > 1 else re.findall(r'[^\s,;|"]+', line)


def _point(place: Place, values: list[str]) -> tuple[float, float]:
    if len(values) != 2:
        raise place.error(f"expected x and y, but there are {len(values)} values")
    x, y = place.number(values[0], "x"), place.number(values[1], "y")
    if not (abs(x) < 1e6 and abs(y) < 1e6):
        raise place.error(f"({x}, {y}) is no place in a photo")
    return x, y


def _counted(path: Path, points: list[tuple[float, float]], count: int | None) -> Floats:
    if count not in (None, len(points)):
        raise FormatError(f"{path} says that it has {count} points, but has {len(points)}")
    return np.array(points, np.float32).reshape(-1, 2)


def _read_plain(path: Path) -> Floats:
    rows = [(place, _values(line.lower())) for place, line in lines(path)]
    return _counted(path, [_point(*row) for row in rows if row[1] != ["x", "y"]], None)


def _read_pts(path: Path) -> Floats:
    points, count = [], None
    for place, line in lines(path):
        key, _, value = line.lower().partition(":")
        if key.strip() == "n_points":
            count = place.integer(value.strip(), "n_points")
        elif key.strip() not in ("version", "image_size_x", "image_size_y", "{", "}"):
            points.append(_point(place, _values(line)))
    return _counted(path, points, count) - np.float32(1)  # iBUG counts pixels from 1


def _read_asf(path: Path) -> Floats:
    rows = [(place, _values(line)) for place, line in lines(path)]
    if not rows:
        raise FormatError(f"{path} is empty")
    count = rows[0][0].integer(" ".join(rows[0][1]), "the number of points")
    points = [_point(place, values[2:4]) for place, values in rows[1:] if len(values) >= 7]
    found = _counted(path, points, count)
    if np.abs(found).max(initial=0) > 2:
        raise FormatError(f"{path} must give points as shares of the photo's width and height")
    return found


def _read_xml(path: Path) -> Iterator[Annotation]:
    # imglab declares ISO-8859-1 whatever it writes, so the declaration is ignored.
    with open_text(path) as file:
        try:
            root = ElementTree.fromstring(file.read().strip())
        except ElementTree.ParseError as error:
            raise FormatError(f"{path} is not well-formed XML: {error}") from None
    for image in root.iterfind("images/image"):
        name = image.get("file", "")
        photo = path.parent / name.replace("\\", "/")
        for box in image.iterfind("box[part]"):
            if box.get("ignore") == "1":
                continue
            if not photo.is_file():
                raise FormatError(f"{path} labels {name!r}, but there is no {photo}")
            # Padded, "2" comes before "10".
            parts = sorted(box.iterfind("part"), key=lambda part: part.get("name", "").zfill(9))
            try:
                points = np.array([[p.get("x", ""), p.get("y", "")] for p in parts], np.float32)
                yield Annotation(photo, np.asarray_chkfinite(points), path)
            except ValueError:
                raise FormatError(f"{path}: each part in {name!r} needs numbers x and y") from None


_READERS = {".pts": _read_pts, ".asf": _read_asf, ".txt": _read_plain}

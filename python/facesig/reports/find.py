"""The page of `find`: a timeline for each video, and thumbnails of each appearance."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

from facesig._files import StrPath
from facesig._text import printable
from facesig.errors import PhotoError
from facesig.gallery.records import Label
from facesig.media.decode import decode
from facesig.reports.evidence import FaceCropper
from facesig.reports.page import face_uri, image_uri, write_page
from facesig.workflows.cache import SignatureCache
from facesig.workflows.find import Appearance, Finder, Searched
from facesig.workflows.find.results import clock

MOST_PICTURED = 300  # appearances, at up to 35 kB each; the rest are listed without thumbnails
_MOST_PORTRAITS = 24
_MOST_EMPTY = 200  # files in which nobody was found, that the page lists
_STEPS = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)  # seconds between ticks
_MOST_TICKS = 9


@dataclass(frozen=True)
class Pictured:
    """An appearance's row of output, and its thumbnails with their times."""

    row: dict[str, Any]
    thumbnails: tuple[tuple[float | None, str], ...]


@dataclass(frozen=True)
class Timeline:
    """A video in which somebody was found."""

    file: Searched
    appearances: list[Pictured]

    @property
    def seconds(self) -> float:
        return max(self.file.seconds or 0, 0.1)

    @property
    def ticks(self) -> list[float]:
        least = self.seconds / _MOST_TICKS
        step = next((step for step in _STEPS if step >= least), -(-least // 3600) * 3600)
        return list(takewhile(lambda time: time < 0.97 * self.seconds, count(0, step)))

    @property
    def lanes(self) -> dict[Label | None, list[tuple[int, Pictured]]]:
        """Each person's appearances, with their numbers."""
        lanes: dict[Label | None, list[tuple[int, Pictured]]] = {}
        for number, one in enumerate(self.appearances, 1):
            lanes.setdefault(one.row["label"], []).append((number, one))
        return lanes


class FindReport:
    """Collects results as they pass, then writes their page."""

    def __init__(self, finder: Finder, *, cache: SignatureCache | None = None) -> None:
        self._finder, self._cache = finder, cache
        self._people: Counter[Label | None] = Counter()
        self._counts: Counter[str] = Counter()
        self._seconds, self._seconds_found = 0.0, 0.0
        self._timelines: list[Timeline] = []
        self._photos: list[Pictured] = []
        self._unreadable: list[Searched] = []
        self._without: list[Searched] = []

    def collect(self, results: Iterable[Appearance | Searched]) -> Iterator[Appearance | Searched]:
        appearances: list[Pictured] = []
        for result in results:
            if isinstance(result, Appearance):
                self._people[result.label] += 1
                self._seconds_found += (result.end or 0) - (result.start or 0)
                thumbnails = _thumbnails(result) if self._people.total() <= MOST_PICTURED else ()
                appearances.append(Pictured(result.to_row(), thumbnails))
            else:
                self._add_file(result, appearances)
                appearances = []
            yield result

    def write(self, path: StrPath) -> None:
        portraits = {
            label: self._portrait(label) for label, _ in self._people.most_common(_MOST_PORTRAITS)
        }
        write_page(
            path,
            "find.html",
            title="Where they appear",
            people=self._people,
            portraits=portraits,
            counts=self._counts,
            seconds=self._seconds,
            seconds_found=self._seconds_found,
            timelines=self._timelines,
            photos=self._photos,
            unreadable=self._unreadable,
            without=self._without,
            most_pictured=MOST_PICTURED,
            recipe=self._finder.extractor.recipe.name,
            matcher=self._finder.matcher.key,
            clock=clock,
            name=lambda value: "the person" if value is None else printable(str(value)),
        )

    def _add_file(self, file: Searched, appearances: list[Pictured]) -> None:
        self._counts["files"] += 1
        self._seconds += file.seconds or 0
        if file.error:
            self._unreadable.append(file)
        if appearances and file.seconds is None:
            self._photos += appearances
        elif appearances:
            self._timelines.append(
                Timeline(file, sorted(appearances, key=lambda one: one.row["start"]))
            )
        elif not file.error:
            self._counts["without"] += 1
            if len(self._without) < _MOST_EMPTY:
                self._without.append(file)

    def _portrait(self, label: Label | None) -> str | None:
        """Give a person's portrait, if their first enrolled photo still exists and shows them."""
        if label is None:
            return None
        gallery, cropper = self._finder.gallery, FaceCropper(self._finder.extractor)
        first = {
            id_: gallery.get([id_]) for id_ in gallery.entries(labels=[label]).ids[:1].tolist()
        }
        return next(iter(cropper.enrolled(gallery, first, self._cache).values()), None)


def _thumbnails(found: Appearance) -> tuple[tuple[float | None, str], ...]:
    if found.stills:
        return tuple((round(still.time, 3), image_uri(still.picture)) for still in found.stills)
    try:
        return ((None, face_uri(decode(found.path), found.box)),) if found.path.is_file() else ()
    except PhotoError:  # it has changed since it was searched
        return ()

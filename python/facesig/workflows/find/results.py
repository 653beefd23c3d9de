"""What a search of videos and photos gives."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from facesig._arrays import Image
from facesig.faces.boxes import Box
from facesig.gallery import Decision
from facesig.gallery.records import Label
from facesig.signatures import Signatures

COLUMNS = ("path", "status", "start", "end", "score", "label", "threshold", "at", "box", "reason")


class Still(NamedTuple):
    """A small RGB picture of a face, and the second at which it was seen."""

    time: float
    picture: Image


@dataclass(frozen=True)
class Appearance:
    """A stretch of a video in which a person is on screen, or their face in a photo.

    Attributes:
        start: seconds from the video's start; None for a photo, as are `end` and `at`.
        end: None also for an arrival, which is given while the person is still there.
        score: of the pooled track against the gallery's entry.
        threshold: the score that it needed.
        label: the entry's; the file's name if one photo was searched for.
        at: when the face was clearest.
        box: `(x1, y1, x2, y2)` at that time, in the upright picture.
        signature: the pooled one, or the photo's face's.
        stills: a few, spread over the stretch; none for a photo.
        match: False for a stranger, whose `score` is against the nearest entry.
    """

    path: Path
    start: float | None
    end: float | None
    score: float
    threshold: float
    label: Label | None
    at: float | None
    box: Box
    signature: Signatures = field(repr=False, compare=False)
    stills: tuple[Still, ...] = field(default=(), repr=False, compare=False)
    match: bool = True

    def to_row(self) -> dict[str, Any]:
        start, end, at = (t if t is None else round(t, 3) for t in (self.start, self.end, self.at))
        score, threshold = round(self.score, 6), round(self.threshold, 6)
        box = [round(edge) for edge in self.box]
        status = "match" if self.match else "unknown"
        values = str(self.path), status, start, end, score, self.label, threshold, at, box, None
        return dict(zip(COLUMNS, values, strict=True))


class Miss(NamedTuple):
    """The score of a face that matched nobody, and the score that it needed."""

    score: float
    threshold: float

    @property
    def margin(self) -> float:
        return self.score - self.threshold


def ties(decisions: Iterable[Decision]) -> set[str]:
    """Give the reasons of those that fit two people. They get no row, so the user must be told."""
    return {made.reason for made in decisions if made.rival is not None and made.reason}


def closer(closest: Miss | None, made: Decision) -> Miss | None:
    """Give whichever came nearer to its threshold: the closest miss so far, or this one."""
    miss = Miss(made.score, made.threshold)
    nearer = -math.inf < miss.margin < 0 and (closest is None or miss.margin > closest.margin)
    return miss if nearer else closest


@dataclass(frozen=True)
class Searched:
    """A file whose search is finished. It comes after the file's appearances.

    Attributes:
        seconds: how far a video was read; None for a photo, or if nothing could be.
        closest: of the faces that scored too low, the one that came nearest.
        error: why some or all of the file could not be searched.
        flaws: why some of its faces could not be recognised, such as "too blurred" or a tie.
    """

    path: Path
    seconds: float | None = None
    closest: Miss | None = None
    error: str | None = None
    flaws: tuple[str, ...] = ()

    def to_row(self) -> dict[str, Any]:
        """Give the row of a file with an error. It has no start, end or score."""
        filled = {"path": str(self.path), "status": "unreadable", "reason": self.error}
        return dict.fromkeys(COLUMNS) | filled


def clock(seconds: float) -> str:
    """Give a time as a player shows it.

    >>> clock(59.96), clock(3725.2)
    ('1:00.0', '1:02:05.2')
    """
    minutes, tenths = divmod(round(seconds * 10), 600)
    before = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{before}:{tenths / 10:04.1f}"

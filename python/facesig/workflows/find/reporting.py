"""Turns tracks into appearances: when they end, and in a live stream also when they begin."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from facesig.gallery import Decision
from facesig.workflows.find.detection import Detected
from facesig.workflows.find.matching import TrackMatcher
from facesig.workflows.find.results import Appearance, Miss, closer, ties
from facesig.workflows.find.track import Track
from facesig.workflows.find.tracking import Tracker

_STRANGER_WAIT = 2.0  # seconds in which a new face may still turn out to be known
_REMEMBERED = 5.0  # seconds after a track's end, by when any continuation of it has begun


@dataclass
class _Arrival:
    """What has been said of a track's arrival."""

    faces: int = 0  # in its pool at the last early decision
    announced: Decision | None = None


class Reporter:
    """Identifies each track.

    Args:
        seconds: the video's length, if it is known. The other arguments are `Finder.watch`'s.

    Attributes:
        now: the end of the last frame.
        closest: of the tracks that matched nobody, the one that came nearest.
        ties: why any track that fits two people got no name.
    """

    def __init__(
        self,
        path: Path,
        matcher: TrackMatcher,
        *,
        seconds: float = 0.0,
        longest: float | None = None,
        arrivals: bool = False,
        strangers: bool = False,
    ) -> None:
        self._path, self._matcher, self._seconds = path, matcher, seconds
        self._longest = longest or math.inf
        self._with_arrivals, self._with_strangers = arrivals, strangers
        self._arrivals: dict[Track, _Arrival] = {}
        self._unmatched, self._origin = 0, math.inf
        self.now: float | None = None
        self.closest: Miss | None = None
        self.ties: set[str] = set()

    def appearances(self, tracker: Tracker, frames: Iterable[Detected]) -> Iterator[Appearance]:
        for frame, detections in frames:
            self._origin, self.now = min(self._origin, frame.start), frame.end
            tracker.see(frame, detections)
            yield from self._ended(tracker, frame.end)
            if self._with_arrivals:
                yield from self._arrived(tracker.tracks, frame.end)
        tracker.finish()
        yield from self._ended(tracker, math.inf)

    def _ended(self, tracker: Tracker, now: float) -> Iterator[Appearance]:
        while track := tracker.pop_ended(now, self._longest):
            made = self._decide(track)
            if not made.match:
                self._unmatched += 1
                self.closest = closer(self.closest, made)
                self.ties |= ties([made])
            elif continuation := self._continuation(track, made, tracker.tracks):
                continuation.absorb(track)
                continue
            if made.match or self._reports_stranger(track):
                if self._with_arrivals:  # so that no visit lacks its arrival, however brief
                    yield from self._announce(track, made)
                yield self._appearance(track, made, track.end)

    def _arrived(self, tracks: list[Track], now: float) -> Iterator[Appearance]:
        """Decide on the open tracks that have no name yet, whenever their pools grow."""
        self._arrivals = {
            track: arrival
            for track, arrival in self._arrivals.items()
            if track in tracks or now - track.held_until < _REMEMBERED
        }
        for track in tracks:
            arrival = self._arrival(track)
            if arrival.announced and arrival.announced.match:
                continue
            if arrival.faces < track.pool.count:
                arrival.faces = track.pool.count
                if (made := self._decide(track, early=True)).match:
                    yield from self._announce(track, made)
            overdue = not arrival.announced and now - track.start >= _STRANGER_WAIT
            if overdue and self._reports_stranger(track):
                yield from self._announce(track, self._decide(track))

    def _arrival(self, track: Track) -> _Arrival:
        """Give a track's record. One that continues an announced visit takes over its decision."""
        if track not in self._arrivals:
            pooled = track.pool.signature()
            earlier = (
                made
                for other, made in self._announced_beside(track)
                if self._matcher.margins(pooled, other.pool.signature())[0] >= 0
            )
            self._arrivals[track] = _Arrival(announced=next(earlier, None))
        return self._arrivals[track]

    def _announce(self, track: Track, made: Decision) -> Iterator[Appearance]:
        """Give the track's arrival, unless this person's visit has had one."""
        arrival = self._arrival(track)
        if made.match:
            new = not any(_same_person(made, other) for _, other in self._announced_beside(track))
            arrival.announced = made
        else:
            new = arrival.announced is None
            arrival.announced = arrival.announced or made
        if new:
            yield self._appearance(track, made, None)

    def _announced_beside(self, track: Track) -> Iterator[tuple[Track, Decision]]:
        for other, arrival in self._arrivals.items():
            if arrival.announced and track.adjoins(other):
                yield other, arrival.announced

    def _reports_stranger(self, track: Track) -> bool:
        """A profile often matches nobody, so it must not be reported as a stranger."""
        return self._with_strangers and track.is_sure and not track.is_side_view

    def _decide(self, track: Track, *, early: bool = False) -> Decision:
        # A stream states no length, and its clock may have any origin.
        seconds = max(self._seconds, track.end - self._origin)
        return self._matcher.track(track.pool.signature(), seconds, self._unmatched, early=early)

    def _continuation(self, track: Track, made: Decision, tracks: list[Track]) -> Track | None:
        """Give an open track of the same person with no absence between, such as their profile."""
        for other in filter(track.adjoins, tracks):
            pools = track.pool.signature(), other.pool.signature()
            if _same_person(made, self._decide(other)) and self._matcher.one_person(*pools):
                return other
        return None

    def _appearance(self, track: Track, made: Decision, end: float | None) -> Appearance:
        _, box, still = track.clearest
        return Appearance(
            self._path,
            track.start,
            end,
            made.score,
            made.threshold,
            made.label,
            at=still.time,
            box=box,
            signature=track.pool.signature(),
            stills=track.stills(),
            match=made.match,
        )


def _same_person(a: Decision, b: Decision) -> bool:
    return a.match and b.match and (a.id == b.id or (a.label is not None and a.label == b.label))

"""Follows faces from frame to frame, signing few of them.

Boxes that overlap from one frame to the next make a trail. That is cheap, but at a cut or a
crossing a trail runs into somebody else, so only signatures decide who joins a track. A trail's
newest glimpse is signed every second or two. If it is still the same person, the glimpses since
the last check need no signature; if not, each of them is signed to find where the change was.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeGuard

import cv2
import numpy as np

from facesig._arrays import Image
from facesig.faces.detect import Box, Detection
from facesig.faces.video import Frame
from facesig.recipes import Face
from facesig.signatures import Signatures
from facesig.workflows.find.track import Glimpse, Track

Sign = Callable[[Sequence[Glimpse]], list[Face | None]]
Sameness = Callable[[Signatures, Signatures], list[float]]

ABSENCE = 0.99  # seconds out of sight that end a track: one, less a container's rounding
_LONGEST_TURN = 3.0  # seconds for which a turned or covered head may keep a track open
_CHECK = 0.8  # seconds from the oldest unsigned glimpse to the one that is signed
_CHECK_IF_STILL = 1.8  # the same, while the face looks just as it did when it was signed
_FIRST_CHECKS, _FEW = 0.2, 5  # the same, while a track has too few faces to pool
_OVERLAP = 0.2  # of two boxes' union
# The correlation of small pictures of two faces. On Faces95 and Faces96, a cut to somebody else
# falls below the first about 24 times in 25, and below the second 999 in 1,000. They time checks.
_JUMP, _STILL = 0.85, 0.92
_LOOK_SIDE, _LOOK_REACH, _JITTER = 32, 0.45, 4  # pixels, face sides, pixels
_TURNED = 30  # degrees


@dataclass(eq=False)
class _Trail:
    box: Box
    look: Image
    end: float
    signed_look: Image | None = None
    unsigned: list[Glimpse] = field(default_factory=list)
    track: Track | None = None
    untellable: bool = False

    def patience(self) -> float:
        if not self.untellable and (not self.track or self.track.pool.count < _FEW):
            return _FIRST_CHECKS
        still = self.signed_look is not None and _likeness(self.signed_look, self.look) >= _STILL
        return _CHECK_IF_STILL if still else _CHECK


class Tracker:
    """Turns one video's detections into tracks.

    Args:
        sign: makes the glimpses' faces; None for one that is no face.
        sameness: a face's margin against each of some pooled tracks.

    Attributes:
        tracks: those that may yet go on.
    """

    def __init__(self, sign: Sign, sameness: Sameness) -> None:
        self._sign, self._sameness = sign, sameness
        self._trails: list[_Trail] = []
        self.tracks: list[Track] = []

    def see(self, frame: Frame, spots: Sequence[Detection]) -> None:
        followed = self._follow(frame, spots)
        due = [trail for trail in self._trails if trail not in followed.values()]
        self._trails = []
        for index, spot in enumerate(spots):
            glimpse = Glimpse(frame, spot)
            look = _look(glimpse)
            trail = followed.get(index) or _Trail(spot.box, look, frame.end)
            jumped = _likeness(trail.look, look) < _JUMP and not trail.untellable
            trail.box, trail.look, trail.end = spot.box, look, frame.end
            trail.unsigned.append(glimpse)
            self._trails.append(trail)
            if jumped or frame.end - trail.unsigned[0].frame.start >= trail.patience():
                trail.signed_look = look
                due.append(trail)
        self._check(due)

    def finish(self) -> None:
        """Sign what is left at the video's end."""
        self._check(self._trails)
        self._trails = []

    def pop_ended(self, now: float) -> Track | None:
        """Take out the earliest track that no glimpse, signed or still to come, can join."""
        oldest = min((g.frame.start for t in self._trails for g in t.unsigned[:1]), default=now)
        ended = [track for track in self.tracks if oldest - track.awaited >= ABSENCE]
        if not ended:
            return None
        track = min(ended, key=lambda track: track.start)
        self.tracks.remove(track)
        return track

    def _follow(self, frame: Frame, spots: Sequence[Detection]) -> dict[int, _Trail]:
        """Give the trail that each spot continues, the best overlaps first."""
        recent = [trail for trail in self._trails if frame.start - trail.end < ABSENCE]
        pairs = [
            (overlap, index, trail)
            for index, spot in enumerate(spots)
            for trail in recent
            if (overlap := _overlap(spot.box, trail.box)) >= _OVERLAP
        ]
        followed: dict[int, _Trail] = {}
        for _, index, trail in sorted(pairs, key=lambda pair: -pair[0]):
            if index not in followed and trail not in followed.values():
                followed[index] = trail
        return followed

    def _check(self, trails: Sequence[_Trail]) -> None:
        trails = [trail for trail in trails if trail.unsigned]
        changed: list[tuple[_Trail, Glimpse, Face | None]] = []
        earlier: list[tuple[_Trail, Glimpse]] = []
        for trail, face in zip(trails, self._sign([t.unsigned[-1] for t in trails]), strict=True):
            (*before, last), trail.unsigned = trail.unsigned, []
            since = (before or [last])[0].frame.start
            track = trail.track if trail.track in self.tracks else None
            if _tellable(face) and track and self._whose(face, [track]):
                track.add(last, face)
                self._await(last, face, since)
                continue
            changed.append((trail, last, face))
            if _tellable(face) or not trail.untellable:
                earlier += [(trail, glimpse) for glimpse in before]
            else:  # a far-off face is not worth signing in every frame
                self._await(last, face, since)
        faces = self._sign([glimpse for _, glimpse in earlier])
        changed += [(*pair, face) for pair, face in zip(earlier, faces, strict=True)]
        for trail, glimpse, face in sorted(changed, key=lambda one: one[1].frame.start):
            trail.track = self._place(glimpse, face)
            trail.untellable = trail.track is None
            self._await(glimpse, face, glimpse.frame.start)

    def _place(self, glimpse: Glimpse, face: Face | None) -> Track | None:
        """Add a face to its person's track, wherever in the frame that was, or else start one."""
        if not _tellable(face):
            return None
        if track := self._whose(face, self._recent(glimpse.frame.start)):
            track.add(glimpse, face)
            return track
        self.tracks.append(Track(glimpse, face))
        return self.tracks[-1]

    def _await(self, glimpse: Glimpse, face: Face | None, since: float) -> None:
        """Keep open the tracks in whose place a turned, covered or blurred head has been."""
        if _tellable(face) and not face.covered and np.hypot(*face.pose[:2]) <= _TURNED:
            return
        for track in self._recent(since):
            in_place = _overlap(track.box, glimpse.spot.box) >= _OVERLAP
            if in_place and glimpse.frame.end - track.end <= _LONGEST_TURN:
                track.awaited = max(track.awaited, glimpse.frame.end)

    def _recent(self, time: float) -> list[Track]:
        return [track for track in self.tracks if time - track.awaited < ABSENCE]

    def _whose(self, face: Face, tracks: Sequence[Track]) -> Track | None:
        if not tracks:
            return None
        pooled = Signatures.concat(track.pool.signature() for track in tracks)
        margins = self._sameness(face.signature, pooled)
        return tracks[int(np.argmax(margins))] if max(margins) >= 0 else None


def _tellable(face: Face | None) -> TypeGuard[Face]:
    return face is not None and face.flaw is None


def _look(glimpse: Glimpse) -> Image:
    size = _LOOK_SIDE, _LOOK_SIDE
    small = cv2.resize(glimpse.picture(_LOOK_REACH), size, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)


def _likeness(before: Image, now: Image) -> float:
    """Give the correlation at the best small shift, since a detector's box jitters."""
    middle = before[_JITTER:-_JITTER, _JITTER:-_JITTER]
    return float(cv2.matchTemplate(now, middle, cv2.TM_CCOEFF_NORMED).max())


def _overlap(a: Box, b: Box) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared and shared / (sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (a, b)) - shared)

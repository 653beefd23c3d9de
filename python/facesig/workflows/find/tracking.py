"""Follows faces from frame to frame, encoding few of them.

Boxes that overlap from one frame to the next make a tracklet. That is cheap, but at a cut or a
crossing a tracklet runs into somebody else, so only signatures decide who joins a track. A
tracklet's newest observation is encoded every second or two. If it is still the same person, those
since the last check need no signature; if not, each of them is encoded to find where it changed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeGuard

import cv2
import numpy as np

from facesig._arrays import Image
from facesig.faces.boxes import Box, Detection, overlap
from facesig.media.video import Frame
from facesig.recipes import Face
from facesig.signatures import Signatures
from facesig.workflows.find.track import ABSENCE, Head, Observation, Track, is_clear

Encode = Callable[[Sequence[Observation]], list[Face | None]]
Margins = Callable[[Signatures, Signatures], list[float]]

_LONGEST_TURN = 3.0  # seconds for which a turned or covered head may keep a track open
_CHECK = 0.8  # seconds from the oldest pending observation to the one that is encoded
_CHECK_IF_STILL = 1.8  # the same, while the face looks just as it did when it was encoded
_FIRST_CHECKS, _FEW = 0.2, 5  # the same, while a track has too few faces to pool
_OVERLAP = 0.2  # of two boxes' union
# The correlation of small pictures of two faces. On Faces95 and Faces96, a cut to somebody else
# falls below the first about 24 times in 25, and below the second 999 in 1,000. They only decide
# when a face is encoded, and never whose it is.
_JUMP, _STILL = 0.85, 0.92
_THUMBNAIL_SIDE, _THUMBNAIL_REACH, _JITTER = 32, 0.45, 4  # pixels, face sides, pixels


@dataclass(eq=False)
class _Tracklet:
    box: Box
    thumbnail: Image
    end: float
    encoded_thumbnail: Image | None = None
    pending: list[Observation] = field(default_factory=list)
    track: Track | None = None
    head: Head = field(default_factory=Head)
    unusable: bool = False  # its last encoded face had a flaw, or was no face

    def check_interval(self) -> float:
        if not self.unusable and (not self.track or self.track.pool.count < _FEW):
            return _FIRST_CHECKS
        still = (
            self.encoded_thumbnail is not None
            and _correlation(self.encoded_thumbnail, self.thumbnail) >= _STILL
        )
        return _CHECK_IF_STILL if still else _CHECK


class Tracker:
    """Turns one video's detections into tracks.

    Args:
        encode: makes the observations' faces; None for one that is no face.
        margins: a face's margin against each of some pooled tracks.
        longest_wait: the most seconds between a tracklet's checks.

    Attributes:
        tracks: those that may yet go on.
    """

    def __init__(self, encode: Encode, margins: Margins, longest_wait: float = math.inf) -> None:
        self._encode, self._margins, self._longest_wait = encode, margins, longest_wait
        self._tracklets: list[_Tracklet] = []
        self.tracks: list[Track] = []

    def see(self, frame: Frame, detections: Sequence[Detection]) -> None:
        followed = self._follow(frame, detections)
        due = [tracklet for tracklet in self._tracklets if tracklet not in followed.values()]
        self._tracklets = []
        for index, detection in enumerate(detections):
            observation = Observation(frame, detection)
            thumbnail = _thumbnail(observation)
            tracklet = followed.get(index) or _Tracklet(detection.box, thumbnail, frame.end)
            jumped = _correlation(tracklet.thumbnail, thumbnail) < _JUMP and not tracklet.unusable
            tracklet.box, tracklet.thumbnail, tracklet.end = detection.box, thumbnail, frame.end
            tracklet.pending.append(observation)
            self._tracklets.append(tracklet)
            waited = frame.end - tracklet.pending[0].frame.start
            if jumped or waited >= min(tracklet.check_interval(), self._longest_wait):
                tracklet.encoded_thumbnail = thumbnail
                due.append(tracklet)
        self._check(due)

    def finish(self) -> None:
        """Encode what is left at the video's end."""
        self._check(self._tracklets)
        self._tracklets = []

    def pop_ended(self, now: float, longest: float = math.inf) -> Track | None:
        """Take out the earliest track that no observation, encoded or still to come, can join.

        A track that has lasted `longest` seconds ends there, and its person starts another.
        """
        oldest = min((g.frame.start for t in self._tracklets for g in t.pending[:1]), default=now)
        ended = [track for track in self.tracks if oldest - track.held_until >= ABSENCE]
        ended = ended or [track for track in self.tracks if track.end - track.start >= longest]
        if not ended:
            return None
        track = min(ended, key=lambda track: track.start)
        self.tracks.remove(track)
        return track

    def _follow(self, frame: Frame, detections: Sequence[Detection]) -> dict[int, _Tracklet]:
        """Give the tracklet that each detection continues, the best overlaps first."""
        recent = [tracklet for tracklet in self._tracklets if frame.start - tracklet.end < ABSENCE]
        pairs = [
            (shared, index, tracklet)
            for index, detection in enumerate(detections)
            for tracklet in recent
            if (shared := overlap(detection.box, tracklet.box)) >= _OVERLAP
        ]
        followed: dict[int, _Tracklet] = {}
        for _, index, tracklet in sorted(pairs, key=lambda pair: -pair[0]):
            if index not in followed and tracklet not in followed.values():
                followed[index] = tracklet
        return followed

    def _check(self, tracklets: Sequence[_Tracklet]) -> None:
        tracklets = [tracklet for tracklet in tracklets if tracklet.pending]
        changed: list[tuple[_Tracklet, Observation, Face | None]] = []
        earlier: list[tuple[_Tracklet, Observation]] = []
        for tracklet, face in zip(
            tracklets, self._encode([t.pending[-1] for t in tracklets]), strict=True
        ):
            (*before, last), tracklet.pending = tracklet.pending, []
            since = (before or [last])[0].frame.start
            track = tracklet.track if tracklet.track in self.tracks else None
            if _usable(face) and track and self._best_track(face, [track]):
                track.add(last, face)
                tracklet.head.seen_clearly |= is_clear(face)
                self._hold_open(last, face, since)
                continue
            changed.append((tracklet, last, face))
            if _usable(face) or not tracklet.unusable:
                earlier += [(tracklet, observation) for observation in before]
            else:  # a far-off face is not worth encoding in every frame
                self._hold_open(last, face, since)
        faces = self._encode([observation for _, observation in earlier])
        changed += [(*pair, face) for pair, face in zip(earlier, faces, strict=True)]
        for tracklet, observation, face in sorted(changed, key=lambda one: one[1].frame.start):
            tracklet.track = self._place(observation, face, tracklet.head)
            tracklet.unusable = tracklet.track is None
            self._hold_open(observation, face, observation.frame.start)

    def _place(self, observation: Observation, face: Face | None, head: Head) -> Track | None:
        """Add a face to its person's track, wherever in the frame that was, or else start one."""
        if not _usable(face):
            return None
        head.seen_clearly |= is_clear(face)
        if track := self._best_track(face, self._recent(observation.frame.start)):
            track.add(observation, face)
            return track
        self.tracks.append(Track(observation, face, head))
        return self.tracks[-1]

    def _hold_open(self, observation: Observation, face: Face | None, since: float) -> None:
        """Keep open the tracks in whose place a turned, covered or blurred head has been."""
        if _usable(face) and is_clear(face):
            return
        for track in self._recent(since):
            in_place = overlap(track.box, observation.detection.box) >= _OVERLAP
            if in_place and observation.frame.end - track.end <= _LONGEST_TURN:
                track.held_until = max(track.held_until, observation.frame.end)

    def _recent(self, time: float) -> list[Track]:
        return [track for track in self.tracks if time - track.held_until < ABSENCE]

    def _best_track(self, face: Face, tracks: Sequence[Track]) -> Track | None:
        if not tracks:
            return None
        pooled = Signatures.concat(track.pool.signature() for track in tracks)
        margins = self._margins(face.signature, pooled)
        return tracks[int(np.argmax(margins))] if max(margins) >= 0 else None


def _usable(face: Face | None) -> TypeGuard[Face]:
    return face is not None and face.flaw is None


def _thumbnail(observation: Observation) -> Image:
    size = _THUMBNAIL_SIDE, _THUMBNAIL_SIDE
    small = cv2.resize(observation.picture(_THUMBNAIL_REACH), size, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)


def _correlation(before: Image, now: Image) -> float:
    """Give the correlation at the best small shift, since a detector's box jitters."""
    middle = before[_JITTER:-_JITTER, _JITTER:-_JITTER]
    return float(cv2.matchTemplate(now, middle, cv2.TM_CCOEFF_NORMED).max())

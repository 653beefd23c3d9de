"""One person's time on screen: their pooled signature, and a few pictures."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facesig._arrays import Image
from facesig.faces.boxes import Box, Detection
from facesig.matchers.pool import Pool
from facesig.media.picture import reduced
from facesig.media.video import Frame
from facesig.recipes import Face
from facesig.workflows.find.results import Still

ABSENCE = 0.99  # seconds out of sight that end a track: one, less a container's rounding
_STILLS = 6  # at most, beside the clearest
_STILL_SIDE = 112
_STILL_REACH = 0.68  # face sides from the centre, which takes in the hair and the chin
_SURE, _SURE_COUNT = 0.8, 3  # the detector's confidence; encoded faces
_TURNED = 30  # degrees of yaw and pitch together, past which a face may not match its own track


class Observation(NamedTuple):
    """What the detector saw in one frame."""

    frame: Frame
    detection: Detection

    def picture(self, reach: float) -> Image:
        """Give the pixels within `reach` face sides of the centre."""
        pixels, (x, y), half = self.frame.pixels, self.detection.centre, self.detection.side * reach
        left = int(np.clip(x - half, 0, pixels.shape[1] - 1))
        top = int(np.clip(y - half, 0, pixels.shape[0] - 1))
        return pixels[top : max(int(y + half), top) + 1, left : max(int(x + half), left) + 1]


class Clearest(NamedTuple):
    clarity: float
    box: Box
    still: Still


@dataclass(eq=False)
class Head:
    """What is known of a head that was followed from frame to frame, whoever's it is."""

    seen_clearly: bool = False


class Track:
    """Encoded faces of one person. Its memory does not grow with its length.

    Attributes:
        end: when the last of those faces left the screen.
        held_until: `end`, or later if a turned, covered or blurred head stayed in their place.
        box: where they were last.
    """

    def __init__(self, observation: Observation, face: Face, head: Head) -> None:
        self.start, self.end = observation.frame.start, observation.frame.end
        self.held_until, self.box = self.end, face.box
        self._head, self._clear, self._confidence = head, is_clear(face), face.confidence
        self.pool = Pool(face.signature)
        self.clearest = Clearest(_clarity(face), face.box, _still(observation, face))
        self._stills = [self.clearest.still]

    @property
    def is_sure(self) -> bool:
        """Whether it surely is of a face. A weak detection in a frame or two is often a hand."""
        return self._confidence >= _SURE or self.pool.count >= _SURE_COUNT

    @property
    def is_side_view(self) -> bool:
        """Whether it has only turned or covered faces, of a head that also has a clear track."""
        return not self._clear and self._head.seen_clearly

    def adjoins(self, other: "Track") -> bool:
        """Whether the two overlap in time, or have no absence between them."""
        return max(other.start - self.held_until, self.start - other.held_until) < ABSENCE

    def add(self, observation: Observation, face: Face) -> None:
        self.absorb(Track(observation, face, self._head))

    def absorb(self, other: "Track") -> None:
        if other.end > self.end:
            self.end, self.box = other.end, other.box
        self.start = min(self.start, other.start)
        self.held_until = max(self.held_until, other.held_until)
        self._clear |= other._clear
        self._confidence = max(self._confidence, other._confidence)
        self.pool.absorb(other.pool)
        self.clearest = max(self.clearest, other.clearest, key=lambda one: one.clarity)
        self._stills = sorted(self._stills + other._stills, key=lambda still: still.time)
        while len(self._stills) > _STILLS:  # drop the one that leaves the shortest gap
            times = np.array([still.time for still in self._stills])
            del self._stills[1 + int(np.argmin(times[2:] - times[:-2]))]

    def stills(self) -> tuple[Still, ...]:
        by_time = {still.time: still for still in (*self._stills, self.clearest.still)}
        return tuple(by_time[time] for time in sorted(by_time))


def is_clear(face: Face) -> bool:
    """Whether a face is uncovered, and turned towards the camera."""
    return not face.covered and bool(np.hypot(face.pose.yaw, face.pose.pitch) <= _TURNED)


def _clarity(face: Face) -> float:
    turn = np.radians(min(90.0, float(np.hypot(face.pose.yaw, face.pose.pitch))))
    return float(face.confidence * np.cos(turn) * face.signature.visible.mean())


def _still(observation: Observation, face: Face) -> Still:
    picture = np.rot90(observation.picture(_STILL_REACH), round(face.pose.roll / 90))
    small, _ = reduced(picture, _STILL_SIDE / max(picture.shape[:2]))
    return Still(observation.frame.start, small.copy())  # a view would keep the whole frame

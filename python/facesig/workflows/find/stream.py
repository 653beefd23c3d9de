"""Samples a caller's own frames, such as a camera's, as a video's are sampled."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from facesig._arrays import Image
from facesig.media.pixels import Channels, rgb_pixels
from facesig.media.video import Frame

SAMPLES = 5  # frames a second that are searched, in a video too
ROUNDING = 1e-3  # seconds
_STALL = 5.0  # seconds; what a camera showed during a longer gap is unknown
_STEP_BACK = 1.0  # seconds; reordered frames and a corrected clock step back by less


class Stream:
    """Gives the first frame of each fifth of a second. A frame ends when the next one comes.

    Attributes:
        failure: the error that ended the frames early. It is kept, not raised, so that the tracks
            in progress can be reported first.
    """

    def __init__(self, frames: Iterable[tuple[float, Any]], channels: Channels) -> None:
        self._frames, self._channels = iter(frames), channels
        self.failure: Exception | None = None

    def __iter__(self) -> Iterator[Frame]:
        held: Image | None = None
        first = before = due = math.nan
        step = 1 / SAMPLES
        try:
            for seconds, image in self._frames:
                now = _steady(float(seconds), before)
                if math.isnan(first):
                    first = due = before = now
                step = now - before if 0 < now - before <= _STALL else step
                if held is not None:
                    yield Frame(before, min(now, before + step), held)
                held, before = None, now
                if now + ROUNDING >= due:
                    due = first + (math.floor((now + ROUNDING - first) * SAMPLES) + 1) / SAMPLES
                    held = rgb_pixels(image, self._channels).copy()  # cameras reuse their buffer
        except Exception as error:
            self.failure = error
        if held is not None:
            yield Frame(before, before + step, held)


def _steady(now: float, before: float) -> float:
    """Hold the time still while a clock that stepped back a little catches up."""
    if not math.isfinite(now) or before - now >= _STEP_BACK:
        raise ValueError(f"the frames' seconds must rise, but {now} came after {before}")
    return before if now < before else now

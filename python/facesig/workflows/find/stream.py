"""Samples a caller's own frames, such as a camera's, as a video's are sampled."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from facesig._arrays import Image
from facesig.media.pixels import Channels, rgb_pixels
from facesig.media.video import Frame

_STALL = 5.0  # seconds; what a camera showed during a longer gap is unknown
_ROUNDING = 1e-3


def sampled(
    frames: Iterable[tuple[float, Any]], every: float, channels: Channels
) -> Iterator[Frame]:
    """Give the first frame in each stretch of `every` seconds. It ends when the next one comes."""
    held: Image | None = None
    first = before = due = math.nan
    step = every
    for seconds, image in frames:
        now = float(seconds)
        if not math.isfinite(now) or now < before:
            raise ValueError(f"the frames' seconds must rise, but {now} came after {before}")
        if math.isnan(first):
            first = due = before = now
        step = now - before if 0 < now - before <= _STALL else step
        if held is not None:
            yield Frame(before, min(now, before + step), held)
        held, before = None, now
        if now + _ROUNDING >= due:
            due = first + (math.floor((now + _ROUNDING - first) / every) + 1) * every
            held = rgb_pixels(image, channels).copy()  # a camera may write its next frame there
    if held is not None:
        yield Frame(before, before + step, held)


def runs_of(frames: Iterable[Frame], seconds: float) -> Iterator[list[Frame]]:
    """Group frames by time, so that a slow stream is not kept waiting."""
    run: list[Frame] = []
    for frame in frames:
        run.append(frame)
        if frame.end - run[0].start + _ROUNDING >= seconds:
            yield run
            run = []
    if run:
        yield run

"""Turns a video's file into upright RGB frames, with the times at which a player shows them."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from facesig._files import StrPath
from facesig.errors import VideoError, needs_extra

with needs_extra("photos"):
    import av
    import cv2
    from av.container import InputContainer
    from av.format import Flags
    from av.stream import Disposition

    from facesig._arrays import Image
    from facesig.media.cuts import is_cut_off

MAX_PIXELS = 36_000_000  # takes 8K

# Only formats that hold their own frames: a playlist would have FFmpeg open whatever it names.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,live_flv,asf,ogg,mxf,dv,rm,wtv,nut,dhav,gif,"
    "ivf,obu,yuv4mpegpipe,h264,hevc,m4v,mpegvideo,mjpeg,mpjpeg,jpeg_pipe"
)
# These state their duration, which shows a cut. True: it is counted from time zero.
_STATE_LENGTH = {
    "matroska": True,
    "flv": True,
    "avi": True,
    "ivf": True,
    "mov": False,
    "mxf": False,
}
_SHORTFALL = 0.2  # seconds by which a whole file may miss the length that it states
_REORDERED = 1.0  # seconds; if the timestamps step back by more, the clock was reset
_SPLICE = 10.0  # seconds; so was a broadcast stream's if they jump ahead by more, as FFmpeg has it
_SKIPPED = 2048  # a gap of more bytes between Matroska's packets means that some were lost
# Colour matrices, by FFmpeg's numbers. It can't convert YCgCo, or any above BT.2020.
_YCGCO, _BT2020, _LIMITED_RANGE, _FULL_RANGE = 8, 9, 1, 2
_YCGCO_TO_RGB = np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]])
_USUAL_RATE = 25  # frames a second, as FFmpeg assumes of a stream that doesn't say
# Old cameras write titles that are not UTF-8. PyAV 19 takes them, and has dropped this option.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


class Frame(NamedTuple):
    """A picture, and the seconds from the video's start between which it is on screen."""

    start: float
    end: float
    pixels: Image


class Video:
    """An open video, read once from start to end. A context manager.

    Attributes:
        duration: in seconds, as the file states it; None if it doesn't.
        damage: describes the first damage that was met. What can be decoded is still given.

    Raises:
        VideoError: it is missing, empty, not a video, without a picture, or over `MAX_PIXELS`.
    """

    def __init__(self, path: StrPath) -> None:
        self._path = Path(path)
        self._container = _open(self._path)
        try:
            self._stream = _picture_stream(self._container)
        except VideoError:
            self._container.close()
            raise
        self._stream.codec_context.thread_type = "AUTO"
        self._stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        self._format = self._container.format.name.partition(",")[0]
        self._origin = (self._container.start_time or 0) / av.time_base
        self._step = 1 / float(self._stream.guessed_rate or _USUAL_RATE)
        self._matrix = np.eye(2)
        self._read_to = 0.0
        self.duration = max(self._container.duration or 0, 0) / av.time_base or None
        self.damage: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    def frames(self, every: float) -> Iterator[Frame]:
        """Give the frames on screen at each multiple of `every` seconds, and the last one."""
        due = 0.0
        for start, end, frame, last in self._timed():
            if last or end > due + 1e-3:  # most containers round their times to milliseconds
                due = math.ceil((end - 1e-3) / every) * every
                try:
                    pixels = self._upright(frame)
                except av.FFmpegError:
                    self._damaged()
                else:
                    yield Frame(start, end, pixels)

    def _timed(self) -> Iterator[tuple[float, float, av.VideoFrame, bool]]:
        """Give each frame's start and end, the frame, and whether it is the last."""
        spliced = self._container.format.flags & Flags.ts_discont.value  # type: ignore[operator]
        origin, start, end, held = self._origin, 0.0, 0.0, None
        for frame in self._decoded():
            time = end if frame.pts is None else self._seconds(frame.pts) - origin
            if held is not None:
                if time < start - _REORDERED or (spliced and time > end + _SPLICE):
                    origin, time = origin + time - end, end
                time = max(time, start)
                # A frame is shown until the next one, but does not stand in for lost frames.
                yield start, min(time, end) if self.damage else time, held, False
            start, held = max(time, 0.0), frame
            self._read_to = start
            ticks = frame.duration or 0  # where it is unknown, PyAV 15 gives None
            end = start + (self._seconds(ticks) if ticks > 0 else self._step)
        if held is None:
            self.damage = "the video is damaged: none of its frames can be decoded"
        else:
            yield start, end, held, True

    def _decoded(self) -> Iterator[av.VideoFrame]:
        begun = False
        for packet in self._packets():
            begun |= packet is not None and packet.is_keyframe
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                if begun:  # a recording of a broadcast starts between key frames
                    self._damaged()
                continue
            if begun and (any(f.is_corrupt for f in frames) or (packet and packet.is_corrupt)):
                self._damaged()
            yield from frames

    def _packets(self) -> "Iterator[av.Packet[Any] | None]":
        """Give the picture's packets, then None to drain the decoder. Note what is missing."""
        reached, byte = self._origin, None
        try:
            for packet in self._container.demux():  # the sound too: it may outlast the picture
                if not packet.size:
                    continue
                if (stamp := packet.pts or packet.dts) is not None and packet.time_base:
                    time = float(stamp * packet.time_base)
                    # Matroska's reader skips to the next whole cluster, and reports nothing.
                    skipped = byte and packet.pos and packet.pos - byte > _SKIPPED
                    if skipped and self._format == "matroska" and time > reached + self._step:
                        self._damaged()
                    length = float((packet.duration or 0) * packet.time_base) or self._step
                    reached = max(reached, time + length)
                byte = packet.pos and packet.pos + packet.size
                if packet.stream_index == self._stream.index:
                    yield packet
        except av.FFmpegError:
            self._damaged()
        stated = self._stated_end()
        yield None
        if stated > reached + _SHORTFALL + self._step:
            self.damage = (
                f"the video breaks off at {reached - self._origin:.1f} s "
                f"of {stated - self._origin:.1f} s"
            )
        elif not self.damage and stated == -math.inf and is_cut_off(self._path, self._format):
            self.damage = f"the video breaks off at {reached - self._origin:.1f} s"

    def _stated_end(self) -> float:
        if self._format not in _STATE_LENGTH or self.duration is None:
            return -math.inf
        if self._format in ("avi", "ivf"):  # FFmpeg scales an AVI's duration to the bytes left
            return self._seconds(self._stream.frames)
        from_zero = _STATE_LENGTH[self._format]
        return self.duration + (min(self._origin, 0) if from_zero else self._origin)

    def _upright(self, frame: av.VideoFrame) -> Image:
        """Give the picture as a player shows it: with square pixels, turned and mirrored."""
        aspect = float(np.clip(float(self._stream.sample_aspect_ratio or 1), 0.25, 4))
        width = max(1, round(frame.width * aspect))
        pixels: Any = _rgb(frame, width)
        if frame.interlaced_frame:  # a moving face is combed, until its two fields are blended
            pixels = cv2.GaussianBlur(pixels, (1, 3), 0)
        if (stated := frame.side_data.get("DISPLAYMATRIX")) is not None:
            self._matrix = np.frombuffer(bytes(stated), np.int32).reshape(3, 3)[:2, :2] / 65536
        (a, b), (c, d) = self._matrix  # the point (x, y) is shown at (ax + cy, bx + dy)
        if abs(b) + abs(c) > abs(a) + abs(d):
            pixels, a, d = cv2.transpose(pixels), c, b
        if a < 0 or d < 0:
            pixels = cv2.flip(pixels, -1 if a < 0 and d < 0 else int(a < 0))
        return np.ascontiguousarray(pixels, np.uint8)

    def _seconds(self, ticks: int) -> float:
        return float(ticks * (self._stream.time_base or 0))

    def _damaged(self) -> None:
        self.damage = self.damage or f"the video is damaged after {self._read_to:.1f} s"


def _rgb(frame: av.VideoFrame, width: int) -> Any:
    matrix = frame.colorspace
    if matrix >= _YCGCO:
        frame.colorspace = _BT2020  # near enough for those that derive from it
    if matrix != _YCGCO:
        return frame.reformat(width, frame.height, "rgb24").to_ndarray()
    gains = [1, 1, 1] if frame.color_range == _FULL_RANGE else [255 / 219, 255 / 224, 255 / 224]
    zeros = [0 if frame.color_range == _FULL_RANGE else 16, 128, 128]
    to_rgb = _YCGCO_TO_RGB * gains
    frame.color_range = _LIMITED_RANGE  # the converter's own, so that it leaves the levels alone
    planes = frame.reformat(width, frame.height, "yuv444p").to_ndarray()
    return cv2.transform(np.dstack(list(planes)), np.c_[to_rgb, -to_rgb @ zeros])


def _open(path: Path) -> InputContainer:
    try:
        if path.is_file() and not path.stat().st_size:
            raise VideoError("the file is empty")
        # Without the prefix, a file that is named "concat:a|b" or "http:x" would be an address.
        container: InputContainer = av.open(
            f"file:{os.fspath(path)}",
            container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "file"},
            **_ANY_METADATA,
        )
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise VideoError(f"the file can't be read: {error.strerror}") from error
    except (av.FFmpegError, OSError) as error:
        raise VideoError("the file is damaged, or is neither a video nor a photo") from error
    return container


def _picture_stream(container: InputContainer) -> av.VideoStream:
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not streams:
        raise VideoError("the file has no video" + ", only sound" * bool(container.streams.audio))
    if not (streams := [stream for stream in streams if stream.codec_context is not None]):
        raise VideoError("the video's codec is not one that FFmpeg can decode")
    stream = max(streams, key=_pixels)
    if _pixels(stream) > MAX_PIXELS:
        raise VideoError(f"the video is over the limit of {MAX_PIXELS // 10**6} megapixels a frame")
    return stream


def _pixels(stream: av.VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height

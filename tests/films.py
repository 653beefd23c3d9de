"""Makes small videos for tests."""

from fractions import Fraction

import av
import cv2
import numpy as np

from facesig.media.decode import decode

RATE = 10


def write(path, frames, *, times=None, codec="libx264", rate=RATE, set_up=None, **container):
    """Write RGB frames, at `times` in seconds or else evenly. `set_up` may change the stream."""
    frames = list(frames)
    with av.open(f"file:{path}", "w", **container) as file:
        stream = file.add_stream(codec, rate=rate)
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = {"mjpeg": "yuvj420p", "gif": "rgb8"}.get(codec, "yuv420p")
        encoder.gop_size = 10
        if codec == "libx264":
            encoder.options = {"preset": "veryfast", "crf": "18"}
        if times is not None:
            encoder.time_base = Fraction(1, 1000)
        if set_up:
            set_up(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = number if times is None else round(times[number] * 1000)
            frame.time_base = Fraction(1, rate if times is None else 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def portrait(data, person, shot=1, *, height=112):
    """Give one of ORL's photos: each has the face in one place, before the same wall."""
    photo = decode(data / "orl" / f"s{person}" / f"{shot}.pgm")
    size = round(height * 92 / 112), height
    return cv2.resize(photo, size, interpolation=cv2.INTER_AREA)


def scene(*placed, size=(320, 160)):
    """Give a frame with each `(picture, x, y)` drawn on it, the last one in front."""
    frame = np.full((size[1], size[0], 3), 48, np.uint8)
    for picture, x, y in placed:
        frame[y : y + picture.shape[0], x : x + picture.shape[1]] = picture
    return frame

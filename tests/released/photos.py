"""Photos that stored files point at. They are made from public sets, and are never committed."""

from pathlib import Path

import numpy as np
from PIL import Image

BLENDED = 8  # real people in each made-up one
# The ORL people in each photo, from left to right. Person 4 is never seen alone.
ALBUM = [(1,), (1,), (1, 4), (2,), (2,), (4, 2), (3,), (3,), (3, 4)]


def write_all(data):
    """Write into the current folder. Files name the album's photos by hash, so those are PGM."""
    for take, people in enumerate(ALBUM, 1):
        _write_row(data, people, take, Path(f"album/{take}.pgm"))
    for person in range(1, 5):
        _write_row(data, [person], 10, Path(f"later/{person}.pgm"))
    for person in range(8):
        photo = blend(data, person)
        for folder, pixels in (("blends", photo), ("retaken", retaken(photo))):
            Path(folder).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(f"{folder}/{person}.png")


def _write_row(data, people, take, path):
    faces = [np.asarray(Image.open(data / f"orl/s{person}/{take}.pgm")) for person in people]
    pixels = np.hstack([np.pad(face, 30, constant_values=40) for face in faces])
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"P5 %d %d 255\n" % pixels.shape[::-1] + pixels.tobytes())


def contributors(data, person):
    return sorted((data / "cfp/Data/Images").iterdir())[BLENDED * person : BLENDED * (person + 1)]


def blend(data, person):
    """Give a photo of a person who does not exist: the mean of several real people's faces.

    Its signature is nobody's, so it may be committed.
    """
    frame = _landmarks(data, "001") + 50
    aligned = []
    for folder in contributors(data, person):
        points = _landmarks(data, folder.name)
        affine = np.linalg.lstsq(np.c_[frame, np.ones(len(frame))], points, rcond=None)[0]
        photo = Image.open(folder / "frontal/01.jpg").convert("RGB")
        aligned.append(
            photo.transform((256, 280), Image.AFFINE, affine.T.ravel().tolist(), Image.BILINEAR)
        )
    return np.mean(aligned, axis=0).round().astype(np.uint8)


def retaken(photo):
    """Give a photo as if it were taken again: tilted, from further away, and in less light."""
    tilted = Image.fromarray(photo).rotate(12, Image.BILINEAR).resize((200, 220))
    return (np.asarray(tilted) * 0.8).astype(np.uint8)


def _landmarks(data, person):
    return np.loadtxt(data / f"cfp/Data/Fiducials/{person}/frontal/01.txt", delimiter=",")

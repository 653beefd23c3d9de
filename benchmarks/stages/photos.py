"""The photos for the ablation of each stage, and who is in them.

They show the first half of CFP's people and every other person of MFR2, so that the other halves
stay free of any choice that is made here.
"""

import xml.etree.ElementTree as ET
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from facesig._arrays import Image
from facesig.evaluation import Condition
from facesig.faces.boxes import Box
from facesig.media.decode import decode


class Case(NamedTuple):
    """A photo, and for each face in it, the person if that is known and roughly where it is."""

    kind: str
    pixels: Image
    faces: list[tuple[str | None, Box]]


def portrait(kind: str, pixels: Image, person: str) -> Case:
    height, width = pixels.shape[:2]
    return Case(kind, pixels, [(person, (0.4 * width, 0.4 * height, 0.6 * width, 0.6 * height))])


def scaled(pixels: Image, side: int) -> Image:
    return cv2.resize(pixels, (side, side * pixels.shape[0] // pixels.shape[1]), None, 0, 0, 3)


def tilted(pixels: Image, degrees: float) -> Image:
    size = pixels.shape[1::-1]
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, 1)
    return cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)


def noisy(levels: np.ndarray, deviation: float) -> Image:
    noise = np.random.default_rng(0).normal(0, deviation, (*levels.shape[:2], 1))
    return (levels + noise).clip(0, 255).round().astype(np.uint8)


def faded(pixels: Image, left: float) -> Image:
    return noisy(pixels.mean(axis=2, keepdims=True) * left + (200, 185, 160), 1.5)


def halftone(pixels: Image, dots: int) -> Image:
    """Print with this many dots across the photo, on a screen at 45 degrees."""
    grey = scaled(pixels, 900).mean(axis=2) / 255
    y, x = np.indices(grey.shape) * np.pi * dots * 2**0.5 / 900
    white = grey > (np.cos(x + y) + np.cos(x - y)) / 4 + 0.5
    return np.dstack([cv2.GaussianBlur(np.uint8(30 + 200 * white), (0, 0), 1)] * 3)


# Each change gets the photo and a number from 0 to 2, for three strengths.
CHANGES: dict[str, dict[str, Callable[[Image, int], Image]]] = {
    "tilted": {
        "aslant": lambda photo, n: tilted(photo, (40, -60, 135)[n]),
        "turned": lambda photo, n: np.ascontiguousarray(np.rot90(photo, n + 1)),
    },
    "old": {
        "faded": lambda photo, n: faded(photo, (0.1, 0.15, 0.25)[n]),
        "dark": lambda photo, n: noisy(photo * (0.05, 0.08, 0.15)[n], 0.7),
        "halftone": lambda photo, n: halftone(photo, (70, 100, 130)[n]),
    },
    "poor": {
        "blurred": lambda photo, n: cv2.GaussianBlur(photo, (0, 0), (2, 3.5, 5)[n]),
        "small": lambda photo, n: np.pad(scaled(photo, (30, 42, 60)[n]), [(60,), (60,), (0,)]),
        "bright": lambda photo, n: cv2.convertScaleAbs(photo, alpha=(2, 3, 5)[n]),
        "negative": lambda photo, n: ~photo,
    },
}


def page(kind: str, size: tuple[int, int], heads: list[tuple[str, Image]]) -> Case:
    """Lay heads out evenly, as on an album's page."""
    pixels, faces = np.full((size[1], size[0], 3), 110, np.uint8), []
    for at, (person, head) in enumerate(heads):
        height, width = head.shape[:2]
        left = (2 * at + 1) * size[0] // (2 * len(heads)) - width // 2
        top = (size[1] - height) * (1 + at % 3) // 4
        pixels[top : top + height, left : left + width] = head
        box = np.add(portrait(kind, head, person).faces[0][1], (left, top) * 2)
        faces.append((person, tuple(box)))
    return Case(kind, pixels, faces)


def cases(data: Path) -> Iterator[Case]:
    people = sorted((data / "cfp/Data/Images").iterdir())[:50]

    def cfp(person: Path, name: str, cover: str | None = None) -> Image:
        padded = Condition(occlude=cover, margin=0.25).apply(decode(person / name), person.name)
        return scaled(padded, 250)

    for at, person in enumerate(people):
        yield portrait("enrolled", cfp(person, "frontal/01.jpg"), person.name)
        yield portrait("plain", cfp(person, "frontal/02.jpg"), person.name)
        yield portrait("plain", decode(person / "frontal/03.jpg"), person.name)
        for number in range(1, 5):
            yield portrait("profile", cfp(person, f"profile/0{number}.jpg"), person.name)
        for number, cover in enumerate(("lower", "eyes", "block"), 4):
            yield portrait("covered", cfp(person, f"frontal/0{number}.jpg", cover), person.name)
        for kind, changes in CHANGES.items() if at < 24 else ():
            for change in changes.values():
                yield portrait(kind, change(cfp(person, "frontal/07.jpg"), at % 3), person.name)
    rows = [line.split(", ") for line in (data / "mfr2/mfr2_labels.txt").read_text().splitlines()]
    for person in sorted({row[0] for row in rows})[::2]:
        own = sorted((mask != "no-mask", int(n)) for name, n, mask in rows if name == person)
        for at, (masked, number) in enumerate(own):
            if masked or not at:
                photo = decode(data / f"mfr2/{person}/{person}_{number:04}.png")
                yield portrait("covered" if masked else "enrolled", photo, person)
    for at in range(0, 48, 6):
        heads = [(person.name, cfp(person, "frontal/08.jpg")) for person in people[at : at + 6]]
        size, side = ((1200, 800), 180) if at % 12 else ((4000, 3000), 500)
        turned = [
            (who, np.rot90(scaled(x, side), n % 3 * 2 - 1 if n % 3 else 0))
            for n, (who, x) in enumerate(heads)
        ]
        yield page("scenes", size, turned[:3] if at % 12 else turned)
        if at < 18:  # faces of about 300 and 30 to 90 pixels
            sides = (700, 200, 140, 100, 80, 64)[: 6 - at // 3]
            small = [(who, scaled(x, side)) for (who, x), side in zip(heads, sides, strict=False)]
            yield page("scenes", (6000, 2000), small)
    for image in ET.parse(data / "group_photos/training.xml").iter("image"):
        keys = "left", "top", "width", "height"
        boxes = [[int(box.attrib[key]) for key in keys] for box in image.iter("box")]
        faces = [(None, (x, y, x + w, y + h)) for x, y, w, h in boxes]
        yield Case("scenes", decode(data / "group_photos" / image.attrib["file"]), faces)
    dogs = decode(data / "group_photos/dogs.jpg")
    for part in (dogs, dogs[440:, :480], dogs[:400, 400:], dogs[300:, 400:], dogs[:400, :500]):
        for degrees in (0, 12, -20):
            yield Case("dogs", tilted(np.ascontiguousarray(part), degrees), [])

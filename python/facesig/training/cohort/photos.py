"""Faces of every age, covered and poorly filmed, on which a shipped calibration is fitted."""

import zlib
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from facesig._arrays import Image
from facesig.datasets import Sample
from facesig.faces.align import transform
from facesig.faces.pipeline.locator import Locator, locator_for
from facesig.recipes import Extractor
from facesig.signatures import Signatures
from facesig.training.sface.paint import cover
from facesig.workflows.cache import SignatureCache
from facesig.workflows.photos.extraction import extract_cached

Change = Callable[[Image, Generator], Image]

_VERSION = 1  # of the pixels made here, for the signature cache
_BORDERS = cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE


def calibrates(person: str, reserved: Collection[str]) -> bool:
    """Split LFW's people in two by name. Those that don't calibrate are for measuring."""
    return person not in reserved and zlib.crc32(person.encode()) % 2 == 0


def list_fgnet(root: Path, *, fitted: bool) -> list[Sample]:
    """Give the photos of FG-NET's people who are `fitted` on, or else of those to measure on.

    A file is named by person and age, as `001A02.JPG`.
    """
    photos = (path for path in sorted(root.iterdir()) if path.suffix.lower() == ".jpg")
    return [
        Sample(path.name, f"fgnet {path.name[:3]}", path)
        for path in photos
        if _is_in_part(int(path.name[:3]), fitted)
    ]


def list_fiw(root: Path, *, fitted: bool, each: int) -> list[Sample]:
    """Do the same for Families in the Wild, whose people are called as `F0005/MID1`."""
    return [
        Sample(path.relative_to(root).as_posix(), f"{member.parent.name}/{member.name}", path)
        for member in sorted(root.glob("F*/MID*"))
        if _is_in_part(int(member.parent.name[1:]), fitted)
        for path in sorted(member.glob("*.jpg"))[:each]
    ]


def _is_in_part(number: int, fitted: bool) -> bool:
    """Only odd numbers are used. A third of those are fitted on."""
    return number % 2 == 1 and (number % 3 == 0) == fitted


def framed(photo: Image, rng: Generator) -> Image:
    """Give a tight crop the margin that a detector needs."""
    width, border = round(rng.uniform(0.2, 0.4) * max(photo.shape)), int(rng.choice(_BORDERS))
    grey = [int(rng.integers(256))] * 3
    padded = cv2.copyMakeBorder(photo, width, width, width, width, border, value=grey)
    return np.asarray(padded, np.uint8)


def poor(photo: Image, rng: Generator) -> Image:
    """Shrink, blur and compress a photo, as a distant camera or a chat program does."""
    scale = np.exp(rng.uniform(np.log(0.19), np.log(0.5))) * 250 / max(photo.shape)
    small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.2:
        small = cv2.GaussianBlur(small, (0, 0), rng.uniform(0.3, 0.9))
    if rng.random() < 0.15:
        small = grey(np.asarray(small, np.uint8), rng)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(10, 55))]
    packed = cv2.imencode(".jpg", small[..., ::-1], quality)[1]
    small = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))[..., ::-1]
    enlarging = int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
    return np.asarray(cv2.resize(small, photo.shape[1::-1], interpolation=enlarging), np.uint8)


def bulged(photo: Image, zoom: float, bulge: float, centre: Sequence[float] = (0, 0)) -> Image:
    """Give a photo the barrel distortion of a wide-angle lens that is close to the face.

    Args:
        zoom: the share of the photo's width that the result would show without the bulge.
        centre: the lens's axis as (y, x), from -1 to 1.
    """
    half = np.array(photo.shape[:2])[:, None, None] / 2
    axis = np.array(centre)[:, None, None]
    away = np.indices(photo.shape[:2]) / half - 1 - axis
    source = away * (zoom + bulge * (away**2).sum(axis=0)) + axis * zoom
    y, x = ((source + 1) * half).astype(np.float32)
    return np.asarray(cv2.remap(photo, x, y, cv2.INTER_LINEAR), np.uint8)


def wide(photo: Image, rng: Generator) -> Image:
    centre = rng.uniform(-0.15, 0.15, 2).tolist()
    return bulged(photo, rng.uniform(0.5, 0.7), rng.uniform(0.2, 0.8), centre)


def grey(photo: Image, rng: Generator) -> Image:
    levels = 255 * (cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) / 255) ** rng.uniform(0.7, 1.6)
    return np.dstack([levels.astype(np.uint8)] * 3)


def _covered(locator: Locator, shapes: Sequence[str], photo: Image, rng: Generator) -> Image:
    for face in locator.locate(photo, limit=1):
        mesh = transform(face.mesh[:, :2], face.to_photo)
        photo = cover(photo, mesh, str(rng.choice(shapes)), rng)[0]
    return photo


def changes() -> dict[str, Change]:
    covered = partial(_covered, locator_for())
    return {
        "framed": framed,
        "poor": poor,
        "grey": grey,
        "wide": wide,
        "mask": partial(covered, ("mask", "lower band")),
        "sunglasses": partial(covered, ("sunglasses", "eye band")),
        "hand": partial(covered, ("block", "hand")),
    }


def faces_of(
    extractor: Extractor, cache: SignatureCache, samples: Sequence[Sample], *names: str
) -> tuple[Signatures, list[Sample]]:
    """Give the usable faces of photos after these changes, and the samples that had one."""
    known, variant = changes(), f"cohort {_VERSION}: {' '.join(names)}"

    def changed(path: Path, photo: Image) -> Image:
        rng = np.random.default_rng(zlib.crc32(f"{variant} {path.name}".encode()))
        for name in names:
            photo = known[name](photo, rng)
        return photo

    photos = extract_cached(
        extractor,
        [str(sample.source) for sample in samples],
        cache=cache,
        limit=1,
        transform=changed if names else None,
        variant=variant if names else "",
    )
    found = [
        (photo.faces[0].signature, sample)
        for sample, photo in zip(samples, photos, strict=True)
        if photo.faces and not photo.faces[0].flaw
    ]
    return Signatures.concat(face for face, _ in found), [sample for _, sample in found]

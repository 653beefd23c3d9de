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
from facesig.workflows.extraction import extract_cached

Change = Callable[[Image, Generator], Image]

_VERSION = 1  # of the pixels made here, for the signature cache
_BORDERS = cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE


def calibrates(person: str, reserved: Collection[str]) -> bool:
    """Split LFW's people in two by name. Those that don't calibrate are for measuring."""
    return person not in reserved and zlib.crc32(person.encode()) % 2 == 0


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

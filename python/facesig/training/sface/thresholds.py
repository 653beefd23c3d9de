"""Fits the recipe's thresholds: on bare and covered LFW faces, then on photos from one camera."""

import logging
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from facesig._files import replacing
from facesig.calibration import Calibration, Table
from facesig.datasets import Sample, list_people
from facesig.faces._nets import Image
from facesig.faces.align import transform
from facesig.faces.decode import decode
from facesig.recipes import Extractor
from facesig.recipes.trained import CALIBRATION
from facesig.signatures import Signatures
from facesig.training.calibrate import fit_calibration
from facesig.training.sface.paint import cover
from facesig.training.textures import some_of_each

logger = logging.getLogger(__name__)

# Each group of covers, and how many people get one. Everybody also appears bare.
_COVERS = (
    (("mask", "lower band"), 1600),
    (("sunglasses", "eye band"), 600),
    (("block", "hand"), 500),
)
_CAMERA_PHOTOS = 3  # of each person
# LFW lists some people twice and holds twins. They count as strangers here, and raise the tail.
_BARE_RATE = 0.013
_COVERED_RATE = 0.005  # these covers are fewer, and painted, so their tail is less well known
_TOO_FEW_TO_SHOW = 3  # people


def calibrates(person: str, reserved: Collection[str]) -> bool:
    """Split LFW's people in two by name. Those that don't calibrate are for measuring."""
    return person not in reserved and zlib.crc32(person.encode()) % 2 == 0


def calibrate(lfw: Path, exclude: Path, cameras: Sequence[Path], out: Path, work: Path) -> None:
    """Write the calibration for the weights in `out`."""
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    extractor = Extractor(out)
    matchers = extractor.recipe.matchers().values()
    reserved = {sample.person for sample in list_people(exclude)}
    chosen = [sample for sample in some_of_each(lfw, 1) if calibrates(sample.person, reserved)]
    parts = [_extract(extractor, chosen, work / "bare.npz")]
    for shapes, count in _COVERS:
        rng = np.random.default_rng(count)
        some = [chosen[row] for row in rng.permutation(len(chosen))[:count]]
        covering = partial(_covered, extractor, shapes)
        parts.append(_extract(extractor, some, work / f"{shapes[0]}.npz", covering))
    signatures, people = zip(*parts, strict=True)
    fit = partial(fit_calibration, Signatures.concat(signatures), np.hstack(people))
    bare, covered = (
        fit(matchers=matchers, false_match_rate=r) for r in (_BARE_RATE, _COVERED_RATE)
    )
    result = replace(
        bare,
        tables={key: (*covered.tables[key][:-1], rows[-1]) for key, rows in bare.tables.items()},
        view_tables={
            key: (rows[0], *covered.view_tables[key][1:]) for key, rows in bare.view_tables.items()
        },
    )
    for folder in cameras:
        photos = some_of_each(folder, _CAMERA_PHOTOS)
        alike, names = _extract(extractor, photos, work / f"{folder.name}.npz")
        local = fit_calibration(alike.with_calibration(bare), names, matchers=matchers)
        result = _stricter(result, local)
    with replacing(out / CALIBRATION) as file:
        file.write(result.to_json().encode() + b"\n")


def _stricter(general: Calibration, local: Calibration) -> Calibration:
    """Raise thresholds to what the smallest galleries need when one camera took every photo.

    A larger gallery shows by itself that its people look alike. The set has no covered faces, so
    their views are only held to its threshold for a single pair.
    """
    tables, view_tables = {}, dict(general.view_tables)
    for key, rows in general.tables.items():
        bare = local.tables[key][-1]
        floor = np.minimum(bare, bare[local.sizes.index(_TOO_FEW_TO_SHOW)])
        tables[key] = _at_least(rows, floor)
        if by_view := view_tables.get(key):
            view_tables[key] = _at_least(by_view[:1], floor) + _at_least(by_view[1:], floor[0])
    return replace(general, tables=tables, view_tables=view_tables)


def _at_least(rows: Table, floor: Any) -> Table:
    return tuple(tuple(np.maximum(row, floor).tolist()) for row in rows)


def _covered(extractor: Extractor, shapes: Sequence[str], path: Path) -> Image:
    rng, photo = np.random.default_rng(zlib.crc32(path.name.encode())), decode(path)
    for face in extractor.locate(photo, limit=1):
        mesh = transform(face.mesh[:, :2], face.to_photo)
        photo = cover(photo, mesh, str(rng.choice(shapes)), rng)[0]
    return photo


def _extract(
    extractor: Extractor,
    samples: Sequence[Sample],
    cache: Path,
    read: Callable[[Path], Image] = decode,
) -> tuple[Signatures, Any]:
    cache = cache.with_stem(f"{cache.stem}-{extractor.recipe.name}")
    if not cache.exists():
        logger.info("extracting %d photos into %s", len(samples), cache)
        photos = extractor.extract_many(
            (partial(read, Path(str(sample.source))) for sample in samples), limit=1
        )
        found = [(s, p.faces[0]) for s, p in zip(samples, photos, strict=True) if p.faces]
        signatures = Signatures.concat(face.signature for _, face in found).with_calibration(None)
        signatures.save(cache, extra={"people": [sample.person for sample, _ in found]})
    with np.load(cache) as arrays:
        return Signatures.load(cache), arrays["people"]

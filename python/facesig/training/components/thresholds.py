"""Fits thresholds that hold whichever components a pair of faces is compared by."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from facesig import kernels
from facesig._arrays import Flags, Floats
from facesig.calibration import Calibration, Table
from facesig.datasets import Sample, list_people
from facesig.faces._nets import Image
from facesig.faces.align import transform
from facesig.faces.decode import decode
from facesig.faces.locate import Locator
from facesig.matcher import Matcher, only_patches
from facesig.recipes import components
from facesig.recipes.components.networks import Networks
from facesig.signatures import Signatures
from facesig.training.calibrate import SIZES, Row, tail
from facesig.training.components.faces import Faces, find_faces, readers_of
from facesig.training.progress import Progress
from facesig.training.sface.paint import cover
from facesig.training.sface.thresholds import calibrates
from facesig.training.textures import some_of_each

_KEY = "patches"  # without attributes, every setting of Matcher has this one
_RATES = 0.005 / np.array(SIZES)  # of strangers named: half of the promise, as in fit_calibration
_BARE = "11111111", "11111110", "11111101", "11111100"  # with or without whiskers and marks
_CHOICES = (
    "11110000",  # what a mask leaves
    *("11000000", "00110000", "00001000", "00000100"),  # one feature, as a user may choose it
)
_VIEWS = (*_BARE, *_CHOICES)
_COVERS = ("mask",) * 400 + ("sunglasses",) * 250
_MOST_FACES, _FEWEST_FACES = 1500, 50
_TUNED_FACES = 700
_NEARLY_1 = 1 - 1e-6
_CAMERA_PHOTOS = 3  # of each person
_TOO_FEW_TO_SHOW = 3  # people, that one camera makes them alike
_MOST_FROM_ONE_CAMERA = 30  # entries whose thresholds the sets are large enough to check
# Tuned to n people, strangers' top scores rise by up to this over n, in Fisher's z.
# `python benchmarks/components_tuning.py` measures that.
_DRAWN_IN = 0.5


def shipped_thresholds(
    folder: Path, lfw: Path, exclude: Path, cameras: Sequence[Path], work: Path, progress: Progress
) -> Calibration:
    """Fit on bare and covered LFW faces, then raise for small galleries from one camera."""
    networks, finder = components.networks_in(folder), components.finder_for("asm")

    def signed(name: str, photos: Any, labels: Sequence[str]) -> tuple[Signatures, Any]:
        if not (path := work / f"components-{name}.npz").exists():
            found = find_faces(photos, labels, finder, detect=True, stage=name, progress=progress)
            found.save(path)
        faces = Faces.load(path)
        return faces.signed(networks), faces.people

    reserved = {sample.person for sample in list_people(exclude)}
    chosen = [sample for sample in some_of_each(lfw, 1) if calibrates(sample.person, reserved)]
    photos, labels = readers_of(chosen)
    locator = Locator()
    for row, shape in enumerate(_COVERS[: len(chosen) // 2]):
        photos[row] = partial(_covered, locator, shape, chosen[row])
    fitted = for_any_subset(*signed("lfw", photos, labels))
    for camera in cameras:
        alike = signed(camera.name, *readers_of(some_of_each(camera, _CAMERA_PHOTOS)))
        fitted = for_one_camera(fitted, *alike)
        for view in _CHOICES:
            fitted = for_choice_on_one_camera(fitted, view, *alike)
    return fitted


def for_any_subset(signatures: Signatures, people: Any) -> Calibration:
    """Give each count the thresholds of its worst components, since a user may pick any."""
    visible, patches = signatures.visible, signatures.space.patches

    def needed(subset: Flags, among: Any) -> Row:
        having = np.flatnonzero(among)[-_MOST_FACES:]
        features, own = signatures.features[having][:, subset], people[having]
        scores = kernels.patch_cosine(features, features)[own[:, None] < own]
        return _tail(scores, len(np.unique(own)))

    rows, by_subset = np.full((patches, len(SIZES)), -1.0), {}
    for flags in product((False, True), repeat=patches):
        subset = np.array(flags)
        if subset.any() and (among := visible[:, subset].all(axis=1)).sum() >= _FEWEST_FACES:
            by_subset[flags] = needed(subset, among)
            # Faces that show nothing else are covered, and the covers' edges look alike.
            if (covered := (visible == subset).all(axis=1)).sum() >= _FEWEST_FACES:
                by_subset[flags] = np.maximum(by_subset[flags], needed(subset, covered))
            rows[subset.sum() - 1] = np.maximum(rows[subset.sum() - 1], by_subset[flags])
    for count in range(1, patches):  # too few faces showed this many
        rows[count] = np.where(rows[count] > -1, rows[count], rows[count - 1])
    views = list(map(_flags, _VIEWS))
    shared = (probe & entry for probe, entry in product(views, repeat=2))
    by_view = [by_subset.get(tuple(both), rows[both.sum() - 1]) for both in shared]
    usual = np.quantile(_strangers(signatures[-_MOST_FACES:], people[-_MOST_FACES:]), [0.54, 0.97])
    usual_scores = {_KEY: tuple(usual.astype(np.float64).round(4).tolist())}
    return Calibration(SIZES, {_KEY: _table(rows)}, _VIEWS, {_KEY: _table(by_view)}, usual_scores)


def for_one_camera(fitted: Calibration, signatures: Signatures, people: Any) -> Calibration:
    """Raise the smallest galleries' thresholds. A larger one shows that its people look alike."""
    allowances = dict.fromkeys(SIZES[: SIZES.index(_TOO_FEW_TO_SHOW) + 1], 0.0)
    pairs = people[:, None] < people
    return _raised(fitted, _rises(fitted, signatures, signatures, people, pairs, allowances))


def for_choice_on_one_camera(
    fitted: Calibration, view: str, signatures: Signatures, people: Any
) -> Calibration:
    """Raise one view's thresholds: a gallery's allowance is for whole faces, and falls short."""
    flags, median = _flags(view), float(np.median(_strangers(signatures, people)))
    allowances = {
        size: fitted.allowance(_KEY, median, size // _CAMERA_PHOTOS)
        for size in SIZES[: SIZES.index(_MOST_FROM_ONE_CAMERA) + 1]
    }
    probes, pairs = only_patches(signatures, flags), people[:, None] != people
    rises = _rises(fitted, probes, signatures, people, pairs, allowances)
    own = [(_flags(a) & _flags(b) == flags).all() for a, b in product(fitted.views, repeat=2)]
    higher = _raised(fitted, rises).view_tables[_KEY]
    rows = np.where(np.array(own)[:, None], higher, fitted.view_tables[_KEY])
    return replace(fitted, view_tables={_KEY: _table(rows)})


def _rises(
    fitted: Calibration,
    probes: Signatures,
    entries: Signatures,
    people: Any,
    pairs: Flags,
    allowances: Mapping[int, float],
) -> Row:
    """Give the z that each gallery size lacks, beyond its allowance, to keep these pairs apart."""
    scores, rises = Matcher().scores(probes, entries), np.zeros(len(SIZES))
    pairs = pairs & np.isfinite(scores)
    for size, allowance in allowances.items():
        levels = fitted.thresholds(_KEY, probes.visible[:, None], entries.visible, size) + allowance
        margins, at = _stretched(scores[pairs]) - _stretched(levels[pairs]), SIZES.index(size)
        rises[at] = max(0, tail(margins, _RATES, len(np.unique(people)))[at])
    return rises


def after_tuning(
    start: Calibration | None, before: Networks, after: Networks, faces: Faces
) -> Calibration | None:
    """Raise the thresholds that training started with, by what it does to strangers.

    The people trained on have been pushed apart, and strangers have not. So a gallery of them no
    longer shows how alike one camera makes people, and its usual scores are lowered to match.
    """
    if start is None:
        return None
    some = faces.some(_TUNED_FACES)
    was, now = (
        np.quantile(_strangers(some.signed(networks), some.people), [0.5, 0.99])
        for networks in (before, after)
    )
    rise = max(_DRAWN_IN / (faces.people.max() + 1), _stretched(now[1]) - _stretched(was[1]))
    drop = max(0.0, float(was[0] - now[0]))
    usual = {
        key: (round(low - drop, 4), round(high - drop, 4))
        for key, (low, high) in start.usual.items()
    }
    return replace(_raised(start, rise), usual=usual)


def _flags(view: str) -> Flags:
    return np.array([flag == "1" for flag in view])


def _strangers(signatures: Signatures, people: Any) -> Floats:
    return np.asarray(Matcher().scores(signatures, signatures)[people[:, None] != people].clip(-1))


def _stretched(cosines: Any) -> Any:
    """Fisher's z. Cosines pile up below 1, but their z has a tail that can be extrapolated."""
    return np.arctanh(np.clip(np.asarray(cosines, np.float64), -_NEARLY_1, _NEARLY_1))


def _tail(cosines: Floats, people: int) -> Row:
    return np.tanh(tail(_stretched(cosines), _RATES, people))


def _raised(calibration: Calibration, rises: Any) -> Calibration:
    """Add to the thresholds' z. A larger gallery never needs less than a smaller one."""

    def raised(tables: Mapping[str, Table]) -> dict[str, Table]:
        return {
            key: _table(np.maximum.accumulate(np.tanh(_stretched(rows) + rises), axis=1))
            for key, rows in tables.items()
        }

    tables, by_view = raised(calibration.tables), raised(calibration.view_tables)
    return replace(calibration, tables=tables, view_tables=by_view)


def _table(rows: Any) -> Table:
    return tuple(map(tuple, np.round(rows, 4).tolist()))


def _covered(locator: Locator, shape: str, sample: Sample) -> Image:
    chance = np.random.default_rng(zlib.crc32(sample.name.encode()))
    photo = decode(sample.source or b"")
    for face in locator.locate(photo, limit=1):
        photo = cover(photo, transform(face.mesh[:, :2], face.to_photo), shape, chance)[0]
    return photo

"""Fits the offsets on faces of every kind, and the thresholds on people whose names are known."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from facesig.calibration import Calibration
from facesig.datasets import Sample, list_people
from facesig.datasets.utkface import FITTED_DIGITS, list_utkface
from facesig.decision.fit import fit_calibration, fit_one_camera
from facesig.matcher import only_patches, patches_called
from facesig.matchers.pool import Pool
from facesig.recipes import Extractor
from facesig.signatures import Signatures
from facesig.training.cohort.photos import calibrates, faces_of, list_fgnet, list_fiw
from facesig.training.samples import some_of_each
from facesig.workflows.cache import SignatureCache

Faces = tuple[Signatures, list[Sample]]


_CAMERA_PHOTOS = 6  # of each person
_FAMILY_PHOTOS = 3  # of each member
_WIDE = 120  # faces through a wide-angle lens
_CHOOSERS = 400  # people who stand for each choice of patches


def fit_on_public_faces(
    extractor: Extractor,
    cache: SignatureCache,
    lfw: Path,
    utk: Path,
    fgnet: Path | None,
    fiw: Path | None,
    exclude: Path,
    cameras: Sequence[Path],
    *,
    level_on: Path | None,
    smallest: int,
    choices: Sequence[str],
    every: int,
) -> Calibration:
    """Give the calibration, from the plain named photos and every `every`th of the others."""

    def faces(samples: Sequence[Sample], *changes: str) -> list[Faces]:
        return [faces_of(extractor, cache, samples[::every], *changes)] if samples else []

    def filmed_by(camera: Path) -> Faces:
        return faces_of(extractor, cache, some_of_each(camera, _CAMERA_PHOTOS))

    reserved = {sample.person for sample in list_people(exclude)}
    named = [sample for sample in some_of_each(lfw, 1) if calibrates(sample.person, reserved)]
    # The young and the old are few, and resemble each other most, so most changes are of them.
    everybody = list_utkface(utk, FITTED_DIGITS)
    middle = [sample for sample in everybody if 13 <= int(sample.name.split("_")[0]) < 60]
    ends = [sample for sample in everybody if not 13 <= int(sample.name.split("_")[0]) < 60]
    bare = faces_of(extractor, cache, named)
    patches = [patch.name for patch in extractor.recipe.patches]
    labelled = [
        bare,
        *faces(named[:1200], "mask"),
        *faces(named[1200:1700], "sunglasses"),
        *faces(named[1700:2000], "hand"),
    ]
    for choice in choices:
        chosen = only_patches(bare[0][:_CHOOSERS], patches_called(choice.split(","), patches))
        labelled.append((chosen, bare[1][:_CHOOSERS]))
    # UTKFace repeats people without saying so, which would spoil a tail but not an offset.
    cohort = [
        *faces(ends + middle, "framed"),
        *faces(named, "poor"),
        *faces(named[2000:2400], "grey"),
        *faces(ends[:450] + middle[:250], "framed", "poor"),
        *faces(ends[450:800] + middle[250:400], "framed", "mask"),
        *faces(list_fgnet(fgnet, fitted=True) if fgnet else []),
        *faces(list_fiw(fiw, fitted=True, each=_FAMILY_PHOTOS) if fiw else [], "framed"),
        # The more of a kind the cohort has, the larger its offsets, so a few of these are enough.
        *faces(named[-_WIDE:], "wide"),
    ]
    signatures, people = _joined(labelled)
    matchers = extractor.recipe.matchers().values()
    fit = partial(fit_calibration, matchers=matchers, smallest=smallest)
    fitted = fit(signatures, people, cohort=_joined(cohort))
    if level_on:
        signatures, people = _joined([filmed_by(level_on)])
        fitted = fit(signatures.with_calibration(fitted), people)
    factors = []
    for camera in cameras:
        filmed, names = _joined([filmed_by(camera)])
        who = np.unique(names, return_inverse=True)[1]
        pools = (Pool(filmed[who == person]) for person in range(who.max() + 1))
        tracks = Signatures.concat(pool.signature() for pool in pools)
        factors += [fit_one_camera(fitted, tracks, filmed, who, matcher) for matcher in matchers]
    return replace(fitted, one_camera=max(factors))


def _joined(parts: Sequence[Faces]) -> tuple[Signatures, list[str]]:
    signatures = Signatures.concat(faces for faces, _ in parts).with_calibration(None)
    return signatures, [sample.person for _, samples in parts for sample in samples]

"""Fits thresholds to a user's own people, and checks such a fit on people left out of it."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from facesig._files import StrPath
from facesig.calibration import Calibration
from facesig.datasets import Embeddings, Sample, list_people, read_embeddings, split_people
from facesig.datasets._lists import normal
from facesig.datasets.folders import named_photos
from facesig.decision.fit import against_relatives, fit_calibration, showing
from facesig.decision.rule import people_of
from facesig.errors import FacesigError, FormatError
from facesig.evaluation.inputs.extraction import require_files
from facesig.evaluation.metrics.resampling import Estimate
from facesig.evaluation.run import evaluate
from facesig.gallery import Gallery
from facesig.matcher import Matcher, named_matchers
from facesig.recipes import Extractor
from facesig.recipes.registry import copy_recipe, source_of
from facesig.recipes.trained import write_calibration
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.photos.main_face import usable_main_face
from facesig.workflows.progress import Progress

logger = logging.getLogger(__name__)

CalibrationSet = tuple[Signatures, list[Any]]  # the signatures, and each one's person

_SIZES = (1, 10, 100, 1000, 10_000, 100_000)
_CHECKED = ("strangers_named", "named", "misnamed")


class Calibrated(NamedTuple):
    """A new calibration, and what it rests on.

    Attributes:
        thresholds: by matcher, then by gallery size, for two faces seen whole.
        check: how a calibration fitted to half of the people did on the others, of whom half were
            enrolled with one photo. Empty if there are too few people for that.
    """

    calibration: Calibration
    false_match_rate: float
    people: int
    faces: int
    thresholds: Mapping[str, Mapping[int, float]]
    check: Mapping[str, Estimate]

    def to_dict(self) -> dict[str, Any]:
        check = {name: figure._asdict() for name, figure in self.check.items()}
        return {k: v for k, v in self._asdict().items() if k != "calibration"} | {"check": check}


def from_photos(
    source: Path, extractor: Extractor, cache: SignatureCache | None, progress: Progress | None
) -> CalibrationSet:
    """Take the faces that enrolling would, from a folder or a CSV list of path and person."""
    if source.is_dir():
        labels = {photo.path: photo.label for photo in named_photos([source])}
    else:
        require_files(samples := list_people(source))
        labels = {s.source: s.person for s in samples if isinstance(s.source, Path)}
    found = []
    for photo in extract_cached(extractor, labels, cache=cache, progress=progress):
        if isinstance(face := usable_main_face(photo), str):
            logger.warning("skipped %s: %s", photo.path, face)
        else:
            found.append((face.signature, labels[photo.path]))
    if not found:
        raise FacesigError(f"{source} has no photo with a usable face")
    return Signatures.concat(signature for signature, _ in found), [label for _, label in found]


def from_npz(path: Path) -> CalibrationSet:
    """Take the array `labels`, or else each path's folder. Bystanders in a photo are left out."""
    _, paths, signatures = read_embeddings(path, numbered=True)
    with np.load(path) as arrays:
        labels = arrays["labels"].tolist() if "labels" in arrays else None
    labels = labels or [PurePosixPath(normal(name)).parent.name for name in paths]
    if len(labels) != len(signatures) or not any(label != "" for label in labels):
        raise FormatError(f"{path} needs an array 'labels', with a person for each signature")
    main = np.sort(np.unique(np.array(paths), return_index=True)[1])
    return signatures[main], [labels[row] for row in main]


def from_gallery(gallery: Gallery) -> CalibrationSet:
    if not len(gallery):
        raise FacesigError("the gallery is empty")
    ids, labels, *_ = gallery.entries()
    named = np.not_equal(labels, np.array(None))
    rows = named if named.any() else ~named  # beside labels, an entry without one may be anybody
    return gallery.get(ids[rows]), people_of(labels[rows]).tolist()


def calibrate(
    signatures: Signatures,
    labels: Sequence[Any],
    *,
    false_match_rate: float = 0.01,
    matchers: Mapping[str, Matcher] | None = None,
) -> Calibrated:
    """Fit thresholds at which a gallery of any size names at most this share of strangers."""
    if len(labels) != len(signatures):
        raise ValueError(f"there are {len(labels)} labels for {len(signatures)} signatures")
    matchers = matchers or named_matchers()
    usable = showing(signatures) & np.array([one not in (None, "") for one in labels], bool)
    signatures, people = signatures[usable], np.array([str(label) for label in labels])[usable]
    by_key = {matcher.key_for(signatures): matcher for matcher in matchers.values()}

    def fit(rows: Any) -> Calibration:
        fitted = fit_calibration(
            signatures[rows],
            people[rows],
            matchers=by_key.values(),
            false_match_rate=false_match_rate,
        )
        return against_relatives(fitted)

    calibration = fit(slice(None))
    whole = np.ones(signatures.space.patches, np.bool_)
    thresholds = {
        key: {size: float(calibration.thresholds(key, whole, whole, size)) for size in _SIZES}
        for key in by_key
    }
    names = np.unique(people)
    half = np.isin(people, np.random.default_rng(0).permutation(names)[::2])
    try:
        others = signatures[~half].with_calibration(fit(half))
        check = _check(others, people[~half], by_key.get("combined") or next(iter(by_key.values())))
    except ValueError:  # too few people to halve, or nobody with a second photo
        check = {}
    return Calibrated(calibration, false_match_rate, len(names), len(people), thresholds, check)


def _check(signatures: Signatures, people: Any, matcher: Matcher) -> dict[str, Estimate]:
    samples = [Sample(str(row), str(person)) for row, person in enumerate(people)]
    search = split_people(samples, name="check", enrol=1, strangers=0.5)
    embeddings = Embeddings("check", [sample.name for sample in samples], signatures)
    metrics = evaluate(search, embeddings=embeddings, matcher=matcher).metrics
    return {name: metrics[name] for name in _CHECKED if name in metrics}


def check_recipe_folder(recipe: str, folder: StrPath) -> None:
    """Refuse a folder that holds anything but this recipe, before any work is done."""
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()) and folder.resolve() != source_of(recipe):
        raise FacesigError(
            f"{folder} is not empty: name a new folder, or give it as the recipe too"
        )


def save_recipe(recipe: str, calibration: Calibration, folder: StrPath) -> None:
    """Make `folder` a recipe: the one given by name, folder or file, with this calibration."""
    check_recipe_folder(recipe, folder)
    copy_recipe(recipe, Path(folder))
    write_calibration(Path(folder), calibration)

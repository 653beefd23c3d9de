"""Gathers signatures with their people's names: from photos, a `.npz` file or a gallery."""

import logging
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from facesig.datasets import list_people, read_embeddings
from facesig.datasets._lists import normal
from facesig.datasets.folders import named_photos
from facesig.decision.rule import people_of
from facesig.errors import FacesigError, FormatError
from facesig.evaluation.extraction import require_files
from facesig.gallery import Gallery
from facesig.recipes import Extractor
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.extraction import extract_cached
from facesig.workflows.progress import Progress
from facesig.workflows.subject import subject

logger = logging.getLogger(__name__)

CalibrationSet = tuple[Signatures, list[Any]]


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
        if isinstance(face := subject(photo), str):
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

"""Makes the gallery of the people to search for, and the extractor that goes with it."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from facesig.datasets.folders import VIDEO_SUFFIXES, find_photos
from facesig.errors import FacesigError
from facesig.gallery import Gallery
from facesig.recipes import Extractor, Photo
from facesig.workflows.cache import SignatureCache
from facesig.workflows.enrolment.known import enrol_folder
from facesig.workflows.people.recipe_source import recalled
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.photos.main_face import usable_main_face
from facesig.workflows.progress import Progress

logger = logging.getLogger(__name__)


def wanted(
    known: Any,
    extractor: Extractor,
    *,
    exclude: Sequence[str] = (),
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Gallery:
    """Make a gallery of a folder of people, or of the main face of a photo's file or array."""
    if isinstance(known, str | os.PathLike):
        if Path(known).is_dir():
            return enrol_folder(known, extractor, exclude=exclude, cache=cache, progress=progress)
        if Path(known).suffix.lower() in VIDEO_SUFFIXES:
            raise FacesigError(f"{known} is a video: give a photo of the person to find first")
        (photo,) = extract_cached(extractor, find_photos([known]), cache=cache)
        label, source = Path(known).stem, os.fspath(known)
    else:
        photo, label, source = Photo(None, extractor.extract(known)), None, None
    face = usable_main_face(photo, drop_weak=True)
    if isinstance(face, str):
        raise FacesigError(f"can't search for the person in {source or 'the photo'}: {face}")
    if len(photo.faces) > 1:
        logger.info("searching for the face at %d %d %d %d, the photo's main one", *face.box)
    gallery = Gallery()
    gallery.add(face.signature, labels=label, sources=source)
    return gallery


def extractor_for(gallery: Gallery) -> Extractor:
    """Give an extractor of the recipe that made a gallery's signatures."""
    if gallery.space is None or gallery.recipe is None:
        raise ValueError("the signatures name no recipe, so faces can't be compared with them")
    source = recalled(gallery.path, gallery.recipe) if gallery.path else None
    return Extractor(source or gallery.recipe, attributes=bool(gallery.space.attributes))

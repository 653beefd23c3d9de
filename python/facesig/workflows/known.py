"""Makes a gallery in memory of a folder of `Name/*.jpg` or `Name.jpg`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from facesig._files import StrPath
from facesig.datasets.folders import named_photos
from facesig.errors import FacesigError
from facesig.gallery import Gallery
from facesig.recipes import Extractor
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster.naming import enrol_groups, named_groups
from facesig.workflows.cluster.sorted_folder import is_sorted_folder
from facesig.workflows.enrolment import enrol
from facesig.workflows.progress import Progress

logger = logging.getLogger(__name__)


def enrol_folder(
    folder: StrPath,
    extractor: Extractor,
    *,
    exclude: Sequence[str] = (),
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Gallery:
    """Enrol a folder as `facesig enroll` would.

    Raises:
        FacesigError: nobody could be enrolled, or the folder is not laid out by person.
    """
    gallery = Gallery()
    if is_sorted_folder(Path(folder)):
        named = named_groups(Path(folder), gallery, exclude)
        names = {group.name for group in named.groups} | {photo.label for photo in named.photos}
        rows = enrol_groups(gallery, named, extractor, cache=cache, progress=progress)
    elif photos := named_photos([folder], exclude=exclude):
        names = {photo.label for photo in photos}
        rows = enrol(gallery, photos, extractor, cache=cache, progress=progress, lookalikes=False)
    else:
        raise FacesigError(
            f"{folder} has no photos: give it Name/*.jpg or Name.jpg for each person"
        )
    if not (enrolled := {row.label for row in rows if row.status != "skipped"}):
        raise FacesigError(f"nobody could be enrolled from {folder}: every photo was skipped")
    if missing := sorted(names - enrolled):
        logger.warning("not enrolled, for want of a usable photo: %s", ", ".join(missing))
    return gallery

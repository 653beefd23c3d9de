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
from facesig.workflows.cluster.sorting import is_sorted_folder
from facesig.workflows.enrolment import enrol
from facesig.workflows.naming import enrol_tagged, read_tagged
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
        (tagged,), _ = read_tagged([Path(folder)], gallery, exclude=exclude, cache=cache)
        names = tagged.names
        rows = enrol_tagged(gallery, tagged, extractor, cache=cache, progress=progress)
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

"""Enrols the people in a folder of `Name/*.jpg` or `Name.jpg`."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from facesig import recipes
from facesig._files import StrPath
from facesig.errors import FacesigError
from facesig.gallery import Gallery
from facesig.recipes import Extractor, Face, Photo
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.extraction import Progress, blocks, extract_cached
from facesig.workflows.photos import find_photos

logger = logging.getLogger(__name__)


def labelled_photos(folder: StrPath) -> list[tuple[str, Path]]:
    """Give each photo with its person: the name of its top folder, or else of its file."""
    root = Path(folder)
    labelled = []
    for path in find_photos([root]):
        parts = path.parts[len(root.parts) :]
        name = parts[0] if len(parts) > 1 else path.stem
        # macOS spells accents apart from their letters, and other systems join them.
        labelled.append((unicodedata.normalize("NFC", name), path))
    _warn_if_one_level_up(root, [path for _, path in labelled])
    return labelled


def _warn_if_one_level_up(root: Path, paths: Sequence[Path]) -> None:
    """An unpacked archive often adds a folder, whose name everybody in it would then get."""
    folders = {path.parent.parts[len(root.parts) :][:2] for path in paths}
    if len(folders) > 1 and len(tops := {parts[:1] for parts in folders}) == 1:
        (name,) = tops.pop()
        logger.warning(
            "every photo is taken as one person, %r. If its folders are people, give %s instead",
            name,
            root / name,
        )


def subject(photo: Photo) -> Face | str:
    """Give the one face that a photo is of, or the reason why there is none to rely on."""
    if photo.error is not None:
        return photo.error
    if not photo.faces:
        return "no face was found"
    face = recipes.main_face(photo.faces)
    if face is None:
        return f"it shows {len(photo.faces)} faces, and none is clearly the main one: crop it"
    return f"its face is not usable: {face.flaw}" if face.flaw else face


def main_face(photo: Photo) -> Face | None:
    """Give the face to enrol from a photo, or warn that it is skipped."""
    face = subject(photo)
    if isinstance(face, str):
        logger.warning("skipped %s: %s", photo.path, face)
        return None
    return face


def enrol_folder(
    folder: StrPath,
    extractor: Extractor,
    *,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> Gallery:
    """Make a gallery in memory from the main face of each photo in a folder.

    Raises:
        FacesigError: nobody could be enrolled.
    """
    labels = {path: label for label, path in labelled_photos(folder)}
    if not labels:
        raise FacesigError(
            f"{folder} has no photos: give it Name/*.jpg or Name.jpg for each person"
        )
    photos = extract_cached(
        extractor, labels, cache=cache, progress=progress, description="Enrolling"
    )
    gallery = Gallery()
    for block in blocks(_usable(photos, labels), 256):
        gallery.add(
            Signatures.concat(face.signature for _, face in block),
            labels=[labels[path] for path, _ in block],
            sources=[str(path) for path, _ in block],
        )
    if not len(gallery):
        raise FacesigError(f"nobody could be enrolled from {folder}: no photo has a usable face")
    if missing := sorted(set(labels.values()).difference(gallery.labels)):
        logger.warning("not enrolled, for want of a usable photo: %s", ", ".join(missing))
    return gallery


def _usable(photos: Iterable[Photo], labels: Mapping[Path, str]) -> Iterator[tuple[Path, Face]]:
    first_with: dict[int, Path] = {}
    for photo in photos:
        if face := main_face(photo):
            first = first_with.setdefault(hash(face.signature.features.tobytes()), photo.path)
            if labels[first] != labels[photo.path]:
                logger.warning("one photo is under two names: %s and %s", first, photo.path)
            yield photo.path, face

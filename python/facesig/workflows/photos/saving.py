"""Saves extracted faces for other tools: signatures as `.npz`, aligned crops as PNG."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from facesig._files import StrPath
from facesig.errors import FacesigError, needs_extra
from facesig.faces.align import aligned_crop
from facesig.media.decode import decode
from facesig.recipes import Face, Photo
from facesig.signatures import Signatures

with needs_extra("photos"):
    from PIL import Image


def save_faces(path: StrPath, found: Sequence[tuple[Path, Face]]) -> None:
    """Write signatures that `Signatures.load` reads, and beside them where each came from."""
    faces = [face for _, face in found]
    folders = [_absolute(photo).parent.name for photo, _ in found]
    extra = {
        "paths": np.array([str(photo) for photo, _ in found]),
        "labels": np.array([unicodedata.normalize("NFC", name) for name in folders]),
        "boxes": np.array([face.box for face in faces], np.float32),
        "confidences": np.array([face.confidence for face in faces], np.float32),
        "landmarks": np.array([face.landmarks for face in faces], np.float32),
        "poses": np.array([(f.pose.yaw, f.pose.pitch, f.pose.roll) for f in faces], np.float32),
        "attribute_names": np.array(faces[0].attribute_names, np.str_),
    }
    Signatures.concat(face.signature for face in faces).save(path, extra=extra)


class CropFolder:
    """A new folder of aligned crops, laid out as the photos are below `roots`."""

    def __init__(self, folder: StrPath, roots: Iterable[Path], *, size: int = 112) -> None:
        self._folder, self._size = Path(folder), size
        tops = [_absolute(root) if root.is_dir() else _absolute(root).parent for root in roots]
        self._top = Path(os.path.commonpath(tops))
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(self._folder.iterdir()):  # a crop could take the place of someone's photo
            raise FacesigError(f"{folder} is not empty: name a new folder for the crops")

    def write(self, photo: Photo) -> None:
        """Write the main face as `photo.png`, the next as `photo.face2.png`, and so on."""
        if not photo.faces:
            return
        rgb = decode(photo.path)
        place = self._folder / _absolute(photo.path).relative_to(self._top)
        for folder in reversed(place.relative_to(self._folder).parents):  # parents=True recurses
            (self._folder / folder).mkdir(exist_ok=True)
        taken = place.with_name(f"{place.stem}.png").exists()  # by a.jpg, when this is a.webp
        stem = place.name if taken else place.stem
        for number, face in enumerate(photo.faces, 1):
            name = f"{stem}.png" if number == 1 else f"{stem}.face{number}.png"
            crop = aligned_crop(rgb, face.landmarks, size=self._size)
            Image.fromarray(crop).save(place.with_name(name))


def _absolute(path: StrPath) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would follow links out of the tree

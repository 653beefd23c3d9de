"""Gathers the faces that an ASM learns from: labelled by files, or by the mesh."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from facesig._arrays import Floats, Image
from facesig._files import StrPath
from facesig.datasets._lists import normal
from facesig.datasets.folders import files_below
from facesig.datasets.landmarks import Annotation, read_landmarks
from facesig.datasets.people import list_people
from facesig.errors import FormatError, PhotoError
from facesig.faces import landmarks
from facesig.faces.align import scale_of, transform
from facesig.faces.asm.channels import normalised
from facesig.faces.pipeline.locator import locator_for
from facesig.faces.sighting import Sighting
from facesig.media.decode import decode
from facesig.media.picture import reduced
from facesig.workflows.photos.locating import map_faces
from facesig.workflows.progress import Progress, silent

_LARGEST_EYES = 56  # pixels kept between the eyes
_CONTEXT = 3.0  # eye distances kept round the face
_MOST_YAW = 60  # degrees; beyond it half of the points are out of sight

logger = logging.getLogger(__name__)


class Example(NamedTuple):
    """A face's normalised grey pixels, its `(m, 2)` labels, and its 68 points."""

    image: Image
    shape: Floats
    points: Floats

    @classmethod
    def cut(cls, photo: Image, shape: Floats, points: Floats) -> "Example":
        """Keep only what training reads of an RGB photo."""
        eyes, middle = 1 / scale_of(landmarks.to_face(points)), points.mean(axis=0)
        (left, top), (right, bottom) = (
            (middle + np.c_[[-1, 1]] * _CONTEXT * eyes).clip(0).astype(int)
        )
        small, matrix = reduced(photo[top:bottom, left:right], _LARGEST_EYES / eyes)
        matrix[:, 2] -= matrix[:, :2] @ [left, top]
        return cls(normalised(small), transform(shape, matrix), transform(points, matrix))

    @classmethod
    def of(cls, face: Sighting) -> "Example":
        """Take a located face, with the mesh's points as its labels."""
        points = landmarks.from_mesh(face.mesh)
        return cls.cut(face.image, points, points)

    def mirrored(self) -> "Example":
        """Flip a face whose labels are the 68 points."""
        points = self.points[landmarks.MIRRORED]
        points[:, 0] = self.image.shape[1] - 1 - points[:, 0]
        return Example(self.image[:, ::-1], points, points)


def gather_examples(
    folder: StrPath,
    *,
    labels: Literal["auto", "files", "mesh"] = "auto",
    most: int | None = None,
    exclude: StrPath | None = None,
    progress: Progress = silent,
) -> tuple[list[Example], str]:
    """Give a folder's faces, and whether "files" or the "mesh" labelled them.

    Args:
        most: the most photos to take from each subfolder.
        exclude: a folder of people. Subfolders with their names are left out.
    """
    folder = Path(folder)
    try:
        faces = read_landmarks(folder) if labels != "mesh" else []
    except FormatError as error:
        advice = " (to train without landmark files, use --labels mesh)" * (labels == "auto")
        raise FormatError(f"{error}{advice}") from None
    if not faces and (labels == "files" or not folder.is_dir()):
        raise FormatError(f"{folder} has no landmarks: expected .pts, .asf, .txt or dlib's XML")
    excluded = {sample.person for sample in list_people(exclude)} if exclude else set()
    by_folder = defaultdict(list)
    for photo in sorted({face.photo for face in faces} or files_below(folder)):
        if excluded.isdisjoint(map(normal, Path(os.path.relpath(photo, folder)).parent.parts)):
            by_folder[photo.parent].append(photo)
    chosen = [photo for photos in by_folder.values() for photo in photos[:most]]
    if not faces:
        return examples_from_mesh(chosen, progress=progress), "mesh"
    kept = set(chosen)
    return examples_from_files([f for f in faces if f.photo in kept], progress=progress), "files"


def examples_from_mesh(paths: Sequence[StrPath], *, progress: Progress = silent) -> list[Example]:
    """Label the main face of each photo with the mesh. Photos without a usable one are left out."""

    def label(row: int, photo: Image, found: list[Sighting]) -> list[Example]:
        meshes = [_in_photo(face) for face in found if _usable(face)]
        return [Example.cut(photo, points, points) for points in meshes]

    read = map_faces(label, locator_for(), [partial(decode, path) for path in paths], 1)
    return _gather(progress(read, "Fitting meshes", total=len(paths)), paths, len(paths))


def examples_from_files(
    labels: StrPath | Sequence[Annotation], *, progress: Progress = silent
) -> list[Example]:
    """Take the faces of a landmark file, of a folder of them, or of `read_landmarks`.

    Unless the labels are iBUG's 68, the mesh is fitted too, to learn which parts they stand for.
    """
    faces = read_landmarks(labels) if isinstance(labels, str | os.PathLike) else labels
    meshed = not _are_ibug(faces)
    by_photo: dict[StrPath, list[Annotation]] = defaultdict(list)
    for face in faces:
        by_photo[face.photo].append(face)
    paths = list(by_photo)

    def label(row: int, photo: Image, found: list[Sighting]) -> list[Example]:
        path, size = paths[row], (photo.shape[1], photo.shape[0])
        meshes = [_in_photo(face) for face in found if meshed and _usable(face)]
        examples = []
        for face in by_photo[path]:
            shape = face.in_pixels(*size)
            middle = shape.mean(axis=0)
            if (middle < 0).any() or (middle > size).any() or shape.std(axis=0).min() < 1:
                raise FormatError(f"{face.source}: its points are not those of a face in {path}")
            own = [mesh for mesh in meshes if _same_face(shape, mesh)] if meshed else [shape]
            examples += [Example.cut(photo, shape, points) for points in own[:1]]
        return examples

    locator = locator_for("yunet" if meshed else None)
    read = map_faces(label, locator, [partial(decode, path) for path in paths])
    return _gather(progress(read, "Reading faces", total=len(paths)), paths, len(faces))


def _gather(
    read: Iterable[list[Example] | PhotoError], paths: Sequence[StrPath], expected: int
) -> list[Example]:
    examples = []
    for found, path in zip(read, paths, strict=True):
        if isinstance(found, PhotoError):
            logger.warning("%s: %s", path, found)
        else:
            examples += found
    if missing := expected - len(examples):
        logger.warning("%d of %d faces were left out: not found, or in profile", missing, expected)
    return examples


def _usable(face: Sighting) -> bool:
    return not face.doubtful and abs(face.pose.yaw) < _MOST_YAW


def _in_photo(face: Sighting) -> Floats:
    return transform(landmarks.from_mesh(face.mesh), face.to_photo)


def _same_face(shape: Floats, points: Floats) -> bool:
    middle = transform(shape.mean(axis=0), landmarks.to_face(points))
    return bool(np.linalg.norm(middle - landmarks.mean_points().mean(axis=0)) < 1)


def _are_ibug(faces: Sequence[Annotation]) -> bool:
    """Whether the labels are iBUG's 68 points. Other schemes have 68 too, in other orders."""
    if not faces or any(face.relative or len(face.points) != landmarks.COUNT for face in faces):
        return False
    upright = np.median([transform(f.points, landmarks.to_face(f.points)) for f in faces], axis=0)
    return bool(np.linalg.norm(upright - landmarks.mean_points(), axis=1).mean() < 0.2)

"""The faces of a batch of photos, as arrays with a row for each. Coordinates are the photo's.

Stages compute in float64 and store float32, so the size of a batch can't alter a last digit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Flags, Floats, Ids, Image
from facesig.faces.align import Affine, as_complex, compose, invert, scale_of, transform
from facesig.faces.boxes import Detection, nms_survivors
from facesig.faces.mesh import Pose
from facesig.faces.sighting import Sighting
from facesig.networks.engines.windows import Images, Windows

Reals = NDArray[np.float64]


class Rows:
    """The base of a dataclass whose arrays have a row for each face."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, rows: Any) -> Self:
        """Give the rows of these flags, indices or slice."""
        return self._with({name: column[rows] for name, column in self._columns()})

    def put(self, rows: Any, new: "Rows") -> Self:
        """Give a copy in which these rows have the values of `new`."""
        if not len(new):
            return self
        changed = {name: getattr(self, name).copy() for name, _ in new._columns()}
        for name, column in new._columns():
            changed[name][rows] = column
        return self._with(changed)

    def __add__(self, more: Self) -> Self:
        if not (len(self) and len(more)):
            return self if len(self) else more
        return self._with({n: np.concatenate([x, getattr(more, n)]) for n, x in self._columns()})

    def _columns(self) -> list[tuple[str, NDArray[Any]]]:
        return [item for item in vars(self).items() if type(item[1]) is np.ndarray]

    def _with(self, columns: dict[str, NDArray[Any]]) -> Self:
        return type(self)(**(vars(self) | columns))


@dataclass(frozen=True, eq=False)
class Detections(Rows):
    """Boxes as `(n, 4)` x1, y1, x2, y2, and `(n, 5, 2)` points as in a `Detection`."""

    photo: Ids
    boxes: Floats
    confidence: Floats
    points: Floats

    @staticmethod
    def of(found: Sequence[Detection], photo: Any = 0) -> "Detections":
        return Detections(
            np.zeros(len(found), np.int64) + photo,
            np.array([one.box for one in found], np.float32).reshape(-1, 4),
            np.array([one.confidence for one in found], np.float32),
            np.array([one.points for one in found], np.float32).reshape(-1, 5, 2),
        )

    def listed(self) -> list[Detection]:
        boxes = map(tuple, self.boxes.tolist())
        return list(map(Detection, boxes, self.confidence.tolist(), self.points))

    @property
    def sides(self) -> Reals:
        return np.asarray((self.boxes[:, 2:] - self.boxes[:, :2]).max(axis=1), np.float64)

    @property
    def centres(self) -> Reals:
        return np.add(self.boxes[:, :2], self.boxes[:, 2:], dtype=np.float64) / 2

    @property
    def roll(self) -> Reals:
        """Degrees clockwise, by the line from the eyes to the mouth."""
        left, right, _, *corners = as_complex(self.points).T
        down = corners[0] + corners[1] - left - right
        return np.asarray(np.degrees(np.arctan2(-down.real, down.imag)))

    @property
    def turn(self) -> Reals:
        """A proxy for yaw: the nose's offset to the right, over the eye-to-mouth distance."""
        left, right, nose, *corners = as_complex(self.points).T
        eyes = (left + right) / 2
        down = (corners[0] + corners[1]) / 2 - eyes
        return np.asarray(-((nose - eyes) / np.where(down == 0, 1, down)).imag)

    def moved(self, matrices: Affine) -> Self:
        """Rotate, scale and shift each row by its own matrix. The boxes stay axis-aligned."""
        centres = transform(self.centres[:, None], matrices)[:, 0]
        halves = (self.boxes[:, 2:] - self.boxes[:, :2]) / 2
        halves = halves * np.hypot(matrices[:, 0, :2], matrices[:, 1, :2])
        on_its_side = abs(matrices[:, 0, 1:2]) > 0.9 * abs(matrices[:, 0, :1])
        halves = np.where(on_its_side, halves[:, ::-1], halves)
        boxes = np.concatenate([centres - halves, centres + halves], 1, dtype=np.float32)
        return self._with({"boxes": boxes, "points": transform(self.points, matrices)})

    def nms(self, merit: Any = None) -> Self:
        """Suppress non-maxima, by confidence or else by `merit`. Sorted by photo, best first."""
        order = np.lexsort((-(self.confidence if merit is None else merit), self.photo))
        return self.take(order[nms_survivors(self.photo[order], self.boxes[order])])

    def highest(self, values: Any, photos: int) -> Reals:
        """Give the highest of the rows' values in each photo, or 0 where there is no row."""
        highest = np.zeros(photos)
        np.maximum.at(highest, self.photo, np.asarray(values, np.float64))
        return highest

    def best_rows(self, merit: Any) -> Ids:
        """Give the row of the highest merit in each photo, unless that merit is 0."""
        order = np.lexsort((-merit, self.photo))
        first = np.diff(self.photo[order], prepend=-1) != 0
        return np.asarray(order[first & (merit[order] > 0)])


class CutOuts(Images):
    """The images that a batch's faces are read from, and the masks that the caller gave."""

    def __init__(self) -> None:
        self.masks: dict[int, Flags] = {}

    def add(self, image: Image, mask: Flags | None = None) -> int:
        if mask is not None:
            self.masks[len(self)] = mask
        self.append(np.ascontiguousarray(image))
        return len(self) - 1

    def windows(self, image: Ids, matrices: Affine, sizes: Ids, **how: Any) -> Windows:
        """`matrices` map each image's pixels to its window's."""
        return Windows(self, image, invert(matrices).astype(np.float32), sizes, **how)


@dataclass(frozen=True, eq=False)
class Faces(Detections, Sequence[Sighting]):
    """Detections with their pixels and all that the stages find. See `Sighting` for the fields.

    It is also a sequence of `Sighting`s, which are made when they are asked for.

    Attributes:
        image: each face's index in `images`. The faces of a small photo share the photo itself.
        region: `(n, 4)` left, top, right and bottom of the face's own part of that image.
        to_photo: `(n, 2, 3)`, from that image's pixels to the photo's.
        presence: the mesh's logit that there is a face at all.
    """

    images: CutOuts
    image: Ids
    region: Ids
    to_photo: Affine
    prominence: Reals
    doubtful: Flags
    mesh: Floats
    presence: Floats
    landmarks: Floats
    pose: Floats
    flaw: NDArray[np.object_]
    maybe_animal: Flags

    @staticmethod
    def without_mesh(found: Detections, images: CutOuts, *placed: Any) -> "Faces":
        """`placed` are the fields from `image` to `prominence`."""
        count, flags = len(found), np.zeros(len(found), np.bool_)
        image, region, to_photo, prominence = placed
        return Faces(
            *(found.photo, found.boxes, found.confidence, found.points),
            images=images,
            image=np.asarray(image, np.int64),
            region=np.asarray(region, np.int64).reshape(-1, 4),
            to_photo=np.asarray(to_photo, np.float64).reshape(-1, 2, 3),
            prominence=np.asarray(prominence, np.float64),
            doubtful=flags,
            mesh=np.empty((count, 0, 3), np.float32),
            presence=np.zeros(count, np.float32),
            landmarks=found.points,
            pose=np.zeros((count, 3), np.float32),
            flaw=np.full(count, None),
            maybe_animal=flags,
        )

    @staticmethod
    def from_sightings(sightings: Sequence[Sighting]) -> "Faces":
        """Gather `Sighting`s back into arrays. Each is taken to be in a photo of its own."""
        if isinstance(sightings, Faces):
            return sightings

        def column(name: str, kind: Any = np.float32) -> Any:
            return np.array([getattr(one, name) for one in sightings], kind)

        images, rows = CutOuts(), np.arange(len(sightings))
        to_photo = column("to_photo", np.float64)
        found = Detections(rows, column("box"), column("confidence"), column("points"))
        placed = (
            [images.add(one.image, one.mask) for one in sightings],
            [(0, 0, *one.image.shape[1::-1]) for one in sightings],
            to_photo,
            column("prominence", np.float64),
        )
        return replace(
            Faces.without_mesh(found.moved(to_photo), images, *placed),
            doubtful=column("doubtful", np.bool_),
            mesh=moved_mesh(column("mesh"), to_photo),
            landmarks=transform(column("landmarks"), to_photo),
            pose=column("pose"),
            flaw=column("flaw", object),
            maybe_animal=column("maybe_animal", np.bool_),
        )

    @overload
    def __getitem__(self, rows: int) -> Sighting: ...
    @overload
    def __getitem__(self, rows: slice) -> "Faces": ...
    def __getitem__(self, rows: int | slice) -> "Sighting | Faces":
        return self.take(rows) if isinstance(rows, slice) else next(iter(self.take([rows])))

    def __iter__(self) -> Iterator[Sighting]:
        to_photo = self.region_to_photo
        inward = invert(to_photo)
        found, meshes = self.moved(inward).listed(), moved_mesh(self.mesh, inward)
        landmarks = transform(self.landmarks, inward)
        for row, (box, confidence, points) in enumerate(found):
            image, mask = self.pixels(row)
            yield Sighting(
                image.copy() if image.base is not None else image,
                box,
                confidence,
                points,
                meshes[row],
                landmarks[row],
                Pose(*self.pose[row].tolist()),
                mask,
                self.flaw[row],
                float(self.prominence[row]),
                to_photo[row],
                bool(self.doubtful[row]),
                bool(self.maybe_animal[row]),
            )

    @property
    def flawed(self) -> Flags:
        return self.flaw.astype(np.bool_)

    @property
    def region_to_photo(self) -> Affine:
        matrices = self.to_photo.copy()
        matrices[..., 2] += (matrices[..., :2] * self.region[:, None, :2]).sum(-1)
        return matrices

    def pixels(self, row: int) -> tuple[Image, Flags | None]:
        """Give a face's own part of its image, and of the caller's mask."""
        (left, top, right, bottom), index = self.region[row].tolist(), int(self.image[row])
        image, mask = self.images[index], self.images.masks.get(index)
        if (bottom - top, right - left) == image.shape[:2]:
            return image, mask
        part = np.s_[top:bottom, left:right]
        return image[part], None if mask is None else mask[part]

    def with_pixels(self, pixels: Sequence[Image]) -> "Faces":
        """Give each face a changed copy of its `pixels`."""
        image = [self.images.add(new, self.pixels(row)[1]) for row, new in enumerate(pixels)]
        region = self.region - self.region[:, [0, 1, 0, 1]]
        return replace(self, image=np.array(image), region=region, to_photo=self.region_to_photo)

    def windows(self, matrices: Affine, size: int, **how: Any) -> Windows:
        """Give a square window for each face, by its matrix from the photo's pixels."""
        inward = compose(matrices, self.to_photo)
        return self.images.windows(self.image, inward, np.full((len(self), 2), size), **how)


def moved_mesh(meshes: Floats, matrices: Affine) -> Floats:
    depth = meshes[..., 2:] * scale_of(matrices)[:, None, None]
    return np.concatenate([transform(meshes[..., :2], matrices), depth], 2, dtype=np.float32)

"""A batch of photos, and the images of them that the stages read: whole, or round each face."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from facesig._arrays import Flags, Ids, Image
from facesig.faces.align import Affine, invert
from facesig.faces.pipeline.levels import with_full_range
from facesig.faces.pipeline.records import CutOuts, Detections, Faces, Reals
from facesig.faces.tuning import TUNED
from facesig.media.picture import Picture

# Prominence. Of two people side by side one is always a little nearer the centre, so only
# the very centre earns much.
_CENTRE_BONUS = 0.65  # the share of its prominence that a face loses far from there
_CENTRE_SPREAD = 0.11  # of the photo's longer side


class Photos:
    """`masks` are the pixels that the caller says are hidden, for any photo that has them."""

    def __init__(self, pictures: Sequence[Picture], masks: Sequence[Flags | None] = ()) -> None:
        self.pictures, self.images = pictures, CutOuts()
        self.sizes = np.array([(one.width, one.height) for one in pictures]).reshape(-1, 2)
        self.sides = self.sizes.max(axis=1)
        self._masks = dict(enumerate(masks))
        self._wholes: dict[tuple[int, float], tuple[int, Affine]] = {}
        self._at_full_size = np.full(len(pictures), -1)

    def __len__(self) -> int:
        return len(self.pictures)

    def whole(self, rows: Ids, scales: Reals) -> tuple[Ids, Affine]:
        """Resize photos to at least these scales. Give their indices in `images`, and matrices.

        They are only ever halved, which is the one fast way to shrink. The warp does the rest.
        """
        halvings = np.minimum(2 ** np.ceil(np.log2(scales)), 1)
        keys = list(zip(rows.tolist(), halvings.tolist(), strict=True))
        for row, scale in keys:
            if (row, scale) not in self._wholes:
                image, matrix = self.pictures[row].whole(scale)
                image = with_full_range(image)
                full = image.shape[:2] == self.pictures[row].shape
                index = self.images.add(image, self._masks.get(row) if full else None)
                self._wholes[row, scale] = index, matrix
                if full:
                    self._at_full_size[row] = index
        indices, matrices = zip(*(self._wholes[key] for key in keys), strict=True)
        return np.array(indices), np.array(matrices)

    def cut_out(self, found: Detections) -> Faces:
        """Give each face the part of its photo round it, so that a large photo need not be kept."""
        sides, sizes = np.maximum(found.sides, 1), self.sizes[found.photo]
        reach = TUNED.face_context * sides[:, None]
        start = (found.centres - reach).clip(0, sizes - 1).astype(np.int64)
        end = np.minimum(np.maximum((found.centres + reach).astype(np.int64), start) + 1, sizes)
        regions, image = np.concatenate([start, end], 1), self._at_full_size[found.photo]
        to_image = np.tile(np.eye(2, 3), (len(found), 1, 1))
        for row in np.flatnonzero((image < 0) | (sides > TUNED.largest_face)).tolist():
            photo, side = int(found.photo[row]), float(sides[row])
            left, top, right, bottom = regions[row].tolist()
            scales = min(1.0, TUNED.largest_face / side), TUNED.enough_face / side
            part, to_image[row] = self.pictures[photo].part((left, top, right, bottom), *scales)
            mask = self._masks.get(photo)
            mask = None if mask is None else _resized(mask[top:bottom, left:right], part)
            image[row], regions[row] = self.images.add(part, mask), (0, 0, *part.shape[1::-1])
        placed = image, regions, invert(to_image), self.prominence(found)
        return Faces.without_mesh(found, self.images, *placed)

    def boxed(self, found: Detections) -> Faces:
        """Give each face just the pixels in its box, at full size."""
        sizes, corners = self.sizes[found.photo], np.rint(found.boxes).astype(np.int64)
        start = corners[:, :2].clip(0, sizes - 1)
        regions = np.concatenate([start, corners[:, 2:].clip(start + 1, sizes)], 1)
        wholes = {
            photo: self.images.add(self.pictures[photo].pixels, self._masks.get(photo))
            for photo in set(found.photo.tolist())
        }
        image = [wholes[photo] for photo in found.photo.tolist()]
        placed = image, regions, [np.eye(2, 3)] * len(found), self.prominence(found)
        return Faces.without_mesh(found, self.images, *placed)

    def prominence(self, found: Detections) -> Any:
        """Give each face's size relative to its photo, discounted by distance from the centre."""
        sizes, extents = self.sizes[found.photo], found.boxes[:, 2:] - found.boxes[:, :2]
        away = np.hypot(*(found.centres - sizes / 2).T) / self.sides[found.photo]
        share = np.sqrt(np.maximum((extents / sizes).prod(axis=1), 0))
        bonus = _CENTRE_BONUS * np.exp(-0.5 * (away / _CENTRE_SPREAD) ** 2)
        return (share * (1 - _CENTRE_BONUS + bonus)).astype(np.float32)


def _resized(mask: Flags, image: Image) -> Flags:
    """Resize a mask to the image. A pixel that is partly masked counts as masked."""
    levels = mask.astype(np.uint8) * np.uint8(255)
    return np.asarray(cv2.resize(levels, image.shape[1::-1], interpolation=cv2.INTER_AREA) > 0)

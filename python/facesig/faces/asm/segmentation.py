"""Segments a photo by K-means on its colours, to say where and at what size to look for a face.

A face is a blob of one colour, about as thick as its eyes are apart. No colour is taken to be
skin's, so grey photos and every complexion are treated alike.
"""

from typing import NamedTuple

import cv2
import numpy as np

from facesig._arrays import Image
from facesig._k_means import cluster_labels
from facesig.faces.asm.tuning import TUNED
from facesig.faces.boxes import Box
from facesig.media.picture import reduced

_THUMBNAIL = 48
_CLUSTERS = 4
_BLOBS = 2


class Blob(NamedTuple):
    """The largest circle that fits in a region of one cluster, in pixels."""

    x: float
    y: float
    radius: float


def blobs(image: Image) -> list[Blob]:
    """Give the thickest regions of one colour near the middle, the likeliest first."""
    step = max(max(image.shape[:2]) // (4 * _THUMBNAIL), 1)
    small = reduced(image[::step, ::step], _THUMBNAIL * step / max(image.shape[:2]))[0]
    small = np.asarray(cv2.medianBlur(small, 3))  # removes eyes and mouth, and keeps the outline
    if small.ndim == 3:
        weights = np.array([1, TUNED.blob_colour, TUNED.blob_colour])
        colours = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb) * weights
    else:
        colours = small[..., None]
    points = colours.reshape(-1, colours.shape[2]).astype(np.float32)
    labels = cluster_labels(points, _CLUSTERS).reshape(small.shape[:2])
    scale = max(image.shape[:2]) / max(labels.shape)
    found = []
    for cluster in range(_CLUSTERS):
        region = np.pad(labels == cluster, 1).astype(np.uint8)
        depth = cv2.distanceTransform(region, cv2.DIST_L2, 3)
        for _ in range(2):
            _, radius, _, (x, y) = cv2.minMaxLoc(depth)
            cv2.circle(depth, (x, y), round(2.5 * radius), (0,), cv2.FILLED)
            found.append(Blob((x - 0.5) * scale, (y - 0.5) * scale, radius * scale))

    def priority(blob: Blob) -> float:
        away = np.hypot(blob.x - image.shape[1] / 2, blob.y - len(image) / 2) / max(image.shape[:2])
        return float(blob.radius * np.exp(-0.5 * (away / TUNED.blob_spread) ** 2))

    return sorted(found, key=priority, reverse=True)[:_BLOBS]


def region(found: list[Blob], eyes: float) -> Box | None:
    """Give the box that may hold the middle of a face with this eye distance, if any may."""
    least, most = TUNED.blob_eyes
    places = [(b.x, b.y) for b in found if least * b.radius <= eyes <= most * b.radius]
    if not places:
        return None
    (xs, ys), reach = zip(*places, strict=True), TUNED.blob_reach * eyes
    return min(xs) - reach, min(ys) - reach, max(xs) + reach, max(ys) + reach

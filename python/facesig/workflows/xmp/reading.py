"""Finds the faces that people have named in a photo manager."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from facesig.errors import FacesigError, FormatError, PhotoError
from facesig.media.metadata import Metadata, read_metadata
from facesig.recipes import Extractor, Face, Photo
from facesig.workflows.cache import SignatureCache
from facesig.workflows.photos.extraction import extract_cached
from facesig.workflows.progress import Progress, silent
from facesig.workflows.tags.keys import Tag, face_keys, typed_name
from facesig.workflows.xmp.files import Sidecars, inherited, read_sidecar
from facesig.workflows.xmp.packet import Packet
from facesig.workflows.xmp.region import Region, face_in, stored_box

logger = logging.getLogger(__name__)

# What photo managers call a face that has no name.
_PLACEHOLDERS = {"unknown", "unconfirmed", "ignored", "unnamed", "ffffffffffffffff"}
_SAME_SHAPE = 0.03  # the most by which two ratios of width to height may differ, for rounding


class _Tagged(NamedTuple):
    """A photo's regions, and the frames that they may refer to, as `stored_box` takes them."""

    regions: list[Region]
    frames: list[tuple[int, int, int]]


def read_tags(
    photos: Sequence[Path],
    extractor: Extractor,
    *,
    cache: SignatureCache | None = None,
    progress: Progress = silent,
) -> list[Tag]:
    """Give a tag for each of `named_faces`. Each person's tags make one group."""
    found = named_faces(photos, extractor, cache=cache, progress=progress)
    keys = face_keys([(path, face) for path, face, _ in found], cache)
    return [Tag(key, name, "xmp") for key, (_, _, name) in zip(keys, found, strict=True)]


def named_faces(
    photos: Sequence[Path],
    extractor: Extractor,
    *,
    cache: SignatureCache | None = None,
    progress: Progress = silent,
) -> list[tuple[Path, Face, str]]:
    """Give each face that a region names, unless facesig itself wrote that region.

    A region that can't be used is logged as a warning.

    Raises:
        FacesigError: no photo has such a region.
    """
    sidecars, tagged, guesses = Sidecars(), dict[Path, _Tagged](), 0
    for path in progress(photos, "Reading regions"):
        try:
            own = sidecars.own(path)
            packet, metadata = read_sidecar(own) if own else Packet(), read_metadata(path)
            guesses += len(packet.ours)
            if not packet.has_own_regions:
                packet = inherited(sidecars.shared(path), metadata) or packet
            if regions := _with_names(packet.faces):
                tagged[path] = _Tagged(regions, _frames(packet, metadata))
        except (FormatError, PhotoError, OSError) as error:
            logger.warning("skipped %s: %s", path, error)
    if not tagged:
        raise FacesigError(_NONE_BUT_OURS if guesses else _NONE)
    extracted = extract_cached(extractor, tagged, cache=cache, progress=progress)
    return [
        (photo.path, face, name)
        for photo in extracted
        for face, name in _matched(photo, tagged[photo.path])
    ]


_NONE = (
    "these photos have no face regions with names: set your photo manager to write face tags to "
    "the files or to sidecars"
)
_NONE_BUT_OURS = (
    "the only face regions are those that facesig wrote, and it does not enrol its own guesses. "
    "To copy a gallery, use `facesig export` and `facesig import`"
)


def _with_names(regions: Sequence[Region]) -> list[Region]:
    named = ((typed_name(name), box) for name, box in regions)
    return [Region(name, box) for name, box in named if name and name.lower() not in _PLACEHOLDERS]


def _frames(packet: Packet, metadata: Metadata) -> list[tuple[int, int, int]]:
    """Some programs state the upright size, with regions on either the upright or stored photo."""
    width, height, orientation = stored = metadata[:3]
    size = packet.size
    if size is None or math.isclose(size[0] / size[1], width / height, rel_tol=_SAME_SHAPE):
        return [stored]
    if math.isclose(size[0] / size[1], height / width, rel_tol=_SAME_SHAPE):
        if orientation > 4:
            return [stored, (height, width, 1)]
        if packet.is_sideways:  # a photo manager turned it, and wrote that only in the sidecar
            return [stored]
    raise FormatError(
        f"its regions were drawn on a picture of {size[0]:g} x {size[1]:g}, but it is "
        f"{width} x {height}: it has been cropped or turned since"
    )


def _matched(photo: Photo, tagged: _Tagged) -> Iterator[tuple[Face, str]]:
    """Pair regions with faces. A region that could mean two faces, in any frame, names neither."""
    if photo.error is not None:
        logger.warning("skipped %s: %s", photo.path, photo.error)
        return
    faces = [face for face in photo.faces if not face.blank]
    in_frames = [[stored_box(face.box, *frame) for face in faces] for frame in tagged.frames]
    readings = [[face_in(region.box, boxes) for region in tagged.regions] for boxes in in_frames]
    fewest_misses = min(reading.count(None) for reading in readings)
    readings = [reading for reading in readings if reading.count(None) == fewest_misses]
    names = defaultdict[int, set[str]](set)
    for region, at, *others in zip(tagged.regions, *readings, strict=True):
        if at is None or any(other != at for other in others):
            logger.warning(
                "skipped %s in %s: no face, or more than one, was found in its region",
                region.name,
                photo.path,
            )
        else:
            names[at].add(region.name)
    for at, (name, *rivals) in sorted((at, sorted(own)) for at, own in names.items()):
        if rivals:
            logger.warning("skipped %s: one face is called %s and %s", photo.path, name, rivals[0])
        else:
            yield faces[at], name

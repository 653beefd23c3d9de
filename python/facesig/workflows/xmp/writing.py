"""Writes the names of recognised faces into sidecars."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from facesig._text import printable
from facesig.errors import FormatError, PhotoError
from facesig.faces.boxes import Box
from facesig.gallery.records import Label
from facesig.media.metadata import Metadata, read_metadata
from facesig.recipes import Face
from facesig.workflows.progress import Progress, silent
from facesig.workflows.xmp.drafts import Drafts, create_sidecar
from facesig.workflows.xmp.files import Sidecars, inherited, read_sidecar
from facesig.workflows.xmp.packet import Mark, Packet
from facesig.workflows.xmp.region import Region, covers, stored_box

logger = logging.getLogger(__name__)

Outcome = Literal["written", "removed", "unchanged", "skipped"]


def write_sidecars(
    photos: Iterable[Path], named: Iterable[tuple[Path, Face, Label]], progress: Progress = silent
) -> Counter[Outcome]:
    """Make the named faces facesig's regions in their photos' sidecars, and count the outcomes.

    A photo without a named face gets no sidecar, but loses the regions of an earlier run.
    """
    counts, sidecars = Counter[Outcome](), Sidecars()
    faces: dict[Path, set[tuple[str, Box]]] = {photo: set() for photo in photos}
    for photo, face, label in named:
        faces[photo].add((printable(str(label)).strip(), face.box))

    with Drafts() as drafts:
        for photo in progress(list(faces), "Writing sidecars"):
            try:
                if outcome := _update(photo, faces[photo], sidecars, drafts):
                    counts[outcome] += 1
            except (FormatError, PhotoError, OSError, ValueError) as error:
                logger.warning("wrote no regions for %s: %s", photo, error)
                counts["skipped"] += 1
    counts.update(written=-drafts.failures, skipped=drafts.failures)
    return +counts  # without zeros


def _update(
    photo: Path, named: set[tuple[str, Box]], sidecars: Sidecars, drafts: Drafts
) -> Outcome | None:
    path = sidecars.own(photo)
    if not (named or path):
        return None
    packet = read_sidecar(path) if path else None
    if packet and not (named or packet.ours or packet.marks):
        return None
    if not photo.is_file():
        raise PhotoError("it is not a file")
    metadata, shared = read_metadata(photo), sidecars.shared(photo)
    source = inherited(shared, metadata)
    if packet is None:
        packet = Packet()
        if shared:  # the new sidecar hides that one, so it starts with its ratings and keywords
            packet = Packet(bytes(shared))
            packet.copy_regions(None)
            packet.set_ours([], [], metadata[:2])
    regions = sorted(Region(name, stored_box(box, *metadata[:3])) for name, box in named)
    if not _merge(packet, source, regions, metadata):
        return "unchanged" if path else None
    if path is None:
        create_sidecar(photo, bytes(packet))
        return "written"
    if not os.access(path, os.W_OK):
        raise FormatError(f"its sidecar {path.name} is read-only")
    if packet.is_disposable and not path.is_symlink():
        path.unlink()
        return "removed"
    drafts.add(path, bytes(packet))
    return "written"


def _merge(
    packet: Packet, source: Packet | None, regions: list[Region], metadata: Metadata
) -> bool:
    """Put the regions in the packet, and tell whether that changed it.

    A sidecar's regions hide those of `source`, so it carries a copy of them. The copy follows its
    source until somebody edits the sidecar's regions.
    """
    copying = source if source and not packet.has_own_regions else None
    theirs = (copying or packet).faces
    regions = [
        region
        for region in regions
        if not any(other.name == region.name or covers(other.box, region.box) for other in theirs)
    ]
    present = [item.region for item in packet.ours if item.region]
    deleted = [mark for mark in packet.marks if not any(map(mark.fits, present))]
    shown = [region for region in regions if not any(mark.fits(region) for mark in deleted)]
    copies = source.regions_checksum if source and shown else ""
    if (
        _pair_up(packet.marks, regions)
        and _pair_up([Mark.of(region) for region in sorted(present)], shown)
        and (not copying or packet.regions_checksum == copies)
    ):
        return False
    if copying:
        packet.copy_regions(source if shown else None)
    packet.set_ours(shown, map(Mark.of, regions), metadata[:2])
    return True


def _pair_up(marks: Sequence[Mark], regions: Sequence[Region]) -> bool:
    return len(marks) == len(regions) and all(map(Mark.fits, marks, regions))

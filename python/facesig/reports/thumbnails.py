"""Small pictures of many faces, for which each photo is read once and at a reduced size."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from facesig import runtime
from facesig._threads import ordered_map
from facesig.errors import PhotoError
from facesig.faces.boxes import Box
from facesig.media.picture import Picture
from facesig.recipes import Face
from facesig.reports.page import face_uri
from facesig.workflows.progress import Progress, silent

_MOST_WORKERS = 8
_QUALITY = 55


def thumbnails(
    faces: Iterable[tuple[Path, Face, int]], progress: Progress | None = None
) -> dict[Face, str]:
    """Give each `(path, face, side)` a square `data:` URI, unless its photo can't be read."""
    by_photo = defaultdict(list)
    for path, face, side in faces:
        by_photo[path].append((face, side))

    def draw(path: Path) -> dict[Face, str]:
        try:
            picture = Picture.open(path) if path.is_file() else None
        except (PhotoError, OSError):
            picture = None
        if picture is None:
            return {}
        scale = picture.search_scale
        rgb = picture.whole(scale)[0]
        boxes = {face: _scaled(face.box, scale) for face, _ in by_photo[path]}
        return {
            face: face_uri(
                rgb,
                boxes[face],
                side=side,
                quality=_QUALITY,
                others=(box for other, box in boxes.items() if other is not face),
            )
            for face, side in by_photo[path]
        }

    drawn = ordered_map(draw, list(by_photo), min(runtime().threads, _MOST_WORKERS))
    shown = (progress or silent)(drawn, "Drawing the report", total=len(by_photo))
    return {face: uri for some in shown for face, uri in some.items()}


def _scaled(box: Box, scale: float) -> Box:
    return box[0] * scale, box[1] * scale, box[2] * scale, box[3] * scale

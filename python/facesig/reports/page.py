"""Writes a report as one HTML file that needs no network, with its pictures inside."""

import base64
import hashlib
import io
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig import __version__, _outputs
from facesig._files import StrPath
from facesig.errors import needs_extra
from facesig.faces.boxes import Box, overlap

with needs_extra("photos"):
    import jinja2
    from PIL import Image

_FACE_MARGIN = 1.35  # a detector's box cuts off the hair and the chin
_INTRUDES = 0.15  # another face's overlap with the square
_MOST_SHIFT = 0.1  # of the square's side


def write_page(
    path: StrPath, template: str, *, title: str, scripts: Sequence[str] = (), **context: Any
) -> None:
    """Fill a template from `templates/`. Its values are escaped unless it marks them safe.

    `scripts` names files there. The page's security policy lets no other script run.
    """
    page = _templates().get_template(template)
    code = "\n".join(_templates().get_template(script).render() for script in scripts)
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    context |= {"script": code, "script_hash": digest}
    with _outputs.writing(path, _outputs.PAGE) as file:
        for part in page.generate(title=title, version=__version__, **context):
            file.write(part.encode(errors="backslashreplace"))


def image_uri(rgb: NDArray[np.uint8], *, longest: int = 256) -> str:
    """Give a picture as a `data:` URI, scaled down to `longest` pixels a side."""
    image = Image.fromarray(rgb)
    image.thumbnail((longest, longest))
    return _uri(image)


def face_uri(
    rgb: NDArray[np.uint8],
    box: Sequence[float],
    *,
    side: int = 160,
    quality: int = 80,
    others: Iterable[Box] = (),
) -> str:
    """Give the square round a face's box as a `data:` URI.

    If one of the `others` boxes reaches into it, all but the face is dimmed, to show who is meant.
    """
    x1, y1, x2, y2 = box
    height, width = rgb.shape[:2]
    span = max(1, min(round(max(x2 - x1, y2 - y1) * _FACE_MARGIN), height, width))
    left, top = _start((x1 + x2) / 2, span, width), _start((y1 + y2) / 2, span, height)
    x, y = max(left, 0), max(top, 0)
    crop = Image.new("RGB", (span, span), "grey")
    crop.paste(Image.fromarray(rgb[y : top + span, x : left + span]), (x - left, y - top))
    if any(overlap(other, (left, top, left + span, top + span)) > _INTRUDES for other in others):
        inner = round(x1 - left), round(y1 - top), round(x2 - left), round(y2 - top)
        face, crop = crop.crop(inner), crop.point(lambda level: level // 3)
        crop.paste(face, inner[:2])
    return _uri(crop.resize((side, side), Image.Resampling.LANCZOS), quality)


def _start(middle: float, span: int, length: int) -> int:
    """Give a crop's first pixel. It shifts into the photo, but only a little, to stay centred."""
    centred = np.clip(middle, 0, length) - span / 2
    shift = np.clip(centred, 0, length - span) - centred
    return round(float(centred + np.clip(shift, -_MOST_SHIFT * span, _MOST_SHIFT * span)))


def _uri(image: Image.Image, quality: int = 80) -> str:
    file = io.BytesIO()
    image.convert("RGB").save(file, "WEBP", quality=quality, method=2)  # a third of a JPEG's size
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("facesig.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

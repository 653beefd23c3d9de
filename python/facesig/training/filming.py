"""`python -m facesig.training.filming`: fits the factors by which `find` raises thresholds."""

import json
import logging
import math
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import av
import numpy as np
import typer

from facesig._files import replacing
from facesig.calibration import Calibration
from facesig.datasets import list_people
from facesig.faces._nets import Image
from facesig.faces.decode import decode
from facesig.faces.detect import reduced, side_of
from facesig.matcher import Matcher, key_of
from facesig.matchers.pool import Pool
from facesig.recipes import Extractor
from facesig.recipes.filming import ONE_PLACE, Filming
from facesig.signatures import Signatures
from facesig.training.calibrate import tail

logger = logging.getLogger("facesig.training.filming")

_RATE = 0.005  # half of the 1% of searches that is promised, as in every calibration
_POOLING_RATE = 0.001  # as far out as single photos' scores can be read without extrapolating
_SMALL_SIDE = 42  # pixels: midway between `SMALL` and the least that can be told
_QUANTISER = "33"  # of H.264: coarse, as a security camera's is


def fit_filming(
    bursts: Iterable[tuple[Signatures, Any]], matchers: Iterable[Matcher], photos: Calibration
) -> Filming:
    """Give the factors that the worst camera and matcher need.

    Args:
        bursts: for each camera, signatures and their people. A person's photos make one track.
        photos: the recipe's calibration.
    """
    cameras, poolings, matchers = [1.0], [1.0], list(matchers)
    for signatures, labels in bursts:
        names, people = np.unique(labels, return_inverse=True)
        tracks = Signatures.concat(
            Pool(signatures[np.flatnonzero(people == one)]).signature() for one in range(len(names))
        )
        for matcher in matchers:
            key = key_of(matcher, signatures)
            single = matcher.scores(signatures, signatures)[people[:, None] != people]
            pooled = matcher.scores(tracks, signatures)[np.arange(len(names))[:, None] != people]
            single, pooled = single[np.isfinite(single)], pooled[np.isfinite(pooled)]
            (needed,) = tail(pooled, np.array([_RATE / ONE_PLACE]), len(names))
            cameras.append(_size_for(needed, photos, key, signatures) / ONE_PLACE)
            passing = np.mean(pooled > np.quantile(single, 1 - _POOLING_RATE))
            poolings.append(float(passing) / _POOLING_RATE)
            logger.info(
                "%d people, %s: tracks need %.3f; one camera %.0f, pooling %.2f",
                *(len(names), key, needed, cameras[-1], poolings[-1]),
            )
    return Filming(math.ceil(max(cameras)), math.ceil(10 * max(poolings)) / 10)


def _size_for(threshold: float, calibration: Calibration, key: str, faces: Signatures) -> float:
    """Give the size of the gallery in which two usual faces need this score."""
    bare = faces.visible.mean(axis=0) > 0.5
    levels = [calibration.thresholds(key, bare, bare, size) for size in calibration.sizes]
    return float(np.exp(np.interp(threshold, levels, np.log(calibration.sizes))))


def sign_bursts(
    extractor: Extractor, folder: Path, each: int, *, small: bool = False
) -> tuple[Signatures, list[str]]:
    """Give signatures of about `each` evenly spread photos of every person, and their people.

    With `small`, they are first made to look as distant faces do in a compressed video.
    """
    people = (list(own) for _, own in groupby(list_people(folder), lambda sample: sample.person))
    samples = [sample for own in people for sample in own[:: max(1, len(own) // each)]]
    sources: Iterable[Any] = (sample.source for sample in samples)
    if small:
        some = extractor.extract_many(
            (s.source for s in samples[:: -(-len(samples) // 30)]), limit=1
        )
        scale = _SMALL_SIDE / np.median([side_of(f.box) for photo in some for f in photo.faces])
        sources = (partial(_as_filmed, source, float(scale)) for source in sources)
    photos = extractor.extract_many(sources, limit=1)
    found = [
        (sample.person, photo.faces[0].signature)
        for sample, photo in zip(samples, photos, strict=True)
        if photo.faces and not photo.faces[0].flaw
    ]
    return Signatures.concat(signature for _, signature in found), [name for name, _ in found]


def _as_filmed(source: Any, scale: float) -> Image:
    rgb = reduced(decode(source), scale)[0]
    height, width = (side // 2 * 2 for side in rgb.shape[:2])
    encoder = av.VideoCodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.options, encoder.thread_count = {"qp": _QUANTISER, "preset": "veryfast"}, 1
    frame = av.VideoFrame.from_ndarray(rgb[:height, :width].copy(), format="rgb24")
    (packet,) = encoder.encode(frame) + encoder.encode(None)
    decoder = av.VideoCodecContext.create("h264", "r")
    (filmed,) = decoder.decode(packet) + decoder.decode(None)
    return np.asarray(filmed.to_ndarray(format="rgb24"), np.uint8)


def main(
    folders: Annotated[list[Path], typer.Argument(help="Each a camera's, a folder a person.")],
    out: Annotated[Path, typer.Option(help="The JSON file to write, or to update.")],
    recipe: Annotated[str, typer.Option(help="A shipped recipe's name.")] = "sface",
    photos: Annotated[int, typer.Option(min=2, help="How many of each person to use.")] = 10,
) -> None:
    """Measure how much one camera and pooling help a stranger to pass."""
    extractor = Extractor(recipe)
    calibration, matchers = extractor.recipe.calibration, extractor.recipe.matchers().values()
    assert calibration is not None
    usual, small = (
        [sign_bursts(extractor, folder, photos, small=small) for folder in folders]
        for small in (False, True)
    )
    kinds = {"usual": usual, "small": usual + small}  # so that a small face never needs less
    fitted = {
        recipe: {kind: asdict(fit_filming(b, matchers, calibration)) for kind, b in kinds.items()}
    }
    others = json.loads(out.read_bytes()) if out.exists() else {}
    with replacing(out) as file:
        file.write(json.dumps(others | fitted).encode() + b"\n")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    typer.run(main)

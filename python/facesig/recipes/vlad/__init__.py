"""The vlad recipe: AKAZE, VLAD and PCA. It needs no pretrained weights and no torch."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from facesig._arrays import Image
from facesig._files import replacing
from facesig._npz import UNREADABLE, open_npz
from facesig.errors import FormatError
from facesig.faces.sighting import Sighting
from facesig.media.picture import reduced
from facesig.recipes.recipe import Encoded, Encoder, Patch, Recipe
from facesig.recipes.trained import RECORD, digest, read_record
from facesig.recipes.vlad.aggregation import Aggregator
from facesig.recipes.vlad.akaze import BITS, Describer, Packed, akaze_factory, grey_of

if TYPE_CHECKING:
    from facesig.recipes.vlad.encoder import VladEncoder as VladEncoder

WEIGHTS = "vlad.npz"
NO_KEYPOINT = "no keypoint"

_PICTURE = 224


def __getattr__(name: str) -> Any:
    if name != "VladEncoder":  # scikit-learn takes a second to import, and `identify` needs none
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from facesig.recipes.vlad.encoder import VladEncoder

    return VladEncoder


def recipe(source: Path | None = None) -> Recipe:
    """Give the recipe that `facesig train vlad` left in `source`."""
    if source is None:
        raise ValueError(
            "vlad ships no weights: give as the recipe the folder DIR that "
            "`facesig train vlad FOLDER --out DIR` makes"
        )
    crop = read_record(source / RECORD, crop=bool)["crop"]
    if not (path := source.absolute() / WEIGHTS).is_file():
        raise FormatError(f"{source} has no {WEIGHTS}: copy the whole folder, or train again")
    return _recipe(digest(path), partial(_load, path), crop)


def in_memory(describe: Callable[..., Packed], aggregator: Aggregator, *, crop: bool) -> Recipe:
    """Give a recipe that was fitted just now, and is not saved."""
    name = hashlib.sha256(aggregator.projection.data).hexdigest()[:12]
    return replace(_recipe(name, _Encoder(describe, aggregator).on, crop), version=None)


def save(describer: Describer, aggregator: Aggregator, folder: Path) -> None:
    """Write all that decides a vector, so that the file's digest names the feature space."""
    arrays = vars(describer) | vars(aggregator)
    if denoiser := arrays.pop("denoiser"):
        arrays |= denoiser.arrays()
    with replacing(folder / WEIGHTS) as file:
        np.savez(file, **arrays)


@dataclass(frozen=True)
class _Encoder:
    describe: Callable[..., Packed]
    aggregator: Aggregator

    def on(self, device: str) -> Encoder:
        return self

    def __call__(self, faces: Sequence[Sighting]) -> Encoded:
        sets = [self.describe(grey_of(face.image), face.mask) for face in faces]
        vectors = self.aggregator(sets)
        return Encoded(vectors[:, None], vectors.any(axis=1, keepdims=True))


def _recipe(name: str, load: Callable[[str], Encoder], crop: bool) -> Recipe:
    return Recipe(
        name=f"vlad-{name}{'-cropped' if crop else ''}",
        load=load,
        version="1",
        patches=(Patch("face" if crop else "whole image", (0, 0, 1, 1)),),
        detector="cascade" if crop else None,
        uses_torch=False,
        concurrent=True,
        picture=_picture,
        blank=NO_KEYPOINT,
    )


def _load(path: Path, device: str) -> Encoder:
    akaze_factory()
    try:
        with open_npz(path) as (arrays, _):
            return _from_arrays(dict(arrays))
    except UNREADABLE as error:
        raise FormatError(f"{path} is damaged: {error}") from error


def _from_arrays(arrays: Mapping[str, Any]) -> Encoder:
    codebook, mean, projection = arrays["codebook"], arrays["mean"], arrays["projection"]
    if codebook.shape[1:] != (BITS,) or {mean.shape, projection.shape[1:]} != {(codebook.size,)}:
        raise ValueError("its codebook and its projection don't fit each other")
    settings = int(arrays["side"]), float(arrays["threshold"]), bool(arrays["upright"])
    describer = Describer(*settings)
    if "denoiser_basis" in arrays:
        from facesig.recipes.vlad.denoising import Denoiser

        describer = replace(describer, denoiser=Denoiser.from_arrays(arrays))
    return _Encoder(describer, Aggregator(codebook, float(arrays["power"]), mean, projection))


def _picture(face: Sighting) -> Image:
    return reduced(face.image, _PICTURE / max(face.image.shape), enlarge=True)[0]

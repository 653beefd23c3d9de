"""`VladEncoder`: images to VLAD vectors, as a scikit-learn transformer."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from facesig import runtime
from facesig._arrays import Floats, as_number
from facesig._blocks import batches
from facesig._threads import ordered_map
from facesig.errors import PhotoError, needs_extra
from facesig.recipes.vlad.aggregation import Aggregator
from facesig.recipes.vlad.akaze import Describer, Grey, Packed, akaze_factory, grey_of
from facesig.recipes.vlad.denoising import Denoiser

with needs_extra("boosting"):
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, check_memory

logger = logging.getLogger(__name__)

_FOR_THE_DENOISER = 200  # images
_IMAGES_AT_ONCE = 1024
_OVERSHOOT = 0.25  # of the range
_LIMITS = {"size": (2, 4096), "words": (1, 1024), "side": (32, 1024), "max_images": (2, 50_000)}


class VladEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """AKAZE's bits, aggregated by VLAD and reduced by PCA.

    `X` is a list of paths or of grey or RGB arrays, in any sizes; or one array of images. Each
    gives a unit row of `size` numbers. One with no keypoint gives zeros, and a logged warning.
    Floats are in 0..1 or 0..255, and an overshoot of up to a quarter is clipped.

    Args:
        size: the numbers in a vector.
        words: in the k-means++ codebook.
        power: of VLAD's power normalisation.
        denoise: denoise each image by kernel SVD first.
        residual: the weight of what PCA leaves out, which is sketched in a quarter of the numbers
            and tells strangers from the training people. 0 gives plain PCA.
        side: images are scaled to `side * side` pixels, in their own proportions.
        threshold: AKAZE's. With OpenCV's own 0.001, dim faces have no keypoint.
        upright: False turns each descriptor to its keypoint's orientation.
        max_images: `fit` learns from this many at most, chosen at random.
        image_shape: `(height, width)` or `(height, width, 3)`, if `X` has a flat image a row.
        memory: a folder or a `joblib.Memory` that keeps descriptors, to speed up a grid search.
    """

    def __init__(
        self,
        size: int = 200,
        *,
        words: int = 32,
        power: float = 0.5,
        denoise: bool = False,
        residual: float = 0.5,
        side: int = 192,
        threshold: float = 1e-5,
        upright: bool = True,
        max_images: int = 4000,
        image_shape: tuple[int, ...] | None = None,
        memory: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.size = size
        self.words = words
        self.power = power
        self.denoise = denoise
        self.residual = residual
        self.side = side
        self.threshold = threshold
        self.upright = upright
        self.max_images = max_images
        self.image_shape = image_shape
        self.memory = memory
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = self.image_shape is not None
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the denoiser, the codebook and the PCA."""
        self._fit(self._images(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        images = self._images(X)
        sets = self._fit(images)
        if len(sets) < len(images):
            return self._encode(images)
        return _reported(self.aggregator_(sets))

    def transform(self, X: Any) -> Floats:
        """Give `(n, size)` float32."""
        check_is_fitted(self)
        return self._encode(self._images(X))

    @property
    def _n_features_out(self) -> int:
        return len(self.aggregator_.projection)

    # The steps of `fit`, for a trainer that reports each photo and fits on parts of them.

    def begin(self) -> np.random.Generator:
        """Check the settings, and give the generator that a fit draws from."""
        for name, (low, high) in _LIMITS.items():
            if (
                not isinstance(value := getattr(self, name), Integral)
                or not low <= int(value) <= high
            ):
                raise ValueError(
                    f"{name} must be a whole number from {low} to {high}, not {value!r}"
                )
        as_number(self.power, "power", 0, 64)
        as_number(self.residual, "residual", 0, 1)
        as_number(self.threshold, "threshold", 0, 1)
        akaze_factory()
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def learn_describer(self, images: Iterable[Any], rng: np.random.Generator) -> Describer:
        """`images` are read only to learn a denoiser, and then only the first few."""
        plain = Describer(int(self.side), float(self.threshold), bool(self.upright))
        if not self.denoise:
            return plain
        some = (plain.reduced(_grey(image)) for image in islice(images, _FOR_THE_DENOISER))
        return replace(plain, denoiser=Denoiser.learn(some, rng))

    def learn_aggregator(
        self, sets: Sequence[Packed], people: NDArray[np.intp] | None, rng: np.random.Generator
    ) -> Aggregator:
        settings = {name: getattr(self, name) for name in ("size", "words", "power", "residual")}
        return Aggregator.learn(sets, rng, people=people, **settings)

    def remembering(self, describer: Describer) -> Callable[..., Packed]:
        """Give the describer, cached in `memory` if there is one."""
        if self.memory is None:
            return describer
        folder = os.fspath(self.memory) if isinstance(self.memory, os.PathLike) else self.memory
        return partial(check_memory(folder).cache(_describe), describer)

    def _fit(self, images: Sequence[Any]) -> list[Packed]:
        rng = self.begin()
        rows = rng.permutation(len(images))[: self.max_images]
        describer = self.learn_describer((images[row] for row in rows), rng)
        sets = list(self._described([images[row] for row in np.sort(rows)], describer))
        self.describer_, self.aggregator_ = describer, self.learn_aggregator(sets, None, rng)
        return sets

    def _described(self, images: Sequence[Any], describer: Describer) -> Iterator[Packed]:
        describe = self.remembering(describer)
        return ordered_map(lambda image: describe(_grey(image)), images, runtime().threads)

    def _encode(self, images: Sequence[Any]) -> Floats:
        parts = batches(images, _IMAGES_AT_ONCE)
        vectors = [self.aggregator_(list(self._described(part, self.describer_))) for part in parts]
        return _reported(np.concatenate(vectors))

    def _images(self, X: Any) -> list[Any]:
        # A single colour image would be misread as a stack of grey ones, so refuse it.
        shape = getattr(X, "shape", ()) if self.image_shape is None else ()
        single = shape[2:] in ((3,), (4,)) or hasattr(X, "getbands")
        if single or isinstance(X, str | bytes | os.PathLike):
            raise TypeError("X must be a list of images: put a single one in a list")
        images = list(np.asarray(X) if hasattr(X, "__array__") else X)
        if not images:
            raise ValueError("X has no image")
        if self.image_shape is not None:
            return [np.reshape(image, self.image_shape) for image in images]
        if np.ndim(images[0]) != 1:
            return images
        if np.size(images[0]) == 1:  # a column of paths, as a ColumnTransformer gives
            return [row[0] for row in images]
        raise ValueError("X has rows of numbers: pass a list of images, or set image_shape")


def _grey(image: Any) -> Grey:
    try:
        return grey_of(_clipped(image))
    except PhotoError as error:
        if isinstance(image, str | os.PathLike):
            raise PhotoError(f"{image}: {error}") from error
        raise


def _clipped(image: Any) -> Any:
    """Bring floats back into 0..1 or 0..255, since a denoiser's output overshoots a little."""
    if not (isinstance(image, np.ndarray) and image.dtype.kind == "f" and image.size):
        return image
    low, high = float(image.min()), float(image.max())
    top = 1 if high < 2 else 255
    # The low end goes by the image's own range, so that standardised pixels are still refused.
    if not (-_OVERSHOOT * high <= low and high <= (1 + _OVERSHOOT) * top):
        raise ValueError(f"an image's floats must be in or near 0..1 or 0..255, not {low}..{high}")
    return image.clip(0, top)


def _describe(describer: Describer, *pixels: Any) -> Packed:
    return describer(*pixels)


def _reported(vectors: Floats) -> Floats:
    if (blank := np.flatnonzero(~vectors.any(axis=1))).size:
        rows = ", ".join(map(str, blank[:10])) + (", ..." if len(blank) > 10 else "")
        logger.warning("no keypoint, so a vector of zeros, in %d images: rows %s", len(blank), rows)
    return vectors

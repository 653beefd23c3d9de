"""Denoises a grey image of any size by kernel SVD, one small patch at a time.

The pre-image of a whole face is a blend of the training faces, so a stranger would come out
looking like them. Small patches are common to everyone.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from facesig.kernel_svd import KernelSVD
from facesig.recipes.vlad.akaze import Grey

PATCH = 6

_STRIDE = PATCH // 2
_FROM_AN_IMAGE = 100
_RANK = 12
_BASIS = 64
_GAMMA = 1 / (PATCH**2 * 60.0**2)
_ARRAYS = ("basis_", "coefficients_", "singular_values_", "inverse_map_", "gamma_")


@dataclass(frozen=True)
class Denoiser:
    """Replaces each half-overlapping patch, less its mean, by its pre-image, and averages them."""

    model: KernelSVD

    @classmethod
    def learn(cls, images: Iterable[Grey], rng: np.random.Generator, **settings: Any) -> Self:
        """`settings` are those of `KernelSVD`."""
        patches = [_patches(grey).reshape(-1, PATCH**2) for grey in images]
        if not patches:
            raise ValueError("the denoiser needs at least one image to learn from")
        some = np.concatenate([rng.choice(own, _FROM_AN_IMAGE) for own in patches]).astype(float)
        usual: dict[str, Any] = {"n_components": _RANK, "gamma": _GAMMA, "max_basis": _BASIS}
        model = KernelSVD(**usual | settings, random_state=int(rng.integers(2**31)))
        return cls(model.fit(some - some.mean(axis=1, keepdims=True)))

    def __call__(self, grey: Grey) -> Grey:
        patches = _patches(grey)
        rows, columns = patches.shape[:2]
        flat = patches.reshape(-1, PATCH**2).astype(float)
        means = flat.mean(axis=1, keepdims=True)
        clean = self.model.denoise(flat - means) + means
        quarters = clean.reshape(rows, columns, 2, _STRIDE, 2, _STRIDE)
        # Every cell of the image is a quarter of four patches.
        cells = sum(
            quarters[1 - y : rows - y, 1 - x : columns - x, y, :, x] for y, x in np.ndindex(2, 2)
        )
        image = np.swapaxes(cells, 1, 2).reshape((rows - 1) * _STRIDE, -1) / 4
        return np.asarray(np.rint(image[: len(grey), : grey.shape[1]]).clip(0, 255), np.uint8)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {f"denoiser_{name[:-1]}": np.asarray(getattr(self.model, name)) for name in _ARRAYS}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        model = KernelSVD()
        for name in _ARRAYS:
            setattr(model, name, arrays[f"denoiser_{name[:-1]}"][()])
        return cls(model)


def _patches(grey: Grey) -> Grey:
    margins = [(_STRIDE, _STRIDE + -length % _STRIDE) for length in grey.shape]
    windows = sliding_window_view(np.pad(grey, margins, "symmetric"), (PATCH, PATCH))
    return windows[::_STRIDE, ::_STRIDE]

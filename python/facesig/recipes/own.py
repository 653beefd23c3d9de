"""Makes a recipe of a user's own torch module or function."""

import sys
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from facesig.faces.sighting import Sighting
from facesig.recipes.recipe import Encoded, Encoder, Patch, Recipe


def own_recipe(model: Any, *, name: str | None = None, size: int = 112) -> Recipe:
    """Wrap a model of aligned crops that gives `(n, d)` or `(n, m, d)`, or an `Encoded`.

    A torch module gets `(n, 3, size, size)` RGB floats in -1..1, as ArcFace networks expect. Any
    other callable gets a `(n, size, size, 3)` uint8 RGB array. Give a `name` that changes with the
    weights, so that signatures of different weights are never compared.
    """
    if not callable(model):
        raise TypeError(
            "recipe must be a name, a trained folder, a Recipe, a torch module or a function, "
            f"not {type(model).__name__}"
        )
    is_module = "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)
    return Recipe(
        name or f"own-{getattr(model, '__name__', type(model).__name__)}",
        partial(_load_module if is_module else _load_function, model, size),
        patches=(Patch("whole face", (0, 0, 1, 1)),),
        uses_torch=is_module,
    )


def _load_function(function: Callable[[Any], Any], size: int, device: str) -> Encoder:
    def encode(faces: Sequence[Sighting]) -> Encoded:
        output = function(np.stack([face.crop(size) for face in faces]))
        return output if isinstance(output, Encoded) else Encoded(output)

    return encode


def _load_module(module: Any, size: int, device: str) -> Encoder:
    import torch

    network = deepcopy(module).to(device).eval()  # the user's own may be in training

    def embed(crops: Any) -> Any:
        with torch.no_grad():
            return network(torch.from_numpy(crops).to(device).permute(0, 3, 1, 2) / 127.5 - 1)

    return _load_function(embed, size, device)

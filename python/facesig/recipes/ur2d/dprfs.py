"""The deep pose-robust face signature: a network for each of 8 patches of the lifted texture."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from facesig._arrays import Flags, Image
from facesig.errors import needs_extra
from facesig.faces.lifting import Texture, lift
from facesig.faces.sighting import Sighting
from facesig.recipes.recipe import Encoded, Encoder, Patch, Recipe
from facesig.recipes.trained import RECORD, digest, read_record

WEIGHTS = "dprfs.safetensors"
# Left and right are the picture's. Each patch is half the texture wide and high.
CORNERS = {
    "left eye": (0.0625, 0.0),
    "brows": (0.25, 0.0625),
    "right eye": (0.4375, 0.0),
    "left cheek": (0.0625, 0.25),
    "nose": (0.25, 0.25),
    "right cheek": (0.4375, 0.25),
    "mouth, left": (0.125, 0.5),
    "mouth, right": (0.375, 0.5),
}
PATCHES = tuple(Patch(name, (x, y, x + 0.5, y + 0.5)) for name, (x, y) in CORNERS.items())

_LEAST_SEEN = 0.7


def recipe(source: Path | None = None) -> Recipe:
    """Give the recipe that `facesig train dprfs` left in `source`."""
    if source is None:
        raise ValueError(
            "dprfs ships no weights: give as the recipe the folder DIR that "
            "`facesig train dprfs FOLDER --out DIR` makes"
        )
    record = read_record(source / RECORD, size=int, width=int)
    return Recipe(
        name=f"dprfs-{digest(source / WEIGHTS)}",
        load=partial(_load, source.absolute() / WEIGHTS, record["size"], record["width"]),
        version="1",
        patches=PATCHES,
        detector="blazeface",
        concurrent=True,
        picture=_picture,
    )


def texture_of(face: Sighting, *, size: int) -> Texture:
    return lift(face.image, face.mesh, size=size, hidden=face.mask)


def seen(visible: Flags) -> Flags:
    """Give the `(n, 8)` patches that have enough of their `(n, size, size)` texels visible."""
    boxes = np.rint(np.array([patch.region for patch in PATCHES]) * visible.shape[1]).astype(int)
    shares = [visible[:, y1:y2, x1:x2].mean(axis=(1, 2)) for x1, y1, x2, y2 in boxes]
    return np.stack(shares, axis=1) >= _LEAST_SEEN


def _load(weights: Path, size: int, width: int, device: str) -> Encoder:
    with needs_extra("vision"):
        from facesig.networks.weights import load_weights
        from facesig.recipes.ur2d.patch_networks import PatchNetworks
    networks = PatchNetworks(list(CORNERS.values()), size=size, width=width)
    load_weights(networks, weights)
    networks.to(device).eval()

    def encode(faces: Sequence[Sighting]) -> Encoded:
        textures = [texture_of(face, size=size) for face in faces]
        features = networks.describe(np.array([texture.pixels for texture in textures]))
        return Encoded(features, seen(np.array([texture.visible for texture in textures])))

    return encode


def _picture(face: Sighting) -> Image:
    return texture_of(face, size=192).shaded()

"""The pose-robust face signature: DFD features of the lifted texture. It needs no torch or hub."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from facesig._arrays import Image
from facesig.calibration import shipped_calibration
from facesig.faces.align import fit_similarity, scale_of, transform
from facesig.faces.lifting import Texture, lift, sample
from facesig.faces.mesh import five_points
from facesig.faces.shape import mean_shape
from facesig.faces.sighting import Sighting
from facesig.recipes.recipe import Encoded, Encoder, Patch, Recipe
from facesig.recipes.trained import RECORD, digest, read_record
from facesig.recipes.ur2d.dfd import GRID, SIZE, Descriptor

SHIPPED = Path(__file__).parents[1] / "shipped" / "prfs"
WEIGHTS = "dfd.npz"
PATCHES = tuple(
    Patch(f"row {y + 1}, column {x + 1}", (x / GRID, y / GRID, (x + 1) / GRID, (y + 1) / GRID))
    for y in range(GRID)
    for x in range(GRID)
)


def recipe(source: Path | None = None) -> Recipe:
    """Give the shipped recipe, or the one that `facesig train prfs` left in `source`."""
    # `facesig calibrate` makes folders that hold other thresholds for the shipped filters.
    own = source is not None and "lifted" in read_record(source / RECORD)
    folder = source.absolute() if source and own else SHIPPED
    lifted = read_record(folder / RECORD, lifted=bool)["lifted"]
    return Recipe(
        name=f"prfs-{digest(folder / WEIGHTS)}{'' if lifted else '-unlifted'}",
        load=partial(_load, folder / WEIGHTS, lifted),
        version="2",
        patches=PATCHES,
        calibration=None if own else shipped_calibration("prfs"),
        detector="blazeface",
        uses_torch=False,
        concurrent=True,
        picture=partial(_picture, lifted=lifted),
    )


def texture_of(face: Sighting, *, lifted: bool = True, size: int = SIZE) -> Texture:
    """Lift the face; or, as the control for lifting, cut the same area out of the flat photo."""
    if lifted:
        return lift(face.image, face.mesh, size=size, hidden=face.mask)
    frontal = mean_shape().points
    low, span = frontal[:, :2].min(axis=0), np.ptp(frontal[:, :2], axis=0)
    steps = (np.arange(size) + 0.5) / size
    grid = low + span * np.dstack(np.meshgrid(steps, steps))
    matrix = fit_similarity(five_points(frontal), face.landmarks)
    spacing = scale_of(matrix) * span[0] / size
    return sample(face.image, transform(grid, matrix), spacing=spacing, hidden=face.mask)


def _load(weights: Path, lifted: bool, device: str) -> Encoder:
    describe = Descriptor.load(weights)

    def encode(faces: Sequence[Sighting]) -> Encoded:
        described = [describe(texture_of(face, lifted=lifted)) for face in faces]
        features, visible = zip(*described, strict=True)
        return Encoded(np.array(features), np.array(visible))

    return encode


def _picture(face: Sighting, *, lifted: bool) -> Image:
    return texture_of(face, lifted=lifted, size=2 * SIZE).shaded()

"""Gives any recipe other attributes than its own, or none."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from facesig._files import StrPath
from facesig.faces.sighting import Sighting
from facesig.matcher import DEFAULT_WEIGHT
from facesig.recipes.recipe import AttributeModel, Encoded, Encoder, Recipe


def with_attributes(recipe: Recipe, attributes: bool | StrPath) -> Recipe:
    """True keeps the recipe's own, False leaves them out, a folder gives a fine-tuned network's."""
    if attributes is True:
        return recipe
    model = None
    if attributes is not False:
        from facesig.recipes.ur2d.attributes import attribute_network

        model = attribute_network(Path(attributes))
    version = model.version if model else "none"
    if model and recipe.calibration and recipe.calibrated_on_head:
        recipe = replace(recipe, calibration=recipe.calibration.for_any_attributes(DEFAULT_WEIGHT))
    return replace(
        recipe,
        load=partial(_load, recipe.load, model),
        version=None if recipe.version is None else f"{recipe.version}/attributes={version}",
        attribute_names=model.names if model else (),
        attribute_accuracy=model.accuracy if model else (),
        takes_arrays=recipe.takes_arrays and model is None,
        uses_torch=recipe.uses_torch or model is not None,
    )


def _load(load: Callable[[str], Encoder], model: AttributeModel | None, device: str) -> Encoder:
    own, predict = load(device), model.load(device) if model else None

    def encode(faces: Sequence[Sighting]) -> Encoded:
        return own(faces)._replace(attributes=predict(faces) if predict else None)

    return encode

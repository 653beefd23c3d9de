"""Writes networks as a recipe's folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from facesig._files import replacing
from facesig.recipes.components import WEIGHTS
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import LAYOUTS
from facesig.recipes.trained import RECORD, digest, write_record
from facesig.training.loop import packed_weights


def save_recipe(out: Path, networks: Networks, details: Mapping[str, Any]) -> dict[str, Any]:
    """Write the weights, and then the record that marks the folder as finished."""
    with replacing(out / WEIGHTS) as file:
        file.write(packed_weights(networks))
    (layout,) = (name for name, one in LAYOUTS.items() if one == networks.layout)
    record = {"recipe": "components", "weights": digest(out / WEIGHTS), "layout": layout, **details}
    write_record(out / RECORD, record)
    return record

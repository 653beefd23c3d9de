"""Writes networks as a recipe's folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import save

from facesig._files import replacing
from facesig.recipes.components import WEIGHTS
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import LAYOUTS
from facesig.recipes.trained import RECORD, digest, write_record


def packed(networks: Networks) -> bytes:
    """Give the weights' file, in half precision."""
    state = networks.state_dict().items()
    return save({name: v.half().contiguous() if v.ndim else v for name, v in state})


def save_recipe(out: Path, networks: Networks, details: Mapping[str, Any]) -> dict[str, Any]:
    """Write the weights, and then the record that marks the folder as finished."""
    with replacing(out / WEIGHTS) as file:
        file.write(packed(networks))
    (layout,) = (name for name, one in LAYOUTS.items() if one == networks.layout)
    record = {"recipe": "components", "weights": digest(out / WEIGHTS), "layout": layout, **details}
    write_record(out / RECORD, record)
    return record

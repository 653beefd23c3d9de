"""The components recipe: eight parts of the face, each described by its own network."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from facesig._files import StrPath
from facesig.calibration import shipped_calibration
from facesig.errors import FormatError, needs_extra
from facesig.faces.asm.model import FILE, ActiveShapeModel
from facesig.recipes.components.locator import ComponentLocator
from facesig.recipes.components.windows import ANCHORS, CHIP, LAYOUTS
from facesig.recipes.recipe import Encoder, Patch, Recipe
from facesig.recipes.trained import RECORD, calibration_in, digest, read_record

if TYPE_CHECKING:
    from facesig.recipes.components.networks import Networks

WEIGHTS = "components.safetensors"
SHIPPED = Path(__file__).parents[1] / "shipped" / "components"

_VERSION = "1"  # raise it when the windows, the marks or what is hidden change: caches depend on it


def recipe(source: Path | None = None, *, landmarks: StrPath | None = None) -> Recipe:
    """Give the shipped recipe, or the one that `facesig train components` left in `source`.

    Args:
        landmarks: "asm", "mesh" or a trained shape model's folder; by default, as it was trained.
    """
    # `facesig calibrate` makes folders that hold other thresholds for the shipped networks.
    own = source is not None and "weights" in read_record(source / RECORD)
    folder = source.absolute() if source and own else SHIPPED
    record = read_record(folder / RECORD, weights=str, layout=str, landmarks=str)
    if record["layout"] not in LAYOUTS or record["landmarks"] not in ("asm", "mesh", "own asm"):
        raise FormatError(f"{folder / RECORD} is damaged: its layout or its landmarks are unknown")
    trained_with = folder if record["landmarks"] == "own asm" else record["landmarks"]
    locator = component_locator(trained_with if landmarks is None else landmarks)
    own_model = locator.model if landmarks is None and trained_with == folder else None
    if own_model and record.get("shape_model") != own_model.version:
        raise FormatError(
            f"{folder / FILE} is not the shape model that {RECORD} names: "
            "put that one back, or train the recipe again"
        )
    return Recipe(
        f"components-{record['weights']}",
        partial(_load, folder, locator),
        f"{_VERSION}/{locator.model.version if locator.model else 'mesh'}",
        patches_of(record["layout"]),
        shipped_calibration("components") if folder == SHIPPED else calibration_in(folder),
        concurrent=True,
        picture=locator.picture,
        captions={"marks": "marks on the skin"},
    )


def component_locator(landmarks: StrPath) -> ComponentLocator:
    if landmarks in ("asm", "mesh"):
        return ComponentLocator(ActiveShapeModel.load() if landmarks == "asm" else None)
    if not Path(landmarks).is_dir():
        raise ValueError(
            "landmarks must be asm, mesh or a folder that `facesig train asm` made, "
            f"not {str(landmarks)!r}"
        )
    return ComponentLocator(ActiveShapeModel.load(Path(landmarks)))


def patches_of(layout: str) -> tuple[Patch, ...]:
    return tuple(
        Patch(window.name, tuple((window.box(ANCHORS) / CHIP).clip(0, 1).tolist()))
        for window in LAYOUTS[layout].windows
    )


def networks_in(folder: Path) -> "Networks":
    with needs_extra("vision"):
        from facesig.networks.weights import load_weights
        from facesig.recipes.components.networks import Networks
    record, weights = read_record(folder / RECORD, weights=str, layout=str), folder / WEIGHTS
    if not weights.is_file() or digest(weights) != record["weights"]:
        raise FormatError(f"{weights} is missing, damaged, or not the file that {RECORD} names")
    networks = Networks(LAYOUTS[record["layout"]])
    load_weights(networks, weights)
    return networks.eval()


def _load(folder: Path, locator: ComponentLocator, device: str) -> Encoder:
    networks = networks_in(folder).to(device)
    from facesig.recipes.components.encoder import encode

    return partial(encode, networks, locator)

"""A fine-tuned attribute network, which any recipe can use in place of its own head."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from facesig._arrays import Floats, Image
from facesig.errors import FormatError, needs_extra
from facesig.faces.align import fit_similarity, warp
from facesig.faces.sighting import Sighting
from facesig.recipes.recipe import AttributeModel
from facesig.recipes.trained import digest, read_record

RECORD = "attributes.json"
WEIGHTS = "attributes.safetensors"
CELEBA_FRAME = (178, 218)  # width and height
# Where the mesh puts the eyes, the nose and the mouth's corners in that frame, on average.
_CELEBA_LANDMARKS = ((69.0, 112.5), (108.0, 112.5), (88.5, 133.9), (71.5, 153.2), (105.5, 153.2))


def attribute_network(folder: Path) -> AttributeModel:
    """Give the network that `facesig train attributes` left in `folder`."""
    record = read_record(folder / RECORD, network=str, size=int, accuracy=dict)
    accuracy, weights = record["accuracy"], folder.absolute() / WEIGHTS
    return AttributeModel(
        names=tuple(accuracy),
        accuracy=tuple(accuracy.values()),
        version=f"{digest(weights)}-{record['size']}",
        load=partial(_load, weights, record["network"], len(accuracy), record["size"]),
    )


def network_input(framed: Image, size: int) -> Image:
    """Squeeze all of the frame into a square: hats and neckties are at its edges."""
    return np.asarray(cv2.resize(framed, (size, size), interpolation=cv2.INTER_AREA), np.uint8)


def in_celeba_frame(face: Sighting) -> Image:
    """Align a face as CelebA's images are, which repeat the edge where the photo ends."""
    matrix = fit_similarity(face.landmarks, _CELEBA_LANDMARKS)
    width, height = CELEBA_FRAME
    return warp(face.image, matrix, height, cv2.BORDER_REPLICATE)[:, :width]


def _load(
    weights: Path, name: str, outputs: int, size: int, device: str
) -> Callable[[Sequence[Sighting]], Floats]:
    with needs_extra("vision"):
        import torch

        from facesig.networks.backbones import BACKBONES
        from facesig.networks.weights import load_weights
    if name not in BACKBONES:
        raise FormatError(f"{weights.with_name(RECORD)} names an unknown network, {name!r}")
    network = BACKBONES[name](outputs)
    load_weights(network, weights)
    network.to(device).eval()

    def predict(faces: Sequence[Sighting]) -> Floats:
        images = np.array([network_input(in_celeba_frame(face), size) for face in faces])
        with torch.inference_mode():
            return np.asarray(network(torch.from_numpy(images).to(device)).cpu())

    return predict

"""Moves a network's weights to and from a file, without ever running a pickle."""

import pickle
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from facesig._files import replacing
from facesig.errors import ModelError


def save_weights(network: nn.Module, path: Path) -> None:
    state = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    with replacing(path) as file:
        file.write(safetensors.torch.save(state))


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read a `.safetensors` file, or a state dict that `torch.save` wrote."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (safetensors.SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise ModelError(f"{path} is not a whole file of plain weights") from error
    if not isinstance(state, dict) or not all(isinstance(t, Tensor) for t in state.values()):
        raise ModelError(f"{path} must hold a state dict: names and tensors, and nothing else")
    return state


def load_weights(network: nn.Module, path: Path) -> None:
    try:
        network.load_state_dict(read_weights(path))
    except RuntimeError as error:
        raise ModelError(f"{path} holds the weights of another network") from error

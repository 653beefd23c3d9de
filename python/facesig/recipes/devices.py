"""Chooses where the networks run."""

import re

from facesig.errors import ModelError, needs_extra


def check_device(device: str) -> str:
    """Refuse what is no device's name, without importing torch."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(device)):
        raise ValueError(f"device must be auto, cpu, cuda, cuda:N or mps, not {device!r}")
    return str(device)


def pick_device(device: str = "auto") -> str:
    """Give a device that torch has here. "auto" is CUDA, then MPS, then the CPU."""
    device = check_device(device)
    with needs_extra("vision"):
        import torch
    if device == "cpu":
        return device
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    apple = torch.backends.mps.is_available()
    if device == "auto":
        return "cuda" if gpus else "mps" if apple else "cpu"
    if apple if device == "mps" else int(device.partition(":")[2] or 0) < gpus:
        return device
    raise ModelError(
        f"device {device!r} was asked for, but torch {torch.__version__} finds no such GPU here: "
        "use the device 'auto' or 'cpu', or install a torch that is built for your GPU"
    )


def has_fast_bfloat16() -> bool:
    """Whether this CPU multiplies bfloat16 itself, at twice the speed of float32."""
    import torch

    native = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return bool(native and native() and hasattr(torch.ops.mkldnn, "_convolution_pointwise"))

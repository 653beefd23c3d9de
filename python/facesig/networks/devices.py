"""Chooses where the networks run."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from facesig._threads import ForkSafeLock
from facesig.errors import ModelError, needs_extra

logger = logging.getLogger(__name__)

_REMEDY = "use the device 'auto' or 'cpu', or install a torch that is built for your GPU"
_GPU_DEVICES = ("nvidiactl", "nvmap", "dxg", "kfd")  # of NVIDIA, its Jetson, WSL and ROCm


def check_device(device: str) -> str:
    """Refuse an unknown device or an absent GPU. "auto" and "cpu" do not import torch.

    It does not start CUDA, so the process can still fork.
    """
    device = str(device)
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise ValueError(f"device must be auto, cpu, cuda, cuda:N or mps, not {device!r}")
    if device in ("auto", "cpu"):
        return device
    with needs_extra("vision"):
        import torch
    index = int(device.partition(":")[2] or 0)
    if torch.backends.mps.is_available() if device == "mps" else index < torch.cuda.device_count():
        return device
    raise _no_such(device, torch.__version__)


def pick_device(device: str = "auto") -> str:
    """Give a device that has been seen to work. "auto" is CUDA, then MPS, then the CPU."""
    device = check_device(device)
    if device == "cpu" or (device == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    if device == "auto":
        for gpu, backend in (("cuda", torch.cuda), ("mps", torch.backends.mps)):
            if backend.is_available():
                if not (fault := _fault_of(gpu)):
                    return gpu
                logger.warning(
                    "the %s device is left unused, since torch fails on it: %s", gpu, fault
                )
        return "cpu"
    if fault := _fault_of(device):
        raise ModelError(
            f"device {device!r} was asked for, but torch {torch.__version__} fails on it "
            f"({fault}): {_REMEDY}"
        )
    return device


def _may_have_gpu() -> bool:
    """Look for a driver before torch is imported to ask, which takes seconds."""
    if sys.modules.get("torch"):
        return True
    if not find_spec("torch"):
        return False
    if sys.platform == "linux":
        return any(Path("/dev", name).exists() for name in _GPU_DEVICES)
    if sys.platform == "win32":
        return Path(os.environ.get("SYSTEMROOT", ""), "System32", "nvcuda.dll").exists()
    return True


def _fault_of(device: str) -> str | None:
    """Run a test convolution and product, since torch lists GPUs that it has no kernels for."""
    import torch

    try:
        ones = torch.ones(1, 2, 4, 4).to(device)
        filters = ones[0, :, None, :3, :3].contiguous()  # depthwise, which needs no cuDNN
        row = torch.nn.functional.conv2d(ones, filters, groups=2).flatten(1)  # eight times 9
        answer = (row @ row.T).cpu().item()
    except Exception as error:  # each backend, and each version, has types of its own
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None if abs(answer - 8 * 9**2) < 1 else "it computes wrong numbers"


def _no_such(device: str, version: str) -> ModelError:
    return ModelError(
        f"device {device!r} was asked for, but torch {version} finds no such GPU here: {_REMEDY}"
    )


def is_out_of_memory(error: Exception) -> bool:
    """CUDA, MPS, cuBLAS and cuDNN share no exception type for it."""
    return bool(re.search("out of memory|_ALLOC_FAILED|_ALLOCATION_FAILED", str(error)))


class _FullPrecision:
    """Turns TF32 off while any thread is inside, and then puts back what the program had set."""

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = ForkSafeLock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                _turn_off_tf32(self._undo)
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


def _turn_off_tf32(undo: ExitStack) -> None:
    """From 2.9 torch has two sets of flags, and refuses to read the older once the two disagree.

    So use the older set, which keeps the two in step, unless the program has used the newer.
    """
    import torch

    def change(owner: object, flag: str, value: object) -> None:
        if (before := getattr(owner, flag)) != value:
            undo.callback(setattr, owner, flag, before)
            setattr(owner, flag, value)

    cudnn: Any = torch.backends.cudnn
    try:
        change(cudnn, "allow_tf32", False)
    except RuntimeError:
        change(cudnn.conv, "fp32_precision", "ieee")
    with suppress(RuntimeError):
        if (before := torch.get_float32_matmul_precision()) != "highest":
            undo.callback(torch.set_float32_matmul_precision, before)
            torch.set_float32_matmul_precision("highest")
    if hasattr(cudnn, "conv") and torch.backends.cuda.matmul.fp32_precision == "tf32":
        change(torch.backends.cuda.matmul, "fp32_precision", "ieee")


_full_precision, _one_thread_on_mps = _FullPrecision(), ForkSafeLock()


@contextmanager
def running_on(device: str) -> Iterator[None]:
    """Turn off TF32 on CUDA, whose rounding could flip a decision, and serialise calls on MPS.

    Two threads on MPS at once can crash the process.
    """
    if device.startswith("cuda"):
        import torch

        with _full_precision, torch.autocast("cuda", enabled=False):
            yield
    else:
        with _one_thread_on_mps if device == "mps" else nullcontext():
            yield


def has_fast_bfloat16() -> bool:
    """Whether this CPU has native bfloat16 multiplication, at twice the speed of float32."""
    import torch

    native = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return bool(native and native())

"""A stand-in for a GPU: it computes on the CPU, but is as strict about where a tensor lies.

It also refuses what MPS does: float64, and adaptive pooling between sizes that don't divide.
"""

import threading
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

from facesig.recipes.extraction import placement

DEVICE = "meta"
_MAY_MIX = ("aten.copy_", "aten._to_copy", "aten.index.", "aten.index_put")
_WAITING = ("aten._local_scalar_dense", "aten.nonzero", "aten.masked_select", "aten._unique")


class Elsewhere(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        how = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        with torch.inference_mode(False):
            tensor = cls._make_wrapper_subclass(
                cls, held.shape, dtype=held.dtype, device=DEVICE, **how
            )
        tensor.held = held
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})

    def __getitem__(self, index):  # torch would put a list on the device, and lose its numbers
        parts = index if isinstance(index, tuple) else (index,)
        listed = (list, tuple, np.ndarray)
        return super().__getitem__(
            tuple(torch.as_tensor(x) if isinstance(x, listed) else x for x in parts)
        )

    def tolist(self):
        return self.cpu().tolist()


class OtherDevice:
    """Within it, and on threads that start within it, `DEVICE` holds real numbers.

    Attributes:
        batches: the size of each convolution.
        waits: the steps in which a GPU's host would wait for it.
        convolutions: those that a GPU would hand to cuDNN, which plans each size anew.
    """

    def __init__(self):
        self.batches, self.waits, self.convolutions = [], [], []

    def __enter__(self):
        plain, run, self._stack = torch.tensor, threading.Thread.run, ExitStack()

        def tensor(data, device=None, **how):  # it works below the dispatcher, which we watch
            return plain(data, **how).to(device)

        def run_watched(thread):
            with _Watcher(self):
                run(thread)

        self._stack.enter_context(patch.object(torch, "tensor", tensor))
        self._stack.enter_context(patch.object(threading.Thread, "run", run_watched))
        self._stack.enter_context(_Watcher(self))
        return self

    def __exit__(self, *exception):
        self._stack.close()


@contextmanager
def standing_in():
    """Within it, an extractor on the device "cuda" runs on the stand-in."""
    with (
        patch.object(placement, "pick_device", lambda name: "cpu" if name == "cpu" else DEVICE),
        patch.object(torch.cuda, "device_count", lambda: 1),
        OtherDevice() as device,
    ):
        yield device


class _Watcher(TorchDispatchMode):
    def __init__(self, device):
        super().__init__()
        self._device = device

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, kwargs = str(function), kwargs or {}
        result = _run(function, args, kwargs)
        there = bool(args) and isinstance(args[0], Elsewhere)
        if "conv" in name and there:
            self._device.batches.append(len(args[0]))
            if args[1].shape[1] > 1 or not args[0].is_contiguous():
                self._device.convolutions.append(args[1].shape)
        if name.startswith("aten._to_copy"):
            waits = there != isinstance(result, Elsewhere) and (
                there or not kwargs.get("non_blocking")
            )
        elif name.startswith(("aten.index.", "aten.index_put")):
            indices = [x for x in args[1] if x is not None]
            waits = (
                any(x.dtype == torch.bool or not isinstance(x, Elsewhere) for x in indices)
                and there
            )
        else:
            waits = there and name.startswith(_WAITING)
        if waits:
            self._device.waits.append(name)
        return result


def _run(function, args, kwargs):
    tensors = [x for x in tree_flatten((args, kwargs))[0] if isinstance(x, torch.Tensor)]
    assert not any(x.is_meta and not isinstance(x, Elsewhere) for x in tensors), function
    there = any(isinstance(x, Elsewhere) for x in tensors)
    here = any(x.ndim and not isinstance(x, Elsewhere) for x in tensors)
    if there and here and not str(function).startswith(_MAY_MIX):
        raise RuntimeError(f"{function} expected all tensors to be on the same device")
    if there and "adaptive_avg_pool2d" in str(function):
        sizes = zip(args[0].shape[-2:], args[1], strict=True)
        if any(given % wanted for given, wanted in sizes):
            raise RuntimeError("input sizes must be divisible by output sizes")
    if kwargs.get("device") is not None:
        there = torch.device(kwargs["device"]).type == DEVICE
        kwargs = kwargs | {"device": "cpu"}
    inner, keywords = tree_map(lambda x: x.held if isinstance(x, Elsewhere) else x, (args, kwargs))
    result = function(*inner, **keywords)
    if there and getattr(result, "dtype", None) == torch.float64:
        raise TypeError(f"{function} gives float64, which this device lacks")
    if inner and result is inner[0] and function._schema.is_mutable:
        return args[0]
    return tree_map(lambda x: Elsewhere(x) if there and isinstance(x, torch.Tensor) else x, result)

"""A stand-in for a GPU: it computes on the CPU, but is as strict about where a tensor lies.

It also refuses what MPS does: float64, and adaptive pooling between sizes that don't divide.
"""

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

DEVICE = "meta"
_MAY_MIX = ("aten.copy_", "aten._to_copy", "aten.index.", "aten.index_put")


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


class OtherDevice(TorchDispatchMode):
    """Within it, `DEVICE` holds real numbers. `batches` gathers the size of each convolution."""

    def __init__(self):
        super().__init__()
        self.batches = []

    def __enter__(self):
        # This makes its result below the dispatcher, where it would lose its numbers.
        self._tensor = plain = torch.tensor
        torch.tensor = lambda data, device=None, **how: plain(data, **how).to(device)
        return super().__enter__()

    def __exit__(self, *exception):
        torch.tensor = self._tensor
        return super().__exit__(*exception)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if "conv" in str(function) and isinstance(args[0], Elsewhere):
            self.batches.append(len(args[0]))
        return _run(function, args, kwargs or {})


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

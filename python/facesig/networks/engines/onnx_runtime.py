"""Runs a graph on ONNX Runtime, on the calling thread alone."""

import os
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from facesig._threads import delaying_forks
from facesig.errors import ModelError
from facesig.networks.graphs.graph import Array, Builder, Graph
from facesig.networks.graphs.onnx_file import (
    TYPES,
    image_input,
    inline_linked,
    read_model,
    to_model,
)

_SIDE_FILES = "session.model_external_initializers_file_folder_path"


@cache
def onnx_runtime() -> Any:
    """Give the module with its telemetry off, or None if it is not installed."""
    # It reads this as it starts. The call below comes too late for that, but Windows needs it.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        module = import_module("onnxruntime")
        module.disable_telemetry_events()
    except (ImportError, AttributeError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "onnxruntime":
            return None
        raise ModelError(
            f"ONNX Runtime is installed, but broken ({error}). Its builds share one folder, so "
            "installing or removing one harms the others. Run `pip uninstall onnxruntime "
            "onnxruntime-gpu`, then install just one of them"
        ) from error
    return module


class Session:
    """It starts no thread of its own, so any number of threads, and forked children, share it."""

    def __init__(self, model: Any, folder: Path | None = None) -> None:
        options = onnx_runtime().SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every size of photo
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        if folder:
            options.add_session_config_entry(_SIDE_FILES, str(folder))
        with delaying_forks:
            self._session = onnx_runtime().InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        inputs = model.graph.input
        self._types = {each.name: TYPES[each.type.tensor_type.elem_type] for each in inputs}

    def __call__(self, *inputs: Array) -> list[Array]:
        pairs = zip(self._types.items(), inputs, strict=True)
        given = {name: x.astype(kind, copy=False) for (name, kind), x in pairs}
        with delaying_forks:  # a child would find the lock of the runtime's memory pool held
            return list(self._session.run(None, given))


def graph_session(graph: Graph) -> Session:
    if graph.opset < 18:  # a Split's parts were equal by default, and could not be counted
        nodes = (
            replace(
                node, attributes={k: v for k, v in node.attributes.items() if k != "num_outputs"}
            )
            for node in graph.nodes
        )
        graph = replace(graph, nodes=tuple(nodes))
    return Session(to_model(_without_prelu(graph)))


def file_session(path: Path) -> Session:
    """Run a file with one input as it is, whatever its operators."""
    model = read_model(path)
    inline_linked(model, path)
    image = deepcopy(image_input(model, path))
    del model.graph.input[:]
    model.graph.input.append(image)
    model.ir_version = max(model.ir_version, 4)  # before that, weights had to be inputs too
    return Session(model, path.parent)


def _without_prelu(graph: Graph) -> Graph:
    """Write `prelu(x)` as `x + (1 - slope) relu(-x)`, in two 1 x 1 depthwise convolutions.

    The runtime's own PRelu is slow, and leaves its blocked layout: SFace takes three times as long.
    """
    add = Builder(graph)
    add.nodes.clear()
    for node in graph.nodes:
        slope = graph.constants.get(node.inputs[1]) if node.op == "PRelu" else None
        if slope is None or slope.size == 1 or slope.shape[-3:] != (slope.size, 1, 1):
            add.nodes.append(node)
            continue
        x, slope = node.inputs[0], slope.reshape(-1, 1, 1, 1)
        # Unless it is told the kernel's shape, the runtime does not fuse the Add into the Conv.
        scaled = partial(add, "Conv", group=len(slope), kernel_shape=[1, 1])
        below = add("Relu", scaled(x, -np.ones_like(slope)))
        add("Add", scaled(below, 1 - slope), x, name=node.output)
    return add.graph(graph.inputs, graph.outputs)

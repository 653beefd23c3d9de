"""Joins SFace, the heads and their trained weights into the graphs that the encoder runs."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from facesig.networks.graphs.folding import folded
from facesig.networks.graphs.graph import Array, Builder, Graph
from facesig.recipes.sface import heads
from facesig.recipes.sface.adapter import adapted
from facesig.recipes.sface.network import Split


class Trained:
    """A file of weights. Its numbered heads are 0 for bare faces, and 1 for covered ones."""

    def __init__(self, path: Path) -> None:
        self._arrays = load_file(path)

    def look(self, network: Split) -> Graph:
        """Give the first-pass graph: outputs as `adapted`, occlusion logits, rotation and shift."""
        add = Builder(network.trunk.with_constants(self._under("occlusion")))
        outputs = self._read(add, network, 0)
        logits, votes = heads.occlusion_head(add, network.trunk.inputs[0], heads.TAPS)
        _, turn, shift = heads.voted_similarity(add, votes)
        return folded(add.graph([*network.trunk.inputs, "given"], [*outputs, logits, turn, shift]))

    def adapted(self, network: Split) -> Graph:
        """From greyed crops and their `conditioning` to five vectors, a norm and attributes."""
        trunk = network.trunk
        add = Builder(trunk.with_constants(adapted(trunk.constants, self._under("adapter"))))
        outputs = self._read(add, network, 1)
        return add.graph([*trunk.inputs, "given"], outputs)

    def unprojection(self) -> Array:
        """Give the `(5, 128, 128)` matrices that undo the projection of unoccluded faces."""
        return np.asarray(np.linalg.pinv(self._under("patches.0")["projection"]), np.float32)

    def _read(self, add: Builder, network: Split, head: int) -> list[str]:
        (shares,) = add.inline(network.cells, *network.trunk.outputs)
        patches = heads.patch_head().with_constants(self._under(f"patches.{head}"))
        length = add("ReduceL2", add("ReduceSum", shares, [1, 2], keepdims=0), [1], keepdims=0)
        return [*add.inline(patches, shares, "given"), length, self._attributes(add, head)]

    def _attributes(self, add: Builder, head: int) -> str:
        layer = self._under(f"attributes.{head}")
        features = heads.pooled(add, heads.TAPS[1:])
        return add("Gemm", features, layer["weight"], layer["bias"], transB=1)

    def _under(self, prefix: str) -> dict[str, Array]:
        return {
            name.removeprefix(f"{prefix}."): array.astype(np.float32)
            for name, array in self._arrays.items()
            if name.startswith(f"{prefix}.")
        }

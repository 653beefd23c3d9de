"""Joins SFace, the heads and their trained weights into the graphs that the encoder runs."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from facesig.faces.align import SIZE
from facesig.networks.folding import folded
from facesig.networks.graph import Array, Builder, Graph
from facesig.recipes.sface import heads
from facesig.recipes.sface.adapter import adapted


class Trained:
    """A file of weights. Its numbered heads are 0 for bare faces, and 1 for covered ones."""

    def __init__(self, path: Path) -> None:
        self._arrays = load_file(path)

    def look(self, trunk: Graph) -> Graph:
        """From crops to the last map, the attributes, hidden pixels' logits, a turn and a shift."""
        add = Builder(trunk.with_constants(self._under("occlusion")))
        logits, votes = heads.occlusion_head(add, trunk.inputs[0], heads.TAPS)
        hidden = add("Resize", logits, "", [1, 1, SIZE / 56, SIZE / 56], mode=b"linear")
        _, turn, shift = heads.voted_similarity(add, votes)
        outputs = [*trunk.outputs, self._attributes(add, 0), hidden, turn, shift]
        return folded(add.graph(trunk.inputs, outputs))

    def adapted(self, trunk: Graph) -> Graph:
        """From greyed crops to the last map and the attributes."""
        add = Builder(trunk.with_constants(adapted(trunk.constants, self._under("adapter"))))
        return add.graph(trunk.inputs, [*trunk.outputs, self._attributes(add, 1)])

    def patches(self, head: int) -> Graph:
        return heads.patch_head().with_constants(self._under(f"patches.{head}"))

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

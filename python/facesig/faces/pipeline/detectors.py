"""The two detector networks, YuNet and BlazeFace: with their decoding and NMS."""

from abc import ABC, abstractmethod

import numpy as np

from facesig._arrays import Floats
from facesig.faces.align import invert, window
from facesig.faces.boxes import same_face
from facesig.faces.pipeline.records import Detections, Faces, Reals
from facesig.faces.tuning import TUNED
from facesig.networks.engines.engine import Engine, Peaks
from facesig.networks.engines.runner import pretrained_graph
from facesig.networks.engines.windows import Windows
from facesig.networks.graphs.graph import Builder, Graph
from facesig.networks.models import BLAZEFACE, YUNET


class Detector(ABC):
    CLOSE: int  # pixels across the crop in which a face is re-detected

    def __init__(self, engine: Engine) -> None:
        self._engine, (self._network,) = engine, engine.load(self._graph())

    @property
    def sure(self) -> float:
        """The confidence from which a candidate needs no other evidence."""
        return TUNED.sure

    @property
    @abstractmethod
    def context(self) -> float:
        """The side of that crop over the face's: the framing that the detector works best with."""

    @abstractmethod
    def _graph(self) -> Graph: ...

    @abstractmethod
    def _decoded(self, peaks: Peaks, windows: Windows) -> Detections: ...

    def scan(self, windows: Windows, least: float | None = None) -> Detections:
        """Give the faces in each window's own pixels, with the window's index as their `photo`."""
        if not len(windows):
            return Detections.of([])
        peaks = self._engine.peaks(self._network, windows, least or TUNED.candidate)
        return self._decoded(peaks, windows).nms()

    def near(self, faces: Faces, roll: Reals | None = None, size: int = 0) -> Detections:
        """Give every detection in a crop round each face, with that face's row as its `photo`.

        The crop undoes `roll`, by default the face's own, rounded to 90 degrees.
        """
        roll, size = 90 * np.round(faces.roll / 90) if roll is None else roll, size or self.CLOSE
        matrices = window(faces.centres, faces.sides * self.context, size, roll)
        found = self.scan(faces.windows(matrices, size))
        return found.moved(invert(matrices)[found.photo])

    def redetect(self, faces: Faces, roll: Reals | None = None, size: int = 0) -> Detections:
        """As `near`, but give only the most confident detection of each face itself."""
        found = self.near(faces, roll, size)
        itself = same_face(found.boxes, faces.boxes[found.photo])
        return found.take(found.best_rows(found.confidence * itself))


class YuNet(Detector):
    """The default detector. One pass finds faces of about 10 to 300 pixels, even covered ones."""

    CLOSE = 160
    STEP = 32  # a window's sides must be multiples of this
    _STRIDES = np.array([8, 16, 32])

    @property
    def context(self) -> float:
        return TUNED.yunet_context

    def _graph(self) -> Graph:
        """Make it take RGB and batches, and join each level's four heads, which is faster."""
        graph = pretrained_graph(YUNET)
        makers, constants = {node.output: node for node in graph.nodes}, graph.constants
        stem = graph.nodes[0].inputs[1]
        add, levels = Builder(graph.with_constants({stem: constants[stem][:, ::-1].copy()})), []
        for stride in self._STRIDES:
            heads = [makers[f"{kind}_{stride}"] for kind in ("cls", "obj", "bbox", "kps")]
            while any(node.op != "Conv" for node in heads):
                heads = [node if node.op == "Conv" else makers[node.inputs[0]] for node in heads]
            mixers = [makers[node.inputs[0]] for node in heads]
            x = mixers[0].inputs[0]
            for layers, group in ((mixers, 1), (heads, 16)):
                weights = (
                    np.concatenate([constants[n.inputs[at]] for n in layers]) for at in (1, 2)
                )
                x = add("Conv", x, *weights, **{**layers[0].attributes, "group": group})
            levels.append(add("Reshape", x, [0, 16, -1]))
        values = add("Concat", *levels, axis=2)
        kind, thing = (add("Sigmoid", add("Gather", values, at, axis=1)) for at in (0, 1))
        scores = add("Sqrt", add("Mul", kind, thing))
        # Given the channel count, ONNX Runtime can pool without leaving its blocked layout.
        return add.graph(graph.inputs, [scores, values]).taking(3, 0, 0)

    def _decoded(self, peaks: Peaks, windows: Windows) -> Detections:
        height, width = windows.sizes[peaks.window].T
        finest = height * width // 64  # cells; each next level has a quarter as many
        level = (peaks.cell >= finest).astype(np.int64) + (peaks.cell >= finest * 5 // 4)
        cell = peaks.cell - finest * np.array([0, 4, 5])[level] // 4
        strides = self._STRIDES[level, None]
        corners = np.array(np.divmod(cell, width // strides[:, 0]))[::-1].T
        centres = (corners + peaks.values[:, 2:4]) * strides
        sizes = np.exp(peaks.values[:, 4:6].astype(np.float64)) * strides
        points = (corners[:, None] + peaks.values[:, 6:].reshape(-1, 5, 2)) * strides[:, None]
        return _detections(peaks, centres, sizes, points)


class BlazeFace(Detector):
    """Needs no model hub, but sees only upright faces that fill a good part of its window."""

    CLOSE = 128  # the only size that it takes
    _ANCHORS = np.concatenate(
        [
            np.repeat(np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5, each, axis=0)
            * (128 / cells)
            for cells, each in ((16, 2), (8, 6))
        ]
    )

    @property
    def sure(self) -> float:
        return 0.75  # masked faces often score just above it, and `prfs` can't confirm a mask

    @property
    def context(self) -> float:
        return TUNED.blazeface_context

    def _graph(self) -> Graph:
        add = Builder()
        pixels = add("Sub", add("Mul", "pixels", 1 / 127.5), 1.0)
        offsets, logits = add.inline(pretrained_graph(BLAZEFACE), pixels)
        outputs = add("Sigmoid", add("Flatten", logits)), add("Transpose", offsets, perm=[0, 2, 1])
        return add.graph(["pixels"], outputs).taking(3, self.CLOSE, self.CLOSE)

    def _decoded(self, peaks: Peaks, windows: Windows) -> Detections:
        values = peaks.values.reshape(-1, 8, 2).swapaxes(0, 1)
        centres, _, left, right, nose, mouth = values[:6] + self._ANCHORS[peaks.cell]
        corner = 0.41 * (right - left)  # it gives the mouth's centre alone
        points = np.stack([left, right, nose, mouth - corner, mouth + corner], 1)
        return _detections(peaks, centres, values[1], points)


def _detections(peaks: Peaks, centres: Reals, sizes: Reals | Floats, points: Reals) -> Detections:
    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], 1, dtype=np.float32)
    return Detections(peaks.window, boxes, peaks.score, points.astype(np.float32))

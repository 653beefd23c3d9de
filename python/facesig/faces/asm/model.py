"""Finds a face's points: an initial shape, then the profile search from coarse to fine."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from facesig import _formats, _outputs
from facesig._arrays import Floats, Image
from facesig._files import StrPath
from facesig._npz import UNREADABLE, open_npz
from facesig.errors import FormatError
from facesig.faces import landmarks
from facesig.faces.align import Affine, invert, transform
from facesig.faces.asm import profiles
from facesig.faces.asm.channels import MIDDLE, normalised
from facesig.faces.asm.initialiser import WINDOW_LENGTH, Initialiser, is_near
from facesig.faces.asm.profiles import Level
from facesig.faces.asm.segmentation import Blob, blobs
from facesig.faces.asm.shapes import Shape, ShapeModel, Similarity, as_points, as_shape, procrustes
from facesig.faces.asm.tuning import TUNED
from facesig.faces.boxes import Box
from facesig.media.picture import reduced
from facesig.media.pixels import rgb_pixels

FILE = "asm.npz"

_SURE = 1.0  # the SVM's margin: a whole-face score above it is a confident detection


@dataclass(frozen=True, eq=False)
class Fit:
    """Where a face's parts are, in the photo's pixels.

    Attributes:
        points: `(68, 2)`, as `faces.landmarks` names them, whatever the model was trained on.
        shape: `(m, 2)`, the points of the model's own training set.
        quality: how well the photo matches there. A photo without a face seldom reaches 0.
    """

    points: Floats
    shape: Floats
    quality: float

    @property
    def found(self) -> bool:
        """Whether this is a face."""
        return self.quality >= 0

    @property
    def box(self) -> Box:
        """The points' bounds: from the brows to the chin."""
        (x1, y1), (x2, y2) = self.points.min(axis=0).tolist(), self.points.max(axis=0).tolist()
        return x1, y1, x2, y2


@dataclass(frozen=True, eq=False)
class ActiveShapeModel:
    """A trained model. A photo is a path, or an RGB or grey array.

    Attributes:
        to_points: `(68, m)`, from the model's own points to those of `faces.landmarks`.
        threshold: the least score at which a fit counts as a face.
    """

    shapes: ShapeModel
    initialiser: Initialiser
    levels: tuple[Level, ...]
    to_points: Shape
    threshold: float

    def find(self, photo: Any, *, narrow: bool = True) -> Fit | None:
        """Give the main face of a whole photo or of a tight crop, or None if there is no face."""
        fit = self.search(photo, narrow=narrow)
        return fit if fit.found else None

    def search(self, photo: Any, *, narrow: bool = True) -> Fit:
        """Give the best fit, however poor: for an image that is known to show a face.

        With `narrow`, K-means says where to look first; the rest is searched if no face is there.
        """
        image = rgb_pixels(photo)
        small, matrix = reduced(image, TUNED.asm_side / max(image.shape[:2]))
        grey = normalised(small)
        shape, score = self.best(grey, blobs(small) if narrow else None)
        if narrow and score < self.threshold + TUNED.asm_doubt:
            shape, score = max((shape, score), self.best(grey), key=lambda fit: fit[1])
        return self._result(shape, score, matrix)

    def fit(self, photo: Any, *, box: Any = None, five: Any = None) -> Fit:
        """Fit the face that a detector found: give its box, or its eyes, nose and mouth corners."""
        image, face = rgb_pixels(photo), _pose_of(box, five)
        middle, reach = face.to_pixels(MIDDLE), TUNED.asm_context * abs(face.turn)
        left, top = max(int(middle.real - reach), 0), max(int(middle.imag - reach), 0)
        part = image[
            top : max(int(middle.imag + reach), 0), left : max(int(middle.real + reach), 0)
        ]
        if not part.size:
            raise ValueError(f"the face lies outside the photo of {image.shape[1]} x {len(image)}")
        small, matrix = reduced(part, TUNED.asm_eyes / abs(face.turn))
        matrix[:, 2] -= matrix[:, :2] @ [left, top]
        mean = as_shape(transform(as_points(face.to_pixels(self.shapes.mean)), matrix))
        grey = normalised(small)
        shape = self._start(grey, procrustes(self.shapes.mean, mean))
        return self._result(*self._refine(grey, shape), matrix)

    def best(self, grey: Image, found: list[Blob] | None = None) -> tuple[Shape, float]:
        """Give the best shape in normalised grey pixels, near the blobs if given, and its score."""
        eyes = min(grey.shape) / 2.4
        whole = Similarity(eyes, complex(*grey.shape[::-1]) / 2 - eyes * MIDDLE)
        candidates = self.initialiser.scan(grey, found)
        faces: list[Similarity] = []
        for score, face in candidates[: TUNED.asm_candidates]:
            hopeful = score > min(candidates[0].score, _SURE) - TUNED.asm_behind
            if hopeful and not any(is_near(face, other) for other in faces):
                faces.append(face)
        starts = [self._start(grey, face) for face in faces or [whole]]
        return self._refine(grey, max(starts, key=lambda start: self._priority(grey, start)))

    def _priority(self, grey: Image, start: Shape) -> float:
        """Of several sure faces, the main one is the large one in the middle."""
        face = procrustes(self.shapes.mean, start)
        away = abs(face.to_pixels(MIDDLE) - complex(*grey.shape[::-1]) / 2) / max(grey.shape)
        score = self.initialiser.score(grey, face)
        prominence = float(np.log(abs(face.turn)) / 4 - away)
        return min(score, _SURE + score / 10) + TUNED.asm_centrality * prominence

    def _start(self, grey: Image, face: Similarity) -> Shape:
        rough = self.initialiser.start(grey, face, self.shapes)
        return self.initialiser.start(grey, procrustes(self.shapes.mean, rough), self.shapes)

    def _refine(self, grey: Image, shape: Shape) -> tuple[Shape, float]:
        scores = []
        for level in self.levels:
            shape, score = level.search(grey, shape, self.shapes)
            scores.append(score)
        whole = self.initialiser.score(grey, procrustes(self.shapes.mean, shape))
        return shape, float(np.mean(scores)) + TUNED.asm_whole_face * whole

    def _result(self, shape: Shape, score: float, matrix: Affine) -> Fit:
        points, own = (
            transform(as_points(s), invert(matrix)) for s in (self.to_points @ shape, shape)
        )
        return Fit(points, own, score - self.threshold)

    @cached_property
    def version(self) -> str:
        """Changes with anything that the points depend on."""
        content = b"".join(array.tobytes() for array in self._arrays().values())
        return hashlib.sha256(content).hexdigest()[:12]

    def save(self, folder: StrPath) -> None:
        """Write `asm.npz` into a folder."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        with _outputs.writing(Path(folder) / FILE, _outputs.SHAPE_MODEL) as file:
            np.savez_compressed(file, **self._arrays())

    @classmethod
    def load(cls, folder: StrPath | None = None) -> "ActiveShapeModel":
        """Read the model in a folder that `facesig train asm` wrote, or else the shipped one."""
        path = (Path(__file__).parent if folder is None else Path(folder)) / FILE
        try:
            with open_npz(path) as (arrays, _):
                _formats.SHAPE_MODEL.read(arrays, path)
                return cls._from_arrays(dict(arrays))
        except UNREADABLE as error:
            raise FormatError(f"{path} is damaged, or is not a shape model: {error}") from None

    def _arrays(self) -> dict[str, Any]:
        return {
            "format": np.array(_formats.SHAPE_MODEL.version),
            "mean": self.shapes.mean,
            "modes": self.shapes.modes,
            "variances": self.shapes.variances,
            "views": self.initialiser.views.astype(np.float16),
            "moves": self.initialiser.regressor.astype(np.float16),
            "weights": np.array([level.weights for level in self.levels], np.float16),
            "biases": np.array([level.biases for level in self.levels], np.float16),
            "to_points": self.to_points,
            "threshold": np.array(self.threshold),
        }

    @classmethod
    def _from_arrays(cls, arrays: dict[str, Any]) -> "ActiveShapeModel":
        (count,), levels = arrays["mean"].shape, len(profiles.FRAMES)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("it holds a number that is not finite")

        def floats(name: str, *shape: int) -> Floats:
            return np.asarray(arrays[name].reshape(shape), np.float32)

        modes = arrays["modes"].reshape(len(arrays["variances"]), count)
        weights = floats("weights", levels, count, profiles.LENGTH)
        return cls(
            ShapeModel(arrays["mean"], modes, arrays["variances"]),
            Initialiser(*(floats(name, -1, WINDOW_LENGTH + 1) for name in ("views", "moves"))),
            tuple(map(Level, profiles.FRAMES, weights, floats("biases", levels, count))),
            arrays["to_points"].reshape(landmarks.COUNT, count),
            float(arrays["threshold"]),
        )


def _pose_of(box: Any, five: Any) -> Similarity:
    if (box is None) == (five is None):
        raise ValueError("give either a box or five points; `find` needs neither")
    given = np.asarray(five if box is None else box, np.float64)
    if given.shape != ((5, 2) if box is None else (4,)) or not np.isfinite(given).all():
        raise ValueError("a box is (x1, y1, x2, y2), and five points are (5, 2), all finite")
    if box is None:
        face = procrustes(as_shape(landmarks.five_points(landmarks.mean_points())), as_shape(given))
    else:
        eyes = TUNED.asm_box_eyes * (given[2:] - given[:2]).clip(0).prod() ** 0.5
        face = Similarity(eyes, complex(*(given[:2] + given[2:]) / 2) - eyes * 0.33j)
    if abs(face.turn) < 1:
        raise ValueError(f"the face at {given.tolist()} has no size")
    return face

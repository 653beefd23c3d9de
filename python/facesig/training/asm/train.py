"""Learns an ASM: its shape model, its initialiser, its profiles and its detection threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from facesig._arrays import Floats, Image
from facesig._blocks import batches
from facesig._k_means import cluster_labels
from facesig.faces import landmarks
from facesig.faces.align import transform
from facesig.faces.asm import ActiveShapeModel, profiles
from facesig.faces.asm.channels import Frame
from facesig.faces.asm.initialiser import WINDOW_LENGTH, Initialiser, is_near, window
from facesig.faces.asm.profiles import Level, profiles_at
from facesig.faces.asm.shapes import Shape, ShapeModel, Similarity, as_shape, procrustes
from facesig.training.asm.augment import augmented, jittered
from facesig.training.asm.examples import Example
from facesig.training.asm.linear import Ridge, fit_svm
from facesig.workflows.progress import Progress, silent

FEWEST_FACES = 10

_MOST_SAMPLES, _SAMPLES_A_FACE = 6000, 16
_BATCH = 128
_VIEWS = 3
_START_MODES = 6
_NEAR, _FAR = 2, 3  # profiles taken from each sample: about a point, and anywhere in its reach
_PEAK = 0.9  # the width, in cells, of the Gaussian that a profile's score is trained to be
_LABEL_NOISE = 0.02  # eye distances
_FALSE_FACES = 0.01


def train_asm(
    examples: Sequence[Example],
    *,
    samples: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> ActiveShapeModel:
    """Train a model. Its time grows with `samples`: 16 for each face, and at most 6,000."""
    if len(examples) < FEWEST_FACES:
        raise ValueError(f"an ASM needs at least {FEWEST_FACES} faces, not {len(examples)}")
    count = max(samples or min(_SAMPLES_A_FACE * len(examples), _MOST_SAMPLES), FEWEST_FACES * 4)
    if ours := all(np.array_equal(example.shape, example.points) for example in examples):
        examples = [*examples, *(example.mirrored() for example in examples)]
    upright = [transform(example.shape, landmarks.to_face(example.points)) for example in examples]
    shapes = ShapeModel.learn(
        as_shape([example.shape for example in examples]), as_shape(np.mean(upright, axis=0))
    )
    trainer = _Trainer(examples, shapes, count, np.random.default_rng(seed), progress)
    model = ActiveShapeModel(
        shapes,
        Initialiser(trainer.views(), trainer.regressor()),
        tuple(trainer.level(frame, number) for number, frame in enumerate(profiles.FRAMES, 1)),
        np.eye(landmarks.COUNT, dtype=np.complex128) if ours else _to_points(examples, shapes),
        threshold=0,
    )
    return replace(model, threshold=trainer.threshold(model))


@dataclass(frozen=True)
class _Trainer:
    examples: Sequence[Example]
    shapes: ShapeModel
    count: int
    rng: np.random.Generator
    progress: Progress

    @property
    def penalty(self) -> float:
        """Regularise by the number of faces, since more samples of one face add little."""
        return 0.005 + 3 / len(self.examples)

    def samples(self, stage: str, count: int) -> Iterator[tuple[Image, Shape, Similarity]]:
        rows = np.resize(self.rng.permutation(len(self.examples)), count).tolist()
        for row in self.progress(rows, stage):
            shape = as_shape(self.examples[row].shape)
            yield self.examples[row].image, shape, procrustes(self.shapes.mean, shape)

    def views(self) -> Floats:
        """Train the face classifiers on background, and then twice more with hard negatives."""
        faces, yaws, others = [], [], []
        for grey, shape, face in self.samples("Learning the whole face", self.count):
            faces.append(self._window(grey, jittered(face, self.rng, 0.05, 0.1, 0.05)))
            yaws.append(self.shapes.split(shape)[1][:1])  # the first mode is the head's turn
            while is_near(wrong := jittered(face, self.rng, 0.5, 0.1, 1.0), face):
                pass
            others.append(self._window(grey, wrong))
        own = np.eye(_VIEWS, dtype=np.float32)[cluster_labels(np.array(yaws, np.float32), _VIEWS)]

        def fitted() -> Floats:
            signs = np.vstack([own, -np.ones((len(others), _VIEWS), np.float32)])
            return fit_svm(np.array(faces + others), signs, self.penalty / 2)

        for attempt in (1, 2):
            initialiser = Initialiser(fitted(), np.empty(0, np.float32))
            for upright, _, face in self.samples(f"Mistakes, round {attempt}", self.count // 20):
                grey = np.rot90(upright, turns := int(self.rng.integers(4)))
                others += [
                    window(Initialiser.FRAME.read(grey, found))
                    for score, found in initialiser.scan(grey)
                    if score > -1 and (turns or not is_near(found, face))
                ]
        return fitted()

    def regressor(self) -> Floats:
        basis = self.shapes.basis[: 4 + _START_MODES]
        onto = basis.conj() / np.square(np.abs(basis)).sum(axis=1, keepdims=True)
        fit = Ridge(WINDOW_LENGTH, len(basis))
        for batch in batches(self.samples("Learning the start", 4 * self.count), 4 * _BATCH):
            rows, wanted = [], []
            for grey, shape, true in batch:
                errors = self.rng.uniform(0.3, 1.3) * np.array([0.1, 0.18, 0.13])
                face = jittered(true, self.rng, *errors)
                rows.append(self._window(grey, face))
                wanted.append((onto @ (face.to_face(shape) - self.shapes.mean)).real)
            fit.add(np.array(rows), np.array(wanted, np.float32))
        return fit.solve(self.penalty)

    def level(self, frame: Frame, number: int) -> Level:
        points = len(self.shapes.mean)
        fits = [Ridge(profiles.LENGTH, 1) for _ in range(points)]
        samples = self.samples(f"Learning profiles, level {number}", self.count)
        for batch in batches(samples, _BATCH):
            rows, wanted = [], []
            for grey, shape, true in batch:
                face = jittered(true, self.rng, 0.04, 0.04, 0.05)
                exact = frame.to_cells.to_pixels(face.to_face(shape))[:, None]
                near = self.rng.normal(0, 0.4, (points, _NEAR, 2))
                far = self.rng.uniform(-1, 1, (points, _FAR, 2)) * (profiles.REACH + 0.5)
                places = (exact + as_shape(np.hstack([near, far]))).round()
                rows.append(profiles_at(augmented(frame, grey, face, self.rng), places))
                wanted.append(np.exp(-0.5 * np.abs((places - exact) / _PEAK) ** 2))
            for fit, own, scores in zip(fits, np.hstack(rows), np.hstack(wanted), strict=True):
                fit.add(own, scores[:, None].astype(np.float32))
        solved = np.vstack([fit.solve(self.penalty) for fit in fits])
        return Level(frame, solved[:, :-1].copy(), solved[:, -1].copy())

    def threshold(self, model: ActiveShapeModel) -> float:
        """Take rotated photos as negatives: they are real photos, with no upright face."""
        scores = [
            model.best(np.rot90(grey, int(self.rng.integers(1, 4))))[1]
            for grey, _, _ in self.samples("Setting the threshold", max(self.count // 12, 20))
        ]
        return float(np.quantile(scores, 1 - _FALSE_FACES))

    def _window(self, grey: Image, face: Similarity) -> Floats:
        return window(augmented(Initialiser.FRAME, grey, face, self.rng))


def _to_points(examples: Sequence[Example], shapes: ShapeModel) -> Shape:
    """Regress the 68 points on the labels. Each row sums to 1, so that it survives a shift."""
    own, wanted = as_shape([e.shape for e in examples]), as_shape([e.points for e in examples])
    middles = own.mean(axis=1, keepdims=True)
    turns = np.array([[procrustes(shapes.mean, shape).turn] for shape in own])
    own, wanted = (own - middles) / turns, (wanted - middles) / turns
    prior = len(own) * _LABEL_NOISE**2 * np.eye(own.shape[1])
    weights = np.linalg.solve(own.conj().T @ own + prior, own.conj().T @ wanted).T
    return np.asarray(weights - weights.mean(axis=1, keepdims=True) + 1 / own.shape[1])

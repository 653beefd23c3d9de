"""Measure the ASM on faces that it never saw: its error, its time and what K-means saves.

    ./run bench asm DATA IMM [--only shipped|files|k-means|no-face]

DATA holds `orl`, `faces95`, `pointing04`, `lfw` and `cfp`. IMM holds that set's photos and `.asf`
files. Settings were chosen on the first 10 people of ORL and the first 8 of IMM, so they are never
scored. An error is the mean distance of a face's points from its labels, in percent of its eye
distance; a cell gives the median face's error, and the share of faces whose error is over 15.
"""

import argparse
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from _tables import print_table
from _timing import timed

from facesig._arrays import Floats, Image
from facesig.datasets.landmarks import Annotation, read_landmarks
from facesig.evaluation.inputs.conditions import side_light
from facesig.evaluation.inputs.textures import texture
from facesig.faces import landmarks
from facesig.faces.align import fit_similarity, invert, scale_of, transform
from facesig.faces.asm import ActiveShapeModel
from facesig.faces.asm.shapes import as_points
from facesig.faces.pipeline.locator import locator_for
from facesig.media.decode import decode
from facesig.training.asm import examples_from_files, train_asm

LOST = 15
# The points that a set's labels share with ours: corners of the eyes and mouth, and lips' middles.
SHARED = {
    "IMM": {21: 36, 25: 39, 17: 42, 13: 45, 39: 48, 41: 51, 43: 54, 45: 57},
    "CFP": {12: 36, 15: 39, 25: 48, 26: 51, 28: 57},
}


class Face(NamedTuple):
    photo: Image
    mesh: Floats  # its 68 points
    box: Floats  # the detector's, (2, 2)
    labels: Floats

    def error(self, points: Floats, rows: object = slice(None)) -> float:
        away = np.linalg.norm(points - self.labels[rows], axis=1).mean()
        return float(100 * away * scale_of(landmarks.to_face(self.mesh)))


def load(items: Iterable[Path | Annotation]) -> list[Face]:
    """Read photos with their labels, which are the mesh's points where there are no others."""
    locator, faces = locator_for(), []
    for item in items:
        photo = decode(item if isinstance(item, Path) else item.photo)
        for face in locator.locate(photo, limit=1):
            mesh = transform(landmarks.from_mesh(face.mesh), face.to_photo)
            labels = mesh if isinstance(item, Path) else item.in_pixels(*photo.shape[1::-1])
            box = transform(np.reshape(face.box, (2, 2)), face.to_photo)
            faces.append(Face(photo, mesh, box, labels))
    return faces


def tight(face: Face, rng: np.random.Generator) -> Face:
    """Crop from the brows to above the chin, in grey."""
    edges = rng.normal([[-0.95, -0.55], [0.95, 1.55]], 0.06)
    upright = transform(edges.mean(axis=0), invert(landmarks.to_face(face.mesh)))
    corners = upright + (edges - edges.mean(axis=0)) / scale_of(landmarks.to_face(face.mesh))
    (left, top), (right, bottom) = corners = corners.clip(0).astype(int)
    grey = cv2.cvtColor(face.photo[top:bottom, left:right], cv2.COLOR_RGB2GRAY)
    return Face(np.dstack([grey] * 3), *(np.float32(part - corners[0]) for part in face[1:]))


def lit(face: Face, rng: np.random.Generator) -> Face:
    return face._replace(photo=side_light(face.photo, landmarks.five_points(face.mesh), rng))


def summary(errors: Sequence[float]) -> str:
    return f"{np.median(errors):.1f} ({np.mean(np.array(errors) > LOST):.0%})"


def in_box(faces: Sequence[Face]) -> Callable[[Face], Floats]:
    """Give the mean shape of these very faces, at its mean place in the detector's box."""
    mean = np.mean([(f.labels - f.box[0]) / (f.box[1] - f.box[0]) for f in faces], axis=0)
    return lambda face: face.box[0] + mean * (face.box[1] - face.box[0])


def shipped(sets: dict[str, list[Face]]) -> Iterator[list[object]]:
    model, crops = ActiveShapeModel.load(), locator_for(detect=False)
    for name, faces in sets.items():
        shared = SHARED.get(name[:3])
        theirs, ours = (list(shared), list(shared.values())) if shared else [landmarks.INNER] * 2
        mean, errors, found = in_box(faces), [], []
        for face in faces:
            fit, mesh = model.search(face.photo), face.mesh
            if "crop" in name or "light" in name:
                (seen,) = crops.locate(face.photo)
                mesh = transform(landmarks.from_mesh(seen.mesh), seen.to_photo)
            boxed = model.fit(face.photo, box=face.box.ravel())
            guesses = mean(face)[theirs], fit.points[ours], boxed.points[ours], mesh[ours]
            errors.append([face.error(points, theirs) for points in guesses])
            found.append(fit.found)
        cells = [summary(column) if any(column) else "-" for column in zip(*errors, strict=True)]
        yield [name, len(faces), *cells, f"{np.mean(found):.0%}"]


def from_files(name: str, train: list[Annotation], test: list[Face]) -> list[object]:
    """Train on some people's landmark files, and score all the points of other people's."""
    model = train_asm(examples_from_files(train))
    mean, boxed, errors = as_points(model.shapes.mean), in_box(test), []
    for face in test:
        fit = model.search(face.photo)
        best = transform(mean, fit_similarity(mean, face.labels))
        parts = face._replace(labels=face.mesh).error(fit.points[landmarks.INNER], landmarks.INNER)
        errors.append([*map(face.error, (boxed(face), best, fit.shape)), parts, fit.found])
    *columns, found = zip(*errors, strict=True)
    return [name, len(train), len(test), *map(summary, columns), f"{np.mean(found):.0%}"]


def k_means_savings(name: str, faces: list[Face]) -> list[object]:
    model, seconds, errors = ActiveShapeModel.load(), {}, {}
    for number, face in enumerate(faces):
        for narrow in (True, False) if number % 2 else (False, True):
            fit, taken = timed(partial(model.search, narrow=narrow), face.photo, cpu=True)
            points, seconds[narrow] = fit.points[landmarks.INNER], seconds.get(narrow, 0) + taken
            error = face._replace(labels=face.mesh).error(points, landmarks.INNER)
            errors.setdefault(narrow, []).append(error)
    times = [f"{1000 * seconds[narrow] / len(faces):.1f}" for narrow in (False, True)]
    saved = f"{1 - seconds[True] / seconds[False]:.0%}"
    return [name, *times, saved, summary(errors[False]), summary(errors[True])]


def no_face(faces: list[Face], rng: np.random.Generator) -> Iterator[list[object]]:
    model = ActiveShapeModel.load()
    noise = rng.integers(0, 256, (100, 160, 160, 3), np.uint8)
    sets = {
        "photos upside down": [face.photo[::-1] for face in faces],
        "what lies left of the face": [f.photo[:, : max(int(f.box[0, 0]), 1)] for f in faces],
        "drawn textures": [texture(160, rng).clip(0, 255).astype(np.uint8) for _ in range(100)],
        "blurred noise": [cv2.GaussianBlur(n, (0, 0), rng.uniform(0.5, 6)) for n in noise],
    }
    for name, photos in sets.items():
        yield [name, len(photos), sum(model.find(photo) is not None for photo in photos)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("imm", type=Path)
    parser.add_argument("--only", choices=("shipped", "files", "k-means", "no-face"))
    args = parser.parse_args()
    cv2.setNumThreads(1)
    data, rng = args.data, np.random.default_rng(0)
    imm_files, cfp_files = read_landmarks(args.imm), read_landmarks(data / "cfp")
    imm = load(imm_files[48:])  # six photos a person
    cfp = load(cfp_files[500::3])  # ten
    if args.only in (None, "files"):
        means = "mean shape in the box", "mean shape, best placed"
        mesh = "its 68 points against the mesh"
        print_table(
            "Trained on landmark files",
            ["labels", "trained on", "scored", *means, "ASM", mesh, "found"],
            [from_files("IMM", imm_files[:120], imm[72:]), from_files("CFP", cfp_files[:500], cfp)],
        )
    if args.only == "files":
        return
    poses = sorted(data.glob("pointing04/**/*.jpg"))
    pans = {path: abs(int(re.findall(r"[+-]\d+", path.stem)[-1])) for path in poses}
    tilts = {path: abs(int(re.findall(r"[+-]\d+", path.stem)[-2])) for path in poses}
    orl = load(path for n in range(11, 41) for path in sorted(data.glob(f"orl/s{n}/[1-5].pgm")))
    whole = {
        "Faces95": load(sorted(data.glob("faces95/*/*.jpg"))[::10]),
        "LFW": load(sorted(data.glob("lfw/lfw/*/*.jpg"))[::10]),
        "Pointing'04, pan to 30": load([p for p in poses if max(pans[p], tilts[p]) <= 30][::3]),
    }
    if args.only in (None, "shipped"):
        turned = [path for path in poses if pans[path] > 30 and tilts[path] <= 30]
        sets = {
            "IMM": imm,
            "IMM, tight crop": [tight(face, rng) for face in imm],
            "IMM, tight crop, side light": [tight(lit(face, rng), rng) for face in imm],
            "CFP frontal": cfp,
            "ORL": orl,
            "ORL, side light": [lit(face, rng) for face in orl],
            **whole,
            "Pointing'04, pan 45 and 60": load([p for p in turned if pans[p] <= 60][::3]),
            "Pointing'04, pan 75 and 90": load([p for p in turned if pans[p] > 60][::3]),
        }
        head = ["set", "faces", "mean shape in the box", "ASM", "ASM from the box", "mesh", "found"]
        print_table("The shipped model", head, shipped(sets))
    if args.only in (None, "k-means"):
        times, errors = ([f"{n}, all searched", f"{n}, K-means"] for n in ("ms", "error"))
        print_table(
            "What K-means saves",
            ["set", *times, "saved", *errors],
            (k_means_savings(*each) for each in {"IMM": imm, **whole, "ORL": orl}.items()),
        )
    if args.only in (None, "no-face"):
        rows = no_face(imm[::2] + whole["Faces95"][::2], rng)
        print_table("Images without a face", ["images", "count", "given a face"], rows)


if __name__ == "__main__":
    main()

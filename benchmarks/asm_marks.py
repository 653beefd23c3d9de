"""Measure the search for marks: recall on painted ones, and what it finds on real faces.

    ./run bench asm_marks DATA IMM

DATA holds `orl`, `faces95` and `lfw`. IMM holds that set's photos; its first 8 people are left
out, as the thresholds were chosen on them.
"""

import argparse
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import cv2
import numpy as np
from _tables import print_table
from _timing import timed

from facesig._arrays import Floats, Image
from facesig.faces import landmarks
from facesig.faces.align import invert, scale_of, transform
from facesig.faces.asm import ActiveShapeModel
from facesig.faces.marks import Mark, find_marks
from facesig.media.decode import decode

# Half-axes in eye distances (about 63 mm), and the factor on red, green and blue.
PAINTS = {
    "mole, 4 mm": ((0.032, 0.032), (0.6, 0.5, 0.5)),
    "faint mole, 3 mm": ((0.024, 0.024), (0.8, 0.72, 0.72)),
    "birthmark, 14 x 10 mm": ((0.11, 0.08), (0.85, 0.62, 0.68)),
    "dark scar, 22 x 2.5 mm": ((0.175, 0.02), (0.8, 0.62, 0.62)),
    "pale scar, 22 x 2.5 mm": ((0.175, 0.02), (1.25, 1.35, 1.35)),
}
# Painted without a look at the face, so some fall on hair, glasses or a beard.
PLACES = ((0.55, 0.4, 0.8, 0.9), (0.0, -0.7, 0.4, -0.6), (0.0, 1.5, 0.2, 1.55))
SAME_PLACE = 0.1  # eye distances


def paint(
    photo: Image, points: Floats, name: str, rng: np.random.Generator
) -> tuple[Image, Floats]:
    """Paint a mark on a cheek, the forehead or the chin, and give its centre."""
    axes, factor = PAINTS[name]
    box = PLACES[rng.choice(len(PLACES), p=(0.6, 0.3, 0.1))]
    place = rng.uniform(box[:2], box[2:]) * (rng.choice([-1, 1]), 1)
    mean = np.c_[landmarks.mean_points(), np.ones(landmarks.COUNT)]
    centre = np.r_[place, 1] @ np.linalg.lstsq(mean, points, rcond=None)[0]
    eyes, cover = 1 / scale_of(landmarks.to_face(points)), np.zeros(photo.shape[:2], np.float32)
    rows, columns = np.indices(cover.shape, np.float32)
    away = (columns - centre[0] + 1j * (rows - centre[1])) * np.exp(1j * rng.uniform(0, np.pi))
    radius = np.hypot(away.real / axes[0], away.imag / axes[1]) / eyes
    cover = cv2.GaussianBlur((0.5 + (1 - radius) * axes[1] * eyes).clip(0, 1), (0, 0), 0.6)
    painted = photo * (1 + cover[..., None] * (np.array(factor) - 1))
    return painted.clip(0, 255).round().astype(np.uint8), centre


def recall(faces: list[tuple[Image, Floats]], name: str) -> float:
    rng, hits = np.random.default_rng(0), []
    for photo, points in faces:
        painted, centre = paint(photo, points, name, rng)
        near = SAME_PLACE / scale_of(landmarks.to_face(points))
        marks = find_marks(painted, points)
        hits.append(any(np.hypot(m.x - centre[0], m.y - centre[1]) < near for m in marks))
    return float(np.mean(hits))


def recurring(pairs: list[tuple[list[Mark], list[Mark]]]) -> str:
    """Give the share of one photo's marks that the other has in the same place."""
    again = [
        any(np.hypot(a.face_x - b.face_x, a.face_y - b.face_y) < SAME_PLACE for b in second)
        for first, second in pairs
        for a in first
    ]
    return f"{np.mean(again):.0%}" if again else "-"


def measure(photos: dict[Path, str], model: ActiveShapeModel) -> dict[str, str]:
    faces, people = [], []
    for path, person in photos.items():
        if fit := model.find(photo := decode(path)):
            # A margin is enough, and painting a whole large photo is slow.
            corners = transform([[-2, -2], [2, 3]], invert(landmarks.to_face(fit.points)))
            (left, top), (right, bottom) = np.sort(corners, axis=0).clip(0).astype(int)
            faces.append((photo[top:bottom, left:right], fit.points - np.float32([left, top])))
            people.append(person)
    found, seconds = timed(lambda: [find_marks(*face) for face in faces], cpu=True)
    rng, noisy = np.random.default_rng(0), 0
    for (photo, points), clean in zip(faces, found, strict=True):
        grainy = (photo + rng.normal(0, 8, (*photo.shape[:2], 1))).clip(0, 255).astype(np.uint8)
        noisy += sum(recurring([([mark], clean)]) == "0%" for mark in find_marks(grainy, points))
    pairs = defaultdict(list)
    for a, b in permutations(range(len(faces)), 2):
        pairs[people[a] == people[b]].append((found[a], found[b]))
    eyes = np.median([1 / scale_of(landmarks.to_face(points)) for _, points in faces])
    return {
        "faces": str(len(faces)),
        "pixels between the eyes": f"{eyes:.0f}",
        **{f"found: {name}": f"{recall(faces[::2], name):.0%}" for name in PAINTS},
        "unpainted: marks a face": f"{np.mean([len(marks) for marks in found]):.2f}",
        "unpainted: faces with none": f"{np.mean([not marks for marks in found]):.0%}",
        "recur in the same person": recurring(pairs[True]),
        "recur in another person": recurring(pairs[False]),
        "new marks a face under noise": f"{noisy / len(faces):.2f}",
        "ms a face": f"{1000 * seconds / len(faces):.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("imm", type=Path)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    imm = [path for path in sorted(args.imm.glob("*.jpg")) if int(path.name[:2]) > 8]
    orl = [path for number in range(11, 41) for path in args.data.glob(f"orl/s{number}/[1-6].pgm")]
    lfw = [sorted(folder.glob("*.jpg"))[:3] for folder in sorted(args.data.glob("lfw/lfw/*"))]
    sets = {
        "ORL": sorted(orl),
        "Faces95": sorted(args.data.glob("faces95/*/*.[159].jpg")),
        "LFW": [path for own in lfw if len(own) == 3 for path in own][:210],
    }
    model = ActiveShapeModel.load()
    results = {"IMM": measure({path: path.name[:2] for path in imm}, model)}
    results |= {name: measure({p: p.parent.name for p in ps}, model) for name, ps in sets.items()}
    rows = ([row, *(result[row] for result in results.values())] for row in results["IMM"])
    print_table("Marks", ["", *results], rows)


if __name__ == "__main__":
    main()

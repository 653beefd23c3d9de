"""Small benchmarks of made-up vectors, whose right answers a test can work out."""

import numpy as np

from facesig import Signatures
from facesig.datasets import Embeddings, Sample

IJBA_HEADER = (
    "TEMPLATE_ID,SUBJECT_ID,FILE,MEDIA_ID,SIGHTING_ID,FRAME,FACE_X,FACE_Y,FACE_WIDTH,FACE_HEIGHT,"
    "RIGHT_EYE_X,RIGHT_EYE_Y,LEFT_EYE_X,LEFT_EYE_Y,NOSE_BASE_X,NOSE_BASE_Y,FACE_YAW,"
    "FOREHEAD_VISIBLE,EYES_VISIBLE,NOSE_MOUTH_VISIBLE,INDOOR,GENDER,SKIN_TONE,AGE,FACIAL_HAIR"
)


def crowd(people=20, photos=4, *, noise=1.0, seed=0):
    """Give samples named as LFW's are, and a vector for each."""
    rng = np.random.default_rng(seed)
    samples = [
        Sample(f"p{person:03}/p{person:03}_{photo:04}.jpg", f"p{person:03}")
        for person in range(people)
        for photo in range(1, photos + 1)
    ]
    centres = rng.normal(size=(people, 16)).repeat(photos, axis=0)
    return samples, centres + noise * rng.normal(size=centres.shape)


def embedded(samples, vectors, **parts):
    return Embeddings("made-up.npz", [s.name for s in samples], Signatures(vectors, **parts))


def save_vectors(path, samples, vectors):
    np.savez(path, paths=[sample.name for sample in samples], embeddings=vectors)
    return path


def cosines(a, b):
    a, b = (v / np.linalg.norm(v, axis=-1, keepdims=True) for v in (a, b))
    return a @ b.T


def write(path, lines, *, end="\n", encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(line + end for line in lines).encode(encoding))
    return path


def write_lfw(root, people=20, folds=2):
    """Write a pairs file in which each person has one genuine and one impostor pair a fold."""
    lines = [f"{folds}\t{people}"]
    for fold in range(1, folds + 1):
        lines += [f"p{p:03}\t{fold}\t{fold + 1}" for p in range(people)]
        lines += [f"p{p:03}\t{fold}\tp{(p + fold) % people:03}\t1" for p in range(people)]
    return write(root / "pairs.txt", lines)


def write_ijba_list(path, rows):
    """Each row is a template, a subject, a file, a medium and a box."""
    lines = [
        f"{template},{subject},{file},{medium},1,,{','.join(map(str, box))}" + "," * 15
        for template, subject, file, medium, box in rows
    ]
    return write(path, [IJBA_HEADER, *lines], end="\r\n")

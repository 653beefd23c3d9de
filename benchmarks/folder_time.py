"""Time a folder of photos against OpenCV's pipeline: python benchmarks/folder_time.py FOLDER

Each side is a fresh process that may use every core, with nothing cached, and embeds every face.
The runs take turns, and the fastest of each side counts.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from facesig.faces.models import SFACE, YUNET


def with_facesig(paths: list[Path]) -> tuple[int, float]:
    from facesig import Extractor

    extractor = Extractor()
    extractor.load()
    start = time.perf_counter()
    return sum(len(photo.faces) for photo in extractor.extract_many(paths)), start


def with_opencv(paths: list[Path]) -> tuple[int, float]:
    import cv2
    import numpy as np
    import onnx

    model = onnx.load(SFACE.path())
    del model.graph.input[1:]  # the file lists its weights as inputs, which OpenCV 5 refuses
    content = np.frombuffer(model.SerializeToString(), np.uint8)
    embedder = cv2.FaceRecognizerSF.create("onnx", content, np.empty(0, np.uint8))
    detector = cv2.FaceDetectorYN.create(str(YUNET.path()), "", (250, 250), 0.6)
    start, count = time.perf_counter(), 0
    for path in paths:
        image = cv2.imread(str(path))
        detector.setInputSize(image.shape[1::-1])
        _, rows = detector.detect(image)
        for row in () if rows is None else rows:
            embedder.feature(embedder.alignCrop(image, row))
            count += 1
    return count, start


SIDES = {"OpenCV": with_opencv, "facesig": with_facesig}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    given = parser.parse_args()
    paths = sorted(given.folder.rglob("*.jpg"))[: given.photos]
    if given.side:
        faces, start = SIDES[given.side](paths)
        print(faces, time.perf_counter() - start)
        return
    runs: dict[str, list[tuple[float, float, int]]] = {side: [] for side in SIDES}
    for side in [*SIDES] * given.rounds:
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *sys.argv, "--side", side], capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        faces, working = done.stdout.split()
        runs[side].append((time.perf_counter() - start, float(working), int(faces)))
    print(f"| {len(paths)} photos | faces | whole process | after start-up |\n|---|--:|--:|--:|")
    theirs, ours = (min(runs[side]) for side in SIDES)
    for side, (whole, working, faces) in zip(SIDES, (theirs, ours), strict=True):
        print(
            f"| {side} | {faces} | {whole:.1f} s | {1000 * working / len(paths):.1f} ms a photo |"
        )
    print(f"| ratio | | {ours[0] / theirs[0]:.2f} | {ours[1] / theirs[1]:.2f} |")


if __name__ == "__main__":
    main()

"""Time a folder of photos against OpenCV's pipeline: ./run bench folder_time FOLDER

Each side is a fresh process that may use every core, with nothing cached, and embeds every face.
The runs take turns, and the fastest of each side counts.
"""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path

from _tables import print_table
from _timing import timed

from facesig.networks.models import SFACE, YUNET


def with_facesig(paths: list[Path]) -> tuple[int, float]:
    from facesig import Extractor

    extractor = Extractor()
    extractor.load()
    return timed(lambda: sum(len(photo.faces) for photo in extractor.extract_many(paths)))


def with_opencv(paths: list[Path]) -> tuple[int, float]:
    import cv2
    import numpy as np
    import onnx

    model = onnx.load(SFACE.path())
    del model.graph.input[1:]  # the file lists its weights as inputs, which OpenCV 5 refuses
    content = np.frombuffer(model.SerializeToString(), np.uint8)
    embedder = cv2.FaceRecognizerSF.create("onnx", content, np.empty(0, np.uint8))
    detector = cv2.FaceDetectorYN.create(str(YUNET.path()), "", (250, 250), 0.6)

    def embed(path: Path) -> int:
        image = cv2.imread(str(path))
        detector.setInputSize(image.shape[1::-1])
        _, rows = detector.detect(image)
        rows = () if rows is None else rows
        return len([embedder.feature(embedder.alignCrop(image, row)) for row in rows])

    return timed(sum, map(embed, paths))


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
        print(*SIDES[given.side](paths))
        return
    runs: dict[str, list[tuple[float, float, int]]] = {side: [] for side in SIDES}
    for side in [*SIDES] * given.rounds:
        words = [
            sys.executable,
            Path(__file__).parent,
            "folder_time",
            *sys.argv[1:],
            "--side",
            side,
        ]
        done, whole = timed(partial(subprocess.run, capture_output=True), words)
        if done.returncode:
            sys.exit(done.stderr.decode())
        faces, working = done.stdout.split()
        runs[side].append((whole, float(working), int(faces)))
    theirs, ours = (min(runs[side]) for side in SIDES)
    rows = [
        [side, faces, f"{whole:.1f} s", f"{1000 * working / len(paths):.1f} ms a photo"]
        for side, (whole, working, faces) in zip(SIDES, (theirs, ours), strict=True)
    ]
    rows.append(["ratio", "", f"{ours[0] / theirs[0]:.2f}", f"{ours[1] / theirs[1]:.2f}"])
    print_table(f"{len(paths)} photos", ["", "faces", "whole process", "after start-up"], rows)


if __name__ == "__main__":
    main()

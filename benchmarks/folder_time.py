"""Time photos to signatures against OpenCV's YuNet and SFace: ./run bench folder_time LFW

Each side is a fresh process with a thread for each core and nothing cached. The runs take turns,
and the fastest of each side counts. The large photos are made of six of the folder's faces each.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from _pipelines import SIDES
from _tables import print_table
from _timing import timed

from facesig import runtime
from facesig.networks.models import SFACE, YUNET
from facesig.networks.onnx_file import read_model

HERE = Path(__file__).parent


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    faces: int
    megabytes: float


def large_photos(portraits: list[Path], count: int, folder: Path) -> Iterator[Path]:
    """Write JPEGs of 4,000 x 3,000, with a sensor's noise so that they cost as much to decode."""
    noise = np.random.default_rng(0).integers(8, size=(3000, 4000, 3), dtype=np.uint8)
    faces = (cv2.resize(cv2.imread(str(path)), (1000, 1000)) for path in cycle(portraits))
    for number in range(count):
        photo = np.full_like(noise, 110)
        for top in (330, 1670):
            for left in (250, 1500, 2750):
                photo[top : top + 1000, left : left + 1000] = next(faces)
        cv2.imwrite(str(path := folder / f"{number}.jpg"), cv2.add(photo, noise))
        yield path


def held_to_avx2(folder: Path) -> dict[str, str]:
    library = folder / "avx2_only.so"
    words = [os.environ.get("CXX", "c++"), "-O1", "-shared", "-fPIC", "-o", library]
    subprocess.run([*words, HERE / "avx2_only.cpp"], check=True)
    return {"LD_PRELOAD": str(library)}


def run(side: str, paths: list[Path], limit: int, sface: Path, more: dict[str, str]) -> Run:
    words = [sys.executable, HERE / "_pipelines.py", side, limit, runtime().threads]
    words = [*map(str, words), str(YUNET.path()), str(sface)]
    how = {"input": "\n".join(map(str, paths)), "env": os.environ | more, "text": True}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done, seconds = timed(partial(subprocess.run, capture_output=True, **how), words)
    if done.returncode:
        sys.exit(done.stderr)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    faces, megabytes = done.stdout.split()
    return Run(seconds, cpu, int(faces), float(megabytes))


def rows(given: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    model = read_model(SFACE.path())
    del model.graph.input[1:]  # the file lists its weights as inputs, which OpenCV 5 refuses
    (sface := folder / "sface.onnx").write_bytes(model.SerializeToString())
    once = partial(run, sface=sface, more=held_to_avx2(folder) if given.avx2 else {})
    if not (photos := sorted(given.folder.rglob("*.jpg"))[: given.photos]):
        sys.exit(f"there is no .jpg in {given.folder}")
    large = list(large_photos(photos, given.large, folder))
    for what, paths, limit in (
        ("photos, every face", photos, 0),
        ("photos, one face of each", photos, 1),
        ("photos of 12 megapixels", large, 0),
        ("photos", photos[:2], 0),
    ):
        rounds = [[once(side, paths, limit) for side in SIDES] for _ in range(given.rounds)]
        theirs, ours = map(min, zip(*rounds, strict=True))
        yield [
            f"{len(paths)} {what}",
            f"{theirs.faces}, {ours.faces}",
            f"{theirs.seconds:.2f}, {ours.seconds:.2f}",
            f"**{ours.seconds / theirs.seconds:.2f}**",
            f"{ours.cpu_seconds / theirs.cpu_seconds:.2f}",
            f"{theirs.megabytes:.0f}, {ours.megabytes:.0f}",
        ]
    if given.long:
        ours = once("facesig", list(islice(cycle(large), given.long)), 0)
        yield [f"{given.long} photos of 12 megapixels", "", "", "", "", f"{ours.megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=600)
    parser.add_argument("--large", type=int, default=36)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 and VNNI, on Linux")
    parser.add_argument("--long", type=int, help="also give the memory over this many large photos")
    given = parser.parse_args()
    title = f"OpenCV {cv2.__version__}, then facesig, on {runtime().threads} cores"
    head = ["whole process", "faces", "seconds", "ratio", "ratio of CPU time", "peak MB"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(title + ", held to AVX2" * given.avx2, head, rows(given, Path(folder)))


if __name__ == "__main__":
    main()

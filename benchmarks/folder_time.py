"""Time photos to signatures against OpenCV's YuNet and SFace: ./run bench folder_time LFW

Each side is a fresh process with a thread for each core and nothing cached. The runs alternate,
and the fastest of each side counts. The large photos are made of six of the folder's faces each.
One environment holds one OpenCV, so `--opencv` names folders with others, as `pip install --target`
makes them, and the fastest counts. `--gil` needs py-spy.
"""

import argparse
import atexit
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from _tables import print_table
from _timing import in_turn, timed

from facesig import Extractor, runtime
from facesig.media.decode import decode
from facesig.networks.graphs.onnx_file import read_model
from facesig.networks.models import SFACE, YUNET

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


def run(side: str, paths: list[Path], limit: int = 0, *, threads: int = 0, **env: str) -> Run:
    """`side` is "OpenCV", or the device that facesig uses. `env` is added to the environment."""
    threads = threads or runtime().threads
    words = [sys.executable, HERE / "_pipelines.py", side, limit, threads, YUNET.path(), _sface()]
    env = os.environ | env | {"OMP_NUM_THREADS": str(threads)}
    how = {"input": "\n".join(map(str, paths)), "env": env, "text": True}
    before = children_cpu()
    done, seconds = timed(partial(subprocess.run, capture_output=True, **how), [*map(str, words)])
    if done.returncode:
        sys.exit(done.stderr)
    faces, megabytes = done.stdout.split()
    return Run(seconds, children_cpu() - before, int(faces), float(megabytes))


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@cache
def _sface() -> Path:
    model = read_model(SFACE.path())
    del model.graph.input[1:]  # the file lists its weights as inputs, which OpenCV 5 refuses
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp())
    (path := Path(folder, "sface.onnx")).write_bytes(model.SerializeToString())
    return path


def rows(given: argparse.Namespace, photos: list[Path], folder: Path) -> Iterator[list[str]]:
    once = partial(run, **(held_to_avx2(folder) if given.avx2 else {}))
    peers = [partial(once, "OpenCV", PYTHONPATH=str(other)) for other in given.opencv]
    sides = [partial(once, "cpu"), partial(once, "OpenCV"), *peers]
    large = list(large_photos(photos, given.large, folder))
    for what, paths, limit in (
        ("photos, every face", photos, 0),
        ("photos, one face of each", photos, 1),
        ("photos of 12 megapixels", large, 0),
        ("photos", photos[:2], 0),
    ):
        rounds = [[side(paths, limit) for side in sides] for _ in range(given.rounds)]
        ours, *others = map(min, zip(*rounds, strict=True))
        theirs = min(others)
        yield [
            f"{len(paths)} {what}",
            f"{theirs.faces}, {ours.faces}",
            f"{theirs.seconds:.2f}, {ours.seconds:.2f}",
            f"**{ours.seconds / theirs.seconds:.2f}**",
            f"{ours.cpu_seconds / theirs.cpu_seconds:.2f}",
            f"{theirs.megabytes:.0f}, {ours.megabytes:.0f}",
        ]
    if given.long:
        ours = once("cpu", list(islice(cycle(large), given.long)))
        yield [f"{given.long} photos of 12 megapixels", "", "", "", "", f"{ours.megabytes:.0f}"]


def frame_rows(portrait: Path) -> Iterator[list[str]]:
    """Time one `extract` of a VGA frame: with a face, and with only the photo's background."""
    photo, extractor = decode(portrait), Extractor(device="cpu")
    empty = cv2.resize(photo[:, : photo.shape[1] // 5], (640, 480))
    frame = empty.copy()
    frame[65:415, 145:495] = cv2.resize(photo, (350, 350))
    face, none = in_turn([lambda _, x=x: extractor.extract(x, limit=1) for x in (frame, empty)], 20)
    yield [f"{1000 * face:.1f}", f"{1000 * none:.1f}", f"**{none / face:.2f}**"]


def gil_rows(photos: list[Path], folder: Path) -> Iterator[list[str]]:
    """Give the share of the CPU time that holds the GIL, less that of a run on two photos."""
    script = "import sys, facesig; [*facesig.Extractor().extract_many(sys.argv[1:])]"
    command = ["-m", "facesig", "extract", "--out", folder / "faces.npz"]

    def sampled(words: list[Any], paths: list[Path]) -> np.ndarray:
        (folder / "faces.npz").unlink(missing_ok=True)
        spy = ["py-spy", "record", "--gil", "--nonblocking", "-r", "100", "-f", "raw", "-o"]
        timer = "import atexit, time; atexit.register(lambda: print(time.process_time()))\n"
        (folder / "sitecustomize.py").write_text(timer)
        env = os.environ | {
            "FACESIG_CACHE": tempfile.mkdtemp(dir=folder),
            "PYTHONPATH": str(folder),
        }
        run = [*spy, folder / "samples", "--", sys.executable, *words, *paths]
        said = subprocess.run(run, env=env, capture_output=True, text=True).stdout
        samples = sum(
            int(line.split()[-1]) for line in (folder / "samples").read_text().splitlines()
        )
        return np.array([samples / 100, float(re.findall(r"(?m)^[\d.]+$", said)[-1])])

    for name, words in (("`extract_many`", ["-c", script]), ("`facesig extract`", command)):
        whole, start = sampled(words, photos), sampled(words, photos[:2])
        yield [name, f"{np.divide(*(whole - start)):.1%}", f"{np.divide(*whole):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=600)
    parser.add_argument("--large", type=int, default=36)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 and VNNI, on Linux")
    parser.add_argument("--long", type=int, help="also give the memory over this many large photos")
    parser.add_argument(
        "--opencv", type=Path, nargs="*", default=[], help="folders of other OpenCVs"
    )
    parser.add_argument("--gil", action="store_true", help="give the GIL's share instead")
    given = parser.parse_args()
    if not (photos := sorted(given.folder.rglob("*.jpg"))[: given.photos]):
        sys.exit(f"there is no .jpg in {given.folder}")
    title = f"The fastest OpenCV, then facesig, on {runtime().threads} cores"
    head = ["whole process", "faces", "seconds", "ratio", "ratio of CPU time", "peak MB"]
    with tempfile.TemporaryDirectory() as folder:
        if given.gil:
            shares = gil_rows(photos, Path(folder))
            print_table("CPU time that holds the GIL", ["", "share", "with start-up"], shares)
            return
        print_table(title + ", held to AVX2" * given.avx2, head, rows(given, photos, Path(folder)))
    print_table(
        "A VGA frame, in ms", ["with a face", "empty", "ratio"], frame_rows(photos[0]), text=0
    )


if __name__ == "__main__":
    main()

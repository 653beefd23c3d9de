"""One side of `folder_time`, as a process that imports only what its pipeline needs.

It reads the photos' paths from its input, and prints the faces found and its peak memory in MB.
"""

import resource
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

LONGEST_SIDE = 1280  # at which OpenCV searches a large photo. At full size it is far slower.


def with_facesig(device: str, paths: list[str], limit: int | None, *unused: str) -> Iterator[int]:
    from facesig import Extractor

    for photo in Extractor(device=device).extract_many(paths, limit=limit):
        yield len(photo.faces)


def with_opencv(
    paths: list[str], limit: int | None, threads: str, yunet: str, sface: str
) -> Iterator[int]:
    import threading
    from concurrent.futures import ThreadPoolExecutor

    import cv2

    cv2.setNumThreads(1)  # a photo to a core is its fastest way too
    own = threading.local()

    def embed(path: str) -> int:
        if not hasattr(own, "detector"):
            own.detector = cv2.FaceDetectorYN.create(yunet, "", (250, 250), 0.6)
            own.embedder = cv2.FaceRecognizerSF.create(sface, "")
        small = image = cv2.imread(path)
        if (scale := min(1, LONGEST_SIDE / max(image.shape))) < 1:
            small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        own.detector.setInputSize(small.shape[1::-1])
        _, rows = own.detector.detect(small)
        rows = () if rows is None else rows[:limit] / scale
        return len([own.embedder.feature(own.embedder.alignCrop(image, row)) for row in rows])

    with ThreadPoolExecutor(int(threads)) as pool:
        yield from pool.map(embed, paths)


def peak_megabytes() -> float:
    if sys.platform == "linux":  # there, `getrusage` counts the parent's memory too
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    side, limit, *more = sys.argv[1:]
    pipeline = with_opencv if side == "OpenCV" else partial(with_facesig, side)
    faces = sum(pipeline(sys.stdin.read().splitlines(), int(limit) or None, *more))
    print(faces, peak_megabytes())

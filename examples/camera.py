"""Say who is in front of a camera: python camera.py FOLDER_OF_PEOPLE [CAMERA_NUMBER]"""

import sys
import time
from collections.abc import Iterator

import cv2
import numpy as np

import facesig as fs


def frames(number: int) -> Iterator[tuple[float, np.ndarray]]:
    camera, start = cv2.VideoCapture(number), time.monotonic()
    if not camera.isOpened():
        sys.exit(f"camera {number} can't be opened")
    try:
        while (image := camera.read()[1]) is not None:
            yield time.monotonic() - start, image
    finally:
        camera.release()


finder = fs.Finder(sys.argv[1])
number = int(sys.argv[2]) if sys.argv[2:] else 0
for seen in finder.watch(frames(number), channels="bgr", arrivals=True, strangers=True):
    who = seen.label if seen.match else "a stranger"
    if seen.end is None:
        print(f"{seen.start:.1f} s: {who} arrives", flush=True)
    else:
        print(f"{seen.end:.1f} s: {who} leaves", flush=True)

"""Measure kernel SVD: ./run bench vlad_denoising psnr|memory ../shared/data/faces95

`psnr` denoises the faces of unseen people. Each method's settings are the best for that noise on
other unseen people. `memory` fits 5,000 and 50,000 images, on Linux.
"""

import argparse
import resource
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from _tables import print_table
from _timing import seconds
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from facesig import KernelSVD
from facesig.datasets import list_people
from facesig.recipes.vlad.akaze import grey_of
from facesig.recipes.vlad.denoising import PATCH, Denoiser

Images = NDArray[np.uint8]
Method = Callable[[Images], Images]

SIGMAS = (10, 25, 50)
SHAPE = (100, 90)


def read(folder: Path) -> tuple[Images, NDArray[np.intp]]:
    samples = list_people(folder)
    shrink = partial(cv2.resize, dsize=SHAPE[::-1], interpolation=cv2.INTER_AREA)
    people = np.unique([sample.person for sample in samples], return_inverse=True)[1]
    return np.array([shrink(grey_of(sample.source)) for sample in samples]), people


def psnr(images: Images, clean: Images) -> float:
    return float(np.mean([cv2.PSNR(a, b) for a, b in zip(images, clean, strict=True)]))


def rounded(values: NDArray[np.floating]) -> Images:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def whole(denoise: Callable[[NDArray], NDArray]) -> Method:
    return lambda images: rounded(denoise(images.reshape(len(images), -1))).reshape(images.shape)


def each(denoise: Callable[[Images], Images]) -> Method:
    return lambda images: np.array([denoise(image) for image in images])


def methods(training: Images) -> Iterator[tuple[str, Method]]:
    """Yield each method under each of its settings."""
    flat, rng = training.reshape(len(training), -1).astype(float), np.random.default_rng(0)
    yield "none", lambda images: images
    for rank in (150, 400, 900):
        pca = PCA(rank, svd_solver="full").fit(flat)
        yield "linear PCA, whole image", whole(lambda x, m=pca: m.inverse_transform(m.transform(x)))
        for width in (1, 10):
            gamma = 1 / (2 * flat.var(axis=0).sum() * width)
            yield "kernel SVD, whole image", whole(KernelSVD(rank, gamma=gamma).fit(flat).denoise)
    learn = partial(Denoiser.learn, training[::5], rng)
    for rank in (2, 3, 4, 6, 10, 16):
        yield "linear PCA, patches", each(learn(kernel="linear", n_components=rank))
    for rank, width in product((4, 6, 12, 24), (20, 35, 60)):
        yield "kernel SVD, patches", each(learn(n_components=rank, gamma=(PATCH * width) ** -2))
    yield "kernel SVD, patches, as in `--denoise`", each(learn())
    for strength in (6, 8, 10, 12, 16, 20, 25, 30, 40, 50):
        yield "OpenCV's non-local means", each(partial(cv2.fastNlMeansDenoising, h=strength))


def measure_psnr(images: Images, people: NDArray[np.intp]) -> None:
    part, rng = people % 6, np.random.default_rng(0)
    clean = images[part == 0][::10], images[part == 1][::2]  # to choose on, and to report
    noisy = {s: [rounded(x + rng.normal(0, s, x.shape)) for x in clean] for s in SIGMAS}
    best: dict[str, dict[int, tuple[float, Method]]] = {}
    for name, method in methods(images[part > 1]):
        for sigma in SIGMAS:
            score = psnr(method(noisy[sigma][0]), clean[0])
            if score > best.setdefault(name, {}).get(sigma, (0,))[0]:
                best[name][sigma] = score, method
    rows = [
        [name, *(f"{psnr(chosen[s][1](noisy[s][1]), clean[1]):.1f}" for s in SIGMAS)]
        for name, chosen in best.items()
    ]
    title = f"PSNR in dB of {len(clean[1])} faces, after training on {(part > 1).sum()}"
    print_table(title, ["method", *(f"sigma {sigma}" for sigma in SIGMAS)], rows)


def measure_memory(images: Images) -> None:
    rng, rows = np.random.default_rng(0), []
    many = np.empty((50_000, 48, 48), np.uint8)
    for image in many:  # windows at random places, so that no two are the same
        top, left = rng.integers(20, size=2)
        window = images[rng.integers(len(images)), top : top + 80, left : left + 70]
        image[:] = cv2.resize(window, image.shape, interpolation=cv2.INTER_AREA)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for count in (5_000, 50_000):
        taken = seconds(KernelSVD(100).fit, many[:count].reshape(count, -1), cpu=True)
        grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6
        gram = 8 * count**2 / 1e6
        rows.append([f"{count:,}", f"{grown:.0f}", f"{gram:,.0f}", f"{taken:.0f}"])
    print_table("Fitting", ["images", "peak MB", "MB of a full Gram matrix", "CPU seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("psnr", "memory"))
    parser.add_argument("folder", type=Path, help="a folder for each person")
    given = parser.parse_args()
    faces, owners = read(given.folder)
    if given.what == "psnr":
        measure_psnr(faces, owners)
    else:
        measure_memory(faces)

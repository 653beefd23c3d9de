"""Check and time the GPU path: ./run gpu [--photos FOLDER] [--device cuda:N]

It needs no data set: by default it runs on the demo's photos, some of them covered. With
`--device cpu` it runs the torch engine on the tests' stand-in for a GPU, and times nothing. It
exits with 1 if a check fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from _tables import print_table
from _timing import seconds
from folder_time import large_photos, run

from facesig import Extractor, FacesigError, Gallery, Matcher, Signatures, runtime
from facesig.datasets.folders import find_photos
from facesig.media.decode import decode
from facesig.networks.devices import pick_device
from facesig.recipes import find_recipe
from facesig.recipes.extraction.scheduler import ON_GPU
from facesig.recipes.ur2d.patch_networks import PatchNetworks
from facesig.training.loop import Schedule, fit, half_precision
from facesig.training.ur2d.dprfs import SoftmaxAndCentreLoss
from facesig.workflows.demo import demo_folders

RECIPES = ("sface", "components")
AGREEMENT = 0.999

OnDevice = Callable[..., Extractor]
Row = tuple[str, str, bool | None]  # what, the figure, and whether it passes if it has a target


def extracted(extractor: Extractor, photos: Sequence[Path]) -> Signatures:
    found = extractor.extract_many(photos)
    return Signatures.concat(face.signature for photo in found for face in photo.faces)


def lowest_cosine(a: Signatures, b: Signatures) -> float:
    usable = a.visible.any(axis=1) | b.visible.any(axis=1)
    return float(Matcher(attribute_weight=0).paired(a[usable], b[usable]).min())


def agreement(recipe: str, on_device: OnDevice, photos: Sequence[Path]) -> Iterator[Row]:
    with patch.dict(os.environ, FACESIG_PRECISION="float32"):  # int8 would hide a small fault
        exact = find_recipe(recipe)
    here, there = (
        extracted(Extractor(exact, device="cpu"), photos),
        extracted(on_device(exact), photos),
    )
    if len(here) != len(there):
        yield f"{recipe}: faces on the CPU and on the device", f"{len(here)}, {len(there)}", False
        return
    cosine = lowest_cosine(here, there)
    what = f"{recipe}: lowest cosine with the CPU's, of {len(here)} faces"
    yield what, f"{cosine:.5f}", cosine >= AGREEMENT
    gallery = Gallery()
    gallery.add(here)
    twins = gallery.add(there)[usable := there.visible.any(axis=1)]
    best = gallery.search(here[usable], k=len(gallery)).ids
    share = float((best[:, :2] == twins[:, None]).any(axis=1).mean())
    yield f"{recipe}: faces nearest their twin, in one gallery", f"{share:.0%}", share >= 0.99


def waits(extractor: Extractor, photos: Sequence[Path], noted: Sequence[object]) -> Iterator[Row]:
    """`noted` grows by one whenever the host waits for the device."""
    extractor.load()
    before = len(noted)
    extracted(extractor, list(islice(cycle(photos), ON_GPU.photos)))
    count = len(noted) - before
    yield f"waits for the device in a batch of {ON_GPU.photos} photos", str(count), 0 < count <= 60


@contextmanager
def cuda_waits() -> Iterator[Sequence[object]]:
    with warnings.catch_warnings(record=True) as noted:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", ".*called a synchronizing")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield noted
        finally:
            torch.cuda.set_sync_debug_mode("default")


def stalls(extractor: Extractor, photos: Sequence[Path]) -> Iterator[Row]:
    """Compare batches of new sizes, of photos of new sizes, with the same batches again."""
    extracted(extractor, photos)
    pixels, worst = [decode(photo) for photo in photos], 0.0
    for count in (1, 3, 17, 50, 101, 200):
        some = [np.pad(x, [(count,), (2 * count,), (0,)]) for x in islice(cycle(pixels), count)]
        first, again = (seconds(list, extractor.extract_many(some)) for _ in range(2))
        worst = max(worst, first - again)
    yield "seconds that a new size costs, at worst", f"{worst:.2f}", worst < 1


def out_of_memory(device: str, photos: Sequence[Path]) -> Iterator[Row]:
    """Allow the process half of what a full batch takes beyond the weights."""
    many, extractor = list(islice(cycle(photos), ON_GPU.photos)), Extractor(device=device)
    index = torch.device(device).index or 0
    extracted(extractor, many[:1])
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(index)
    idle, roomy = torch.cuda.memory_reserved(index), extracted(extractor, many)
    allowed = (idle + max(idle, torch.cuda.max_memory_allocated(index))) / 2
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(index).total_memory
    torch.cuda.set_per_process_memory_fraction(allowed / total, index)
    before = torch.cuda.memory_stats(index)["num_ooms"]
    try:
        cosine = lowest_cosine(roomy, extracted(extractor, many))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, index)
    failed = torch.cuda.memory_stats(index)["num_ooms"] - before
    yield "blocks halved with memory capped", str(failed), failed > 0 and cosine >= AGREEMENT


def speeds(device: str, photos: list[Path], count: int) -> Iterator[list[str]]:
    """Give photos a second from files, in fresh processes, less the time of a run on two photos."""
    most = runtime().threads
    with tempfile.TemporaryDirectory() as folder:
        large = list(large_photos(photos, 12, Path(folder)))
        for threads in sorted({min(2**power, most) for power in range(most.bit_length() + 1)}):
            cells = []
            for paths, each in ((photos, count), (large, count // 10)):
                for side in ("OpenCV", "cpu", device):
                    total = max(each * threads * (4 if side == device else 1), 4)
                    some, few = list(islice(cycle(paths), total + 2)), paths[:2]
                    long, short = (run(side, x, threads=threads).seconds for x in (some, few))
                    cells.append(f"{total / max(long - short, 1e-3):.0f}")
            yield [str(threads), *cells]


def fresh_process(device: str, photos: Sequence[Path]) -> Iterator[Row]:
    for side in ("auto", device):
        took = run(side, list(islice(cycle(photos), 256))).seconds
        yield f"seconds for a fresh process on 256 photos, with {side}", f"{took:.1f}", None


def training(device: str) -> Iterator[Row]:
    """Teach dprfs's networks to tell eight made-up textures apart."""
    chance = np.random.default_rng(0)
    textures = chance.integers(200, size=(8, 32, 32, 3), dtype=np.uint8)
    networks, types = PatchNetworks([(0, 0), (0.5, 0.5)], size=32, width=8), set()
    networks.project[0].register_forward_hook(lambda layer, x, y: types.add(y.dtype))

    def batches(rows: np.ndarray, chance: np.random.Generator) -> tuple[np.ndarray, ...]:
        noise = chance.integers(50, size=(len(rows), 32, 32, 3), dtype=np.uint8)
        return textures[rows % 8] + noise, np.ones((len(rows), 2), np.bool_), rows % 8

    with tempfile.TemporaryDirectory() as folder:
        objective, schedule = SoftmaxAndCentreLoss(networks, 8), Schedule(4, 32, 0.003)
        how = {"folder": Path(folder), "settings": {}, "device": device}
        first, *_, last = fit(objective, batches, 256, schedule, **how)
    wanted = half_precision(torch.device(device)) or torch.float32
    yield "training computes in", ", ".join(map(str, types)), types == {wanted}
    yield "its loss, first and last epoch", f"{first:.2f}, {last:.2f}", last < first / 2


def hidden_gpu(photo: Path) -> Iterator[Row]:
    words = [sys.executable, "-m", "facesig", "verify", photo, photo, "--device", "cuda"]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(words, env=hidden, capture_output=True, text=True)
    clear = done.returncode == 2 and "no such GPU" in done.stderr
    yield "`--device cuda` with the GPUs hidden", f"exit {done.returncode}", clear


def checks(device: str, photos: Sequence[Path]) -> Iterator[Row]:
    yield from training(device)
    yield from hidden_gpu(photos[0])
    with ExitStack() as stack:
        if device == "cpu":
            sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
            from other_device import standing_in

            stand_in = stack.enter_context(standing_in())
        on_device = partial(Extractor, device="cuda" if device == "cpu" else device)
        for recipe in RECIPES:
            yield from agreement(recipe, on_device, photos)
        if device == "cpu":
            yield from waits(on_device(), photos, stand_in.waits)
            return
    yield from stalls(on_device(), photos)
    if device.startswith("cuda"):
        with cuda_waits() as noted:
            yield from waits(on_device(), photos, noted)
        yield from out_of_memory(device, photos)
    yield from fresh_process(device, photos)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--photos", type=Path, help="a folder of different photos with faces")
    parser.add_argument("--timed", type=int, default=100, help="photos a core in each timed run")
    given = parser.parse_args()
    device = pick_device(given.device)
    folders = [given.photos] if given.photos else demo_folders(Extractor(device="cpu"))
    if not (photos := find_photos(folders)):
        parser.error(f"there are no photos in {given.photos}")
    name = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    verdicts = []

    def cells(row: Row) -> list[str]:
        what, figure, passed = row
        verdicts.append("" if passed is None else "ok" if passed else "FAILED")
        return [what, figure, verdicts[-1]]

    rows = map(cells, checks(device, photos))
    print_table(f"{name}, torch {torch.__version__}", ["check", "measured", ""], rows)
    if given.timed and device != "cpu":
        head = [
            f"{size}: {side}" for size in ("small", "12 MP") for side in ("OpenCV", "CPU", name)
        ]
        print_table(
            "Photos a second", ["cores", *head], speeds(device, photos, given.timed), text=0
        )
    return int("FAILED" in verdicts)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FacesigError as error:
        sys.exit(f"error: {error}")

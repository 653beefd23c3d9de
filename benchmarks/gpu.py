"""Check and time the GPU path: ./run gpu [--photos FOLDER] [--device cuda:N]

It needs no data set: by default it runs on the demo's photos, some of them covered. With
`--device cpu` it rehearses the checks that need no GPU. It exits with 1 if a check fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from _tables import print_table
from _timing import seconds

from facesig import Extractor, FacesigError, Gallery, Matcher, Signatures
from facesig.datasets.folders import find_photos
from facesig.networks.devices import pick_device
from facesig.recipes import Encoded, Sighting, find_recipe
from facesig.recipes.batching import BATCH
from facesig.recipes.ur2d.patch_networks import PatchNetworks
from facesig.training.loop import Schedule, fit, half_precision
from facesig.training.ur2d.dprfs import SoftmaxAndCentreLoss
from facesig.workflows.demo import demo_folders

RECIPES = ("sface", "components")
AGREEMENT = 0.999

Row = tuple[str, str, bool | None]  # what, the figure, and whether it passes if it has a target


def extracted(extractor: Extractor, photos: Sequence[Path]) -> Signatures:
    found = extractor.extract_many(photos)
    return Signatures.concat(face.signature for photo in found for face in photo.faces)


def lowest_cosine(a: Signatures, b: Signatures) -> float:
    usable = a.visible.any(axis=1) | b.visible.any(axis=1)
    return float(Matcher(attribute_weight=0).paired(a[usable], b[usable]).min())


def agreement(recipe: str, device: str, photos: Sequence[Path]) -> Iterator[Row]:
    with patch.dict(os.environ, FACESIG_PRECISION="float32"):  # int8 would hide a small fault
        exact = find_recipe(recipe)
    here = extracted(Extractor(exact, device="cpu"), photos)
    batched = replace(exact, concurrent=False)  # as on a GPU, even in a rehearsal
    there = extracted(Extractor(batched, device=device), photos)
    cosine = lowest_cosine(here, there)
    what = f"{recipe}: lowest cosine with the CPU's, of {len(here)} faces"
    yield what, f"{cosine:.5f}", cosine >= AGREEMENT
    gallery = Gallery()
    gallery.add(here)
    twins = gallery.add(there)[usable := there.visible.any(axis=1)]
    best = gallery.search(here[usable], k=len(gallery)).ids
    share = float((best[:, :2] == twins[:, None]).any(axis=1).mean())
    yield f"{recipe}: faces nearest their twin, in one gallery", f"{share:.0%}", share >= 0.99


def speed(device: str, photos: Sequence[Path], count: int) -> Iterator[Row]:
    many = list(islice(cycle(photos), count))
    cpu, other = Extractor(device="cpu"), Extractor(device=device)
    nothing = replace(other.recipe, load=lambda device: _blank, uses_torch=False)
    reader = Extractor(nothing)
    found = list(islice(cycle(face for photo in photos for face in other.locate(photo)), count))
    for extractor in (cpu, other, reader):
        extracted(extractor, many[: 2 * BATCH])  # loading, and cuDNN's first call
    plain, both, reading = (seconds(extracted, one, many) for one in (cpu, other, reader))
    networks = seconds(other.sign, found)
    yield "photos a second: CPU, device", f"{count / plain:.0f}, {count / both:.0f}", None
    stages = f"{count / reading:.0f}, {count / networks:.0f}"
    yield "the same for each stage alone: decode and detect, networks", stages, None
    yield (
        "time over the two stages' sum (1 is no overlap)",
        f"{both / (reading + networks):.2f}",
        None,
    )


def _blank(faces: Sequence[Sighting]) -> Encoded:
    return Encoded(np.ones((len(faces), 1)))


def out_of_memory(device: str, photos: Sequence[Path]) -> Iterator[Row]:
    """Allow the process half of what a full batch takes beyond the weights."""
    recipe, sizes = find_recipe("sface"), []
    encode = recipe.load(device)

    def counted(faces: Sequence[Sighting]) -> Encoded:
        sizes.append(len(faces))
        return encode(faces)

    many = list(islice(cycle(photos), 2 * BATCH))
    extractor = Extractor(replace(recipe, load=lambda device: counted), device=device)
    index = torch.device(device).index or 0
    extracted(extractor, many[:1])
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(index)
    idle, roomy = torch.cuda.memory_reserved(index), extracted(extractor, many)
    allowed = (idle + max(idle, torch.cuda.max_memory_allocated(index))) / 2
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(index).total_memory
    torch.cuda.set_per_process_memory_fraction(allowed / total, index)
    sizes.clear()
    try:
        cosine = lowest_cosine(roomy, extracted(extractor, many))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, index)
    tried = ", ".join(map(str, sizes[:5]))
    halved = BATCH // 2 in sizes and sizes.count(BATCH) == 1
    yield "batches tried with memory capped", tried, halved and cosine >= AGREEMENT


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


def checks(device: str, photos: Sequence[Path], timed: int) -> Iterator[Row]:
    for recipe in RECIPES:
        yield from agreement(recipe, device, photos)
    yield from training(device)
    yield from hidden_gpu(photos[0])
    if device.startswith("cuda"):
        yield from out_of_memory(device, photos)
    if timed:
        yield from speed(device, photos, timed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--photos", type=Path, help="a folder of different photos with faces")
    parser.add_argument("--timed", type=int, default=1024, help="photos in each timed run")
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

    rows = map(cells, checks(device, photos, given.timed))
    print_table(f"{name}, torch {torch.__version__}", ["check", "measured", ""], rows)
    return int("FAILED" in verdicts)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FacesigError as error:
        sys.exit(f"error: {error}")

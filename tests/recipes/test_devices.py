"""The GPU path, as far as it can be checked without a GPU."""

import threading
import time

import cv2
import numpy as np
import pytest
import torch

from child import run_code
from cli_runner import run
from facesig import Extractor, Matcher, Signatures
from facesig.errors import ModelError
from facesig.faces.align import invert, warp, window
from facesig.networks.backbones import VGG
from facesig.networks.devices import pick_device
from facesig.networks.engines import windows
from facesig.networks.engines.engine import CpuEngine
from facesig.networks.engines.runner import load_network
from facesig.networks.engines.torch_engine import TorchEngine
from facesig.networks.graphs.graph import Builder
from facesig.networks.pooling import average_pool
from facesig.recipes import Encoded, Recipe
from facesig.recipes.extraction import extractor, placement
from facesig.recipes.extraction.scheduler import ON_GPU
from other_device import DEVICE, OtherDevice, standing_in


@pytest.fixture
def elsewhere(monkeypatch):
    monkeypatch.setenv("FACESIG_PRECISION", "float32")
    monkeypatch.setattr(placement, "pick_device", lambda name: "cpu" if name == "cpu" else DEVICE)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def extracted(photos, recipe, device):
    found = Extractor(recipe, device=device).extract_many(photos, limit=1)
    return Signatures.concat(photo.faces[0].signature for photo in found)


def test_the_stand_in_is_as_strict_as_a_gpu():
    with OtherDevice():
        there = torch.ones(2).to(DEVICE)
        assert (there + 1).cpu().tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(2)
        with pytest.raises((RuntimeError, TypeError)):
            there.numpy()
        with pytest.raises(TypeError, match="float64"):
            there.double()
        with pytest.raises(RuntimeError, match="divisible"):
            torch.nn.functional.adaptive_avg_pool2d(torch.ones(1, 1, 14, 14).to(DEVICE), (4, 1))


@pytest.mark.parametrize(("cells", "size"), [(14, (4, 1)), (4, (7, 7)), (7, (7, 7)), (9, (2, 4))])
def test_pooling_is_torchs_own(cells, size):
    maps = torch.randn(2, 3, cells, cells)
    expected = torch.nn.functional.adaptive_avg_pool2d(maps, size)
    torch.testing.assert_close(average_pool(maps, *size), expected)


def test_vgg_takes_small_images_on_another_device():
    network, images = VGG(3, blocks=(1,) * 5, width=2).eval(), 255 * torch.rand(2, 128, 128, 3)
    with torch.no_grad():
        here = network(images)
        with OtherDevice():
            there = network.to(DEVICE)(images.to(DEVICE)).cpu()
    torch.testing.assert_close(there, here)


def no_kernels(tensor):
    raise RuntimeError("CUDA error: no kernel image is available\nand much more")


@pytest.fixture
def gpus(monkeypatch):
    """Have torch list both kinds of GPU. Moving a tensor to one calls what is filed here."""
    gpus = {"cuda": torch.clone, "mps": torch.clone}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: gpus[device](tensor))
    return gpus


def test_auto_takes_the_first_device_that_works(gpus, caplog):
    assert (pick_device(), caplog.text) == ("cuda", "")
    gpus["cuda"] = no_kernels
    assert pick_device() == "mps"
    gpus["mps"] = torch.zeros_like
    assert pick_device() == "cpu"
    assert "no kernel image" in caplog.text and "wrong numbers" in caplog.text


def test_a_gpu_that_was_asked_for_and_fails_is_an_error(gpus):
    assert pick_device("cuda") == "cuda"
    gpus["cuda"] = no_kernels
    with pytest.raises(ModelError, match=r"\(CUDA error: no kernel image is available\).*'cpu'"):
        pick_device("cuda")


@pytest.mark.parametrize("recipe", ["sface", "components"])
def test_batches_on_another_device_give_the_cpus_signatures(monkeypatch, data, recipe):
    monkeypatch.setenv("FACESIG_PRECISION", "float32")
    photos = [
        *sorted(data.glob("lfw/**/*.jpg"))[:3],
        *sorted(data.glob("mfr2/**/*.png"))[:4],
        *sorted(data.glob("cfp/**/profile/*.jpg"))[:3],
    ]
    here = extracted(photos, recipe, "cpu")
    with standing_in() as device:
        there = Extractor(recipe, device="cuda")
        there.load()
        device.waits.clear()  # for the weights
        there = Signatures.concat(p.faces[0].signature for p in there.extract_many(photos, limit=1))
    assert max(device.batches) >= len(photos)
    assert not here.visible.all()
    np.testing.assert_array_equal(here.visible, there.visible)
    assert Matcher(attribute_weight=0).paired(here, there).min() > 0.999
    if recipe == "sface":
        assert 8 < len(device.waits) <= 40 and device.convolutions == []


@pytest.mark.parametrize("replicate", [False, True])
def test_both_engines_cut_the_same_windows(rng, level, replicate):
    shapes = (40, 70), (300, 200), (1, 1)
    smooth = (np.indices((*shape, 3)).sum(0) * 5 % 256 // 2 + 60 for shape in shapes)
    images, image = windows.Images(x.astype(np.uint8) for x in smooth), np.array([0, 1, 1, 2, 0])
    centres = [(5, 5), (100, 150), (190, 20), (0, 0), (16, 16)]
    back = np.float32(invert(window(centres, [50, 260, 90, 4, 32], 32, [20, -130, 0, 0, 0])))
    painted = rng.random((5, 32, 32)) < 0.1
    some = windows.Windows(images, image, back, np.full((5, 2), 32), replicate, painted)
    add = Builder()
    graph = add.graph(["x"], [add("Identity", "x")]).taking(3, 32, 32)
    with OtherDevice():
        here, there = (e.run(*e.load(graph), some)[0] for e in (CpuEngine(), TorchEngine(DEVICE)))
    assert here.std() > 20 and abs(here - there).max() < 0.01
    for crop, at, matrix, grey in zip(here, image, invert(back), painted, strict=True):
        opencvs = warp(images[at], matrix, 32, cv2.BORDER_REPLICATE * replicate)
        assert abs(crop.transpose(1, 2, 0) - opencvs)[~grey].mean() < 0.5


def on_devices(devices, seconds):
    def load(device):
        def encode(faces):
            time.sleep(seconds * len(faces))
            devices.extend([device] * len(faces))
            return Encoded(np.ones((len(faces), 2)))

        return encode

    return Extractor(Recipe("ones", load, detector=None, concurrent=True))


def test_auto_leaves_a_short_job_on_the_cpu_and_moves_a_long_one(elsewhere, monkeypatch):
    monkeypatch.setattr(extractor, "_SAMPLE", 0.01)
    photo, short, long = np.zeros((4, 4, 3), np.uint8), [], []
    assert len(list(on_devices(short, 0.001).extract_many([photo] * 40))) == 40
    assert set(short) == {"cpu"}
    for _ in on_devices(long, 0.001).extract_many([photo] * 1_000_000):
        if DEVICE in long:
            break
    assert long[0] == "cpu" and len(long) < 50_000


def test_a_short_job_imports_no_torch_even_beside_a_gpu():
    run_code("""
        import sys, numpy as np, facesig
        from facesig.networks import devices
        devices._may_have_gpu = lambda: True
        facesig.Extractor().extract(np.zeros((64, 64, 3), np.uint8))
        assert "torch" not in sys.modules or "onnxruntime" not in sys.modules
    """)


def test_a_shape_can_be_joined_to_a_constant_on_another_device():
    add = Builder()
    shape = add("Shape", "x")
    flat = add("Concat", add("Unsqueeze", add("Gather", shape, 0), axes=[0]), [-1], axis=0)
    graph = add.graph(["x"], [add("Reshape", add("Expand", "x", shape), flat)])
    with OtherDevice():
        assert load_network(graph, DEVICE)(np.ones((2, 3, 4), np.float32))[0].shape == (2, 12)


def test_the_next_batch_is_read_while_the_device_works(elsewhere):
    read, waited = threading.Semaphore(0), []

    def photo():
        read.release()
        return np.zeros((4, 4, 3), np.uint8)

    def encode(faces):
        if not waited:
            waited.append(all(read.acquire(timeout=30) for _ in range(2 * ON_GPU.photos)))
        return Encoded(np.ones((len(faces), 2)))

    recipe = Recipe("ones", lambda device: encode, detector=None)
    count = 3 * ON_GPU.photos
    assert len(list(Extractor(recipe, device="cuda").extract_many([photo] * count))) == count
    assert waited == [True]


def cramped(room, sizes, words="CUDA out of memory"):
    def encode(faces):
        sizes.append(len(faces))
        if len(faces) > room:
            raise RuntimeError(words)
        return Encoded([face.image[0, 0] for face in faces])

    return Extractor(Recipe("corner", lambda device: encode, detector=None), device="cuda")


@pytest.mark.parametrize("words", ["CUDA out of memory", "CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_batch_that_does_not_fit_in_memory_is_halved_and_stays_so(elsewhere, rng, words):
    images, sizes = rng.integers(256, size=(43, 4, 4, 3), dtype=np.uint8), []
    photos = cramped(10, sizes, words).extract_many(images)
    corners = [photo.faces[0].signature.features[0, 0] for photo in photos]
    np.testing.assert_array_equal(corners, images[:, 0, 0])
    assert sizes == [32, 16, 8, 8, 8, 8, 8, 3]


def test_no_memory_for_one_face_is_named_and_other_errors_pass(elsewhere):
    images = np.zeros((2, 4, 4, 3), np.uint8)
    with pytest.raises(ModelError, match="too little free memory"):
        list(cramped(0, []).extract_many(images))
    with pytest.raises(RuntimeError, match="illegal address"):
        list(cramped(1, [], "illegal address").extract_many(images))


def test_tf32_is_off_only_for_the_block_and_the_callers_flags_stay_usable():
    run_code("""
        import torch
        from facesig.networks.devices import running_on
        cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul

        def check(read, before):
            with running_on("cuda"), running_on("cuda"):
                assert "tf32" not in (cudnn.conv.fp32_precision, matmul.fp32_precision)
                read()
            assert read() == before, read()

        older = lambda: (cudnn.allow_tf32, matmul.allow_tf32, torch.get_float32_matmul_precision())
        check(older, (True, False, "highest"))
        torch.set_float32_matmul_precision("high")
        check(older, (True, True, "high"))
        torch.set_float32_matmul_precision("highest")
        matmul.fp32_precision, cudnn.rnn.fp32_precision = "tf32", "ieee"
        check(lambda: (cudnn.conv.fp32_precision, matmul.fp32_precision), ("tf32", "tf32"))
    """)


def test_a_missing_gpu_is_an_error_even_when_the_cache_has_the_answer(data):
    photo = data / "orl/s1/1.pgm"
    assert run("verify", photo, photo).code == 0
    result = run("verify", photo, photo, "--device", "cuda:99")
    assert result.code == 2 and "no such GPU" in result.err

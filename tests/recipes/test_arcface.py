"""The arcface recipe, against onnxruntime, on generated networks of the two architectures."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

import facesig as fs
from cli_runner import run
from embedders import EdgeFace, Transformer, export
from facesig.evaluation.calibrate import save_recipe
from facesig.faces.align import SIZE, similarity
from facesig.faces.pipeline.records import Faces
from facesig.networks.engines.engine import CpuEngine
from facesig.networks.engines.torch_graph import TorchGraph
from facesig.recipes.extraction import placement
from facesig.recipes.sface import regions
from facesig.recipes.trained import digest
from facesig.workflows.people.recipe_source import remember
from other_device import DEVICE, OtherDevice


class IResNet:
    """ArcFace's improved ResNet, narrow and with random weights, as its exporters write it."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], []

    def op(self, kind, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values):
        self.weights.append(numpy_helper.from_array(np.float32(values), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def conv(self, x, inputs, outputs, kernel, stride):
        shape = (outputs, inputs, kernel, kernel)
        weight = self.rng.normal(0, (inputs * kernel**2) ** -0.5, shape)
        how = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return self.norm(self.op("Conv", x, weight, **how), outputs)

    def norm(self, x, channels):
        scale, variance = self.rng.uniform(0.5, 1.5, (2, channels))
        shift, mean = self.rng.normal(0, 0.1, (2, channels))
        return self.op("BatchNormalization", x, scale, shift, mean, variance, epsilon=1e-5)

    def prelu(self, x, channels):
        return self.op("PRelu", x, self.rng.uniform(0.1, 0.4, (channels, 1, 1)))

    def block(self, x, inputs, outputs, stride, style):
        y = self.prelu(self.conv(self.norm(x, inputs), inputs, outputs, 3, 1), outputs)
        y = self.conv(y, outputs, outputs, 3, stride)
        if style == "adaface" and inputs == outputs:
            x = self.op("MaxPool", x, kernel_shape=[1, 1], strides=[stride] * 2)
        elif stride > 1:
            x = self.conv(x, inputs, outputs, 1, stride)
        return self.op("Add", y, x)

    def save(self, path, style="insightface", extra=None, side=SIZE):
        x, channels = "input", 4
        if style == "mxnet":
            x = self.op("Mul", self.op("Sub", x, [127.5]), [1 / 128])
        x = self.prelu(self.conv(x, 3, channels, 3, 1), channels)
        for outputs in (4, 8, 16, 32):
            x = self.block(x, channels, outputs, 2, style)
            x, channels = self.block(x, outputs, outputs, 1, style), outputs
        x = self.op("Flatten", self.norm(self.op(extra, x) if extra else x, channels))
        weight = self.rng.normal(0, 0.03, (512, channels * (side // 16) ** 2))
        outputs = [self.norm(self.op("Gemm", x, weight, self.rng.normal(size=512), transB=1), 512)]
        if style == "adaface":
            length = self.op("ReduceL2", outputs[0], axes=[1])
            outputs = [self.op("Div", outputs[0], length), length]
        graph = helper.make_graph(
            self.nodes,
            style,
            [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["n", 3, side, side])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.weights,
        )
        opset = [helper.make_opsetid("", 11)]
        onnx.save(helper.make_model(graph, opset_imports=opset, ir_version=6), path)
        return path


@pytest.fixture
def photo(data):
    return next((data / "lfw/lfw").glob("A*/*.jpg"))


def crop_of(face, size=SIZE):
    """Give the pixels that an engine cuts. Unlike those of `face.crop`, they are not rounded."""
    faces = Faces.from_sightings([face])
    windows = faces.windows(similarity(faces.landmarks, size), size)
    pixels = CpuEngine().run(lambda crop: [crop], windows)[0][0].transpose(1, 2, 0)
    assert abs(pixels - face.crop(size)).mean() < 0.5
    return pixels


def embedding(path, pixels):
    onnxruntime = pytest.importorskip("onnxruntime")
    batch = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
    outputs = onnxruntime.InferenceSession(path).run(None, {"input": batch})
    return outputs[0][0] * (outputs[1].item() if len(outputs) == 2 else 1)


@pytest.mark.parametrize(
    ("style", "prepare"),
    [
        ("insightface", lambda rgb: rgb / 127.5 - 1),
        ("mxnet", lambda rgb: rgb),
        ("adaface", lambda rgb: rgb[..., ::-1] / 127.5 - 1),
    ],
)
def test_the_patches_add_up_to_onnxruntimes_embedding(tmp_path, photo, style, prepare):
    path = IResNet(0).save(tmp_path / "net.onnx", style)
    extractor = fs.Extractor(f"{path}:{'bgr' if style == 'adaface' else 'rgb'}", device="cpu")
    (patches,) = extractor.extract(photo, limit=1)[0].signature.features
    face = extractor.locate(photo, limit=1)[0]
    expected = embedding(path, prepare(crop_of(face)))
    named = {patch.name: vector for patch, vector in zip(regions.PATCHES, patches, strict=True)}
    assert patches.shape == (8, 512)
    for found in (
        named["whole face"],
        named["upper face"] + named["lower face"],
        named["left side"] + named["right side"],
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_a_folder_can_state_the_channel_order(tmp_path, photo):
    path = IResNet(0).save(tmp_path / "model.onnx")
    record = {"format": 1, "recipe": "arcface", "channels": "bgr"}
    (tmp_path / "recipe.json").write_text(json.dumps(record))
    extractor = fs.Extractor(tmp_path, device="cpu")
    face = extractor.locate(photo, limit=1)[0]
    expected = embedding(path, crop_of(face)[..., ::-1] / 127.5 - 1)
    found = extractor.extract(photo, limit=1)[0].signature
    np.testing.assert_allclose(found.features[0, 0], expected, atol=1e-4 * np.abs(expected).max())
    assert found.recipe != fs.Extractor(f"{path}:rgb").recipe.name


def test_the_recipe_string_follows_the_weights_not_the_file_name(tmp_path, monkeypatch):
    first, other = IResNet(0).save(tmp_path / "a.onnx"), IResNet(1).save(tmp_path / "b.onnx")
    shutil.copy(first, tmp_path / "w600k_r50.onnx")
    monkeypatch.setenv("FACESIG_MODELS", str(tmp_path))
    spelt = f"{first}:rgb", "arcface", f"arcface:{other}:rgb"
    names = [fs.Extractor(recipe).recipe.name for recipe in spelt]
    assert names[0] == names[1] != names[2]


@pytest.mark.parametrize(("style", "released"), [("insightface", "rgb"), ("adaface", "bgr")])
def test_the_order_is_never_guessed_but_a_gallery_keeps_its_own(tmp_path, photo, style, released):
    path = IResNet(0).save(tmp_path / "net.onnx", style)
    with pytest.raises(ValueError, match=r"net\.onnx:rgb.*net\.onnx:bgr"):
        fs.Extractor(path)
    for order in ("rgb", "bgr"):
        name = f"arcface-{digest(path)}" + f"-{order}" * (order != released)
        gallery, folder = tmp_path / order, tmp_path / f"calibrated-{order}"
        assert run("enroll", gallery, photo, "--name=Ada", f"--recipe={path}:{order}").code == 0
        assert fs.Gallery.open(gallery).recipe == name
        identify = "identify", gallery, photo, "--threshold=0.9999", "--no-cache"
        assert "Ada" in run(*identify).out
        remember(gallery, str(path))  # as the release noted it
        assert "Ada" in run(*identify).out and "Ada" in run(*identify, "--recipe", path).out
        save_recipe(f"{path}:{order}", fs.Extractor().recipe.calibration, folder)
        assert fs.Extractor(folder).recipe.name == name
        assert "Ada" in run(*identify, "--recipe", folder).out


@pytest.mark.parametrize("kind", [Transformer, EdgeFace])
def test_a_network_that_cannot_be_split_gives_one_patch(tmp_path, photo, kind, monkeypatch, caplog):
    torch.manual_seed(0)
    network = kind().eval()
    recipe = f"{export(network, tmp_path / 'net.onnx')}:rgb"
    crop = crop_of(fs.Extractor(device="cpu").locate(photo, limit=1)[0]).round() / 127.5 - 1
    expected = network(torch.from_numpy(crop).permute(2, 0, 1)[None]).detach().numpy()[None]
    monkeypatch.setattr(placement, "pick_device", lambda name: "cpu" if name == "cpu" else DEVICE)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for device in ("cpu", "cuda"):
        with OtherDevice():
            (face,) = (ours := fs.Extractor(recipe, device=device)).extract(photo, limit=1)
        np.testing.assert_allclose(face.signature.features, expected, atol=1e-4)
    assert len(ours.recipe.patches) == 1 and "runs on the CPU" in caplog.text


def test_any_operator_may_come_before_a_split_and_any_size_runs_whole(tmp_path, photo):
    for how, patches in (({"extra": "Softsign"}, 8), ({"side": 160}, 1)):
        path = IResNet(0).save(tmp_path / "net.onnx", **how)
        ours = fs.Extractor(f"{path}:rgb")
        (found,) = ours.extract(photo, limit=1)[0].signature.features
        crop = crop_of(ours.locate(photo, limit=1)[0], how.get("side", SIZE))
        crop = crop.round() if patches == 1 else crop
        assert len(found) == patches
        np.testing.assert_allclose(found[0], embedding(path, crop / 127.5 - 1), atol=1e-3)


@pytest.mark.parametrize("side", [SIZE, 160])
def test_weights_in_a_side_file_are_read_named_and_copied(tmp_path, photo, side):
    whole, path = IResNet(0).save(tmp_path / "whole.onnx", side=side), tmp_path / "net.onnx"
    onnx.save(onnx.load(whole), path, save_as_external_data=True, location="net.data")
    save_recipe(f"{path}:rgb", fs.Extractor().recipe.calibration, tmp_path / "saved")
    one, other = (
        fs.Extractor(recipe).extract(photo, limit=1)[0].signature
        for recipe in (f"{whole}:rgb", tmp_path / "saved")
    )
    np.testing.assert_array_equal(one.features, other.features)
    assert fs.Extractor(f"{path}:rgb").recipe.name == other.recipe
    (tmp_path / "net.data").write_bytes(bytes((tmp_path / "net.data").stat().st_size))
    assert fs.Extractor(f"{path}:rgb").recipe.name != other.recipe


def test_no_threshold_is_guessed(tmp_path, photo):
    path = IResNet(0).save(tmp_path / "net.onnx")
    signature = fs.Extractor(f"{path}:rgb").extract(photo)[0].signature
    gallery = fs.Gallery()
    gallery.add(signature, labels=["someone"])
    with pytest.raises(ValueError, match="threshold"):
        gallery.identify(signature)


def test_what_cannot_run_is_named(tmp_path, monkeypatch):
    with pytest.raises(fs.FacesigError, match="Unheard"):
        fs.Extractor(f"{IResNet(0).save(tmp_path / 'odd.onnx', extra='Unheard')}:rgb").load()
    (tmp_path / "page.onnx").write_text("<html>Not found</html>")
    with pytest.raises(fs.FacesigError, match="not an ONNX model"):
        fs.Extractor(tmp_path / "page.onnx").load()
    with pytest.raises(fs.FacesigError, match="no file"):
        fs.Extractor(tmp_path / "absent.onnx")
    monkeypatch.setenv("FACESIG_MODELS", str(tmp_path))
    with pytest.raises(ValueError, match=r"w600k_r50\.onnx"):
        fs.Extractor("arcface")


def test_a_full_gpu_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    def full(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(TorchGraph, "to", full)
    monkeypatch.setattr(placement, "pick_device", lambda name: "meta")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(fs.FacesigError, match="too little free memory for the recipe's networks"):
        fs.Extractor(f"{IResNet(0).save(tmp_path / 'net.onnx')}:rgb", device="cuda").load()

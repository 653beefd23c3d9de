"""ResNet and VGG, their published weights, and `facesig train attributes`."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

import facesig as fs
from cli_runner import run
from facesig.networks.backbones import BACKBONES, VGG
from facesig.networks.weights import read_weights, save_weights
from facesig.recipes.ur2d.attributes import in_celeba_frame
from facesig.training.ur2d import attributes as fine_tune
from facesig.training.ur2d.attributes import PRETRAINED, fetch_weights

narrow_vgg = partial(VGG, blocks=(2, 2, 3, 3, 3), width=2)
QUICKLY = ("--size", 32, "--batch-size", 8, "--device", "cpu", "--format", "json")


@pytest.fixture(scope="module")
def celeba(tmp_path_factory):
    """CelebA's layout, with two attributes that a network can learn in a few steps."""
    root = tmp_path_factory.mktemp("celeba")
    (root / "img_align_celeba").mkdir()
    rng = np.random.default_rng(0)
    labels, parts = ["48", "Red Blue"], []
    for number in range(48):
        red, blue, name = number % 2, number // 2 % 2, f"{number:06}.jpg"
        pixels = rng.integers(0, 90, (218, 178, 3)) + np.array([160 * red, 80, 160 * blue])
        Image.fromarray(pixels.astype(np.uint8)).save(root / "img_align_celeba" / name)
        labels.append(f"{name} {2 * red - 1} {2 * blue - 1}")
        parts.append(f"{name} {int(number >= 32)}")
    (root / "list_attr_celeba.txt").write_text("\n".join(labels))
    (root / "list_eval_partition.txt").write_text("\n".join(parts))
    return root


@pytest.fixture(scope="module")
def tuned(celeba, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    torch.manual_seed(0)
    save_weights(BACKBONES["resnet18"](1000), start := folder / "start.safetensors")
    # Enough steps for the batch statistics to settle.
    words = ("--weights", start, "--epochs", 12, "--learning-rate", 0.001, *QUICKLY)
    result = run("train", "attributes", celeba, "--out", folder / "out", *words)
    assert result.code == 0, result.err
    return folder / "out", result.rows[0]


@pytest.mark.parametrize(
    ("name", "published"),
    [("resnet18", 11_689_512), ("resnet50", 25_557_032), ("vgg16", 138_357_544)],
)
def test_the_networks_have_their_published_sizes(name, published):
    with torch.device("meta"):
        network = BACKBONES[name](1000)
        assert network(torch.zeros(2, 96, 96, 3, dtype=torch.uint8)).shape == (2, 1000)
    assert sum(weights.numel() for weights in network.parameters()) == published


def test_the_hubs_resnet_knows_a_dog(data):
    try:
        file = fetch_weights(PRETRAINED["resnet18"])
    except fs.FacesigError as error:
        pytest.skip(str(error))
    weights = read_weights(file)
    network = BACKBONES["resnet18"](1000).eval()
    network.load_trunk(weights)
    network.fc.load_state_dict({name: weights[f"fc.{name}"] for name in ("weight", "bias")})
    dogs = Image.open(next((data / "group_photos").rglob("dogs*"))).convert("RGB")
    logits = network(torch.from_numpy(np.array(dogs.resize((224, 224))))[None])
    assert logits.softmax(dim=1)[0, 151:269].sum() > 0.7  # ImageNet's breeds


def test_vgg_takes_timms_names_and_shapes():
    source, target = narrow_vgg(10).eval(), narrow_vgg(40).eval()
    timm = {k: v for k, v in source.state_dict().items() if k.startswith("features")}
    for at, name, shape in ((0, "fc1", (128, 16, 7, 7)), (3, "fc2", (128, 128, 1, 1))):
        timm[f"pre_logits.{name}.weight"] = source.classifier[at].weight.data.reshape(shape)
        timm[f"pre_logits.{name}.bias"] = source.classifier[at].bias.data
    target.load_trunk(timm | {"head.fc.weight": source.fc.weight.data})
    images = torch.rand(2, 3, 64, 64)
    assert torch.equal(source.embed(images), target.embed(images))


def test_each_attributes_accuracy_is_recorded(tuned):
    folder, printed = tuned
    record = json.loads((folder / "attributes.json").read_text())
    assert list(record["accuracy"]) == ["Red", "Blue"]
    assert record["accuracy"] == printed["accuracy"]
    assert (record["training_images"], record["validation_images"]) == (32, 16)
    assert printed["mean_accuracy"] > 0.8 > printed["mean_majority"] == 0.5
    assert {path.name for path in folder.iterdir()} == {"attributes.json", "attributes.safetensors"}


def test_any_recipe_can_use_the_result(tuned, data):
    extractor = pickle.loads(pickle.dumps(fs.Extractor("prfs", attributes=tuned[0], device="cpu")))
    (face,) = extractor.extract(data / "orl/s1/1.pgm")
    assert face.signature.attributes.shape == (1, 2)
    assert face.attributes == {name: logit > 0 for name, logit in face.logits.items()}
    assert extractor.recipe.attribute_accuracy == tuple(tuned[1]["accuracy"].values())


def test_other_attributes_cannot_lift_a_stranger_over_the_shipped_thresholds(tuned):
    bare = np.ones(8, bool)
    own, other = (fs.Extractor(attributes=which).recipe.calibration for which in (True, tuned[0]))
    patches = own.thresholds("patches", bare, bare, 500)
    assert other.thresholds("patches", bare, bare, 500) == patches
    assert other.thresholds("combined", bare, bare, 500) == pytest.approx(patches + 0.1)


def test_a_face_is_put_back_where_celeba_has_it(data):
    extractor = fs.Extractor("prfs")
    gaps = []
    for path in sorted((data / "celeba/img_align_celeba").iterdir())[:10]:
        moved = Image.open(path).rotate(12, expand=True).resize((329, 376))
        framed = in_celeba_frame(extractor.locate(moved, limit=1)[0])
        gaps.append(np.abs(framed - np.array(Image.open(path), float))[60:190, 45:135].mean())
    assert np.median(gaps) < 16


def test_vgg_trains_from_a_torch_file(celeba, tmp_path, monkeypatch):
    monkeypatch.setitem(BACKBONES, "vgg16", narrow_vgg)
    torch.save(start := narrow_vgg(1000).state_dict(), tmp_path / "vgg.pth")
    words = ("--network", "vgg16", "--weights", tmp_path / "vgg.pth", "--epochs", 1, *QUICKLY)
    assert run("train", "attributes", celeba, "--out", tmp_path, *words).code == 0
    trained = read_weights(tmp_path / "attributes.safetensors")
    assert 0 < (trained["features.28.weight"] - start["features.28.weight"]).abs().max() < 1e-3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"features.0.weight": torch.zeros(1)}, "are not resnet18's"),
        ({"epoch": 3}, "must hold a state dict"),
        (Image.new("L", (1, 1)), "plain weights"),
        (None, "is not a file"),
    ],
)
def test_wrong_weights_are_named(celeba, tmp_path, content, message):
    if content is not None:
        torch.save(content, tmp_path / "weights.pt")
    words = ("--out", tmp_path / "out", "--weights", tmp_path / "weights.pt")
    result = run("train", "attributes", celeba, *words)
    assert result.code == 1
    assert message in result.err


def test_validation_goes_in_batches_that_fit(celeba, tmp_path, monkeypatch):
    def cramped(module, inputs):
        if len(inputs[0]) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory")

    (network := narrow_vgg(2)).register_forward_pre_hook(cramped)
    monkeypatch.setattr(fine_tune, "_pretrained", lambda *arguments: network)
    words = "--weights", celeba / "list_attr_celeba.txt", "--epochs", 1, *QUICKLY
    result = run("train", "attributes", celeba, "--out", tmp_path, *words)
    assert result.code == 0 and "Validating: 16 of 16" in result.err, result.err

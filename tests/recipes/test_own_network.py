"""A user's ONNX file gives the embeddings that its makers meant, or is refused by name."""

import json

import numpy as np
import onnx
import pytest

import facesig as fs
from cli_runner import run
from embedders import Plain
from facesig._arrays import unit_rows
from facesig.evaluation import Condition
from facesig.evaluation.calibrate import save_recipe
from facesig.media.decode import decode
from facesig.networks.engines import operators
from facesig.networks.graphs import cells
from facesig.networks.models import SFACE
from facesig.recipes import find_recipe
from facesig.recipes.arcface.embedder import inspect
from facesig.recipes.arcface.pixel_range import BYTES, CENTRED, UNIT
from facesig.recipes.trained import digest
from facesig.workflows.people.recipe_source import remember
from other_device import DEVICE, OtherDevice

onnxruntime = pytest.importorskip("onnxruntime")

ONES = np.ones(3)
ADD_FIRST = [("Add", -127.5), ("Mul", 1 / 127.5)]
SWAP = "Gather", np.int64([2, 1, 0]), {"axis": 1}
LAYER_NORM = "LayerNormalization", np.ones(32), np.linspace(-1, 1, 32)


def norm(scale, shift, mean, deviation):
    return "BatchNormalization", *(ONES * x for x in (scale, shift, mean, deviation**2))


def channels(*values):
    return np.reshape(values, (3, 1, 1))


@pytest.fixture(scope="module")
def photo(data):
    return next((data / "lfw/lfw").glob("A*/*.jpg"))


@pytest.fixture(scope="module")
def face(photo):
    return fs.Extractor(device="cpu").locate(photo, limit=1)[0]


def assert_as_the_file(recipe, path, face, span, copies=1, device="cpu"):
    """Check the whole-face patch against ONNX Runtime, and give the number of patches."""
    session = onnxruntime.InferenceSession(path)
    batch, *_, side = session.get_inputs()[0].shape
    pixels = np.interp(face.crop(side).transpose(2, 0, 1), (0, 255), span).astype(np.float32)
    right = session.run(None, {"v0": np.stack([pixels] * (1 if batch == "n" else batch))})[0][0]
    for found in find_recipe(recipe).load(device)([face] * copies).features:
        assert found[0] @ right > 0.9999 * np.linalg.norm(found[0]) * np.linalg.norm(right)
    return len(found)


@pytest.mark.parametrize(
    ("first", "span"),
    [
        ([], CENTRED),
        ([SWAP], CENTRED),
        ([("Sub", 0), ("Mul", 1)], CENTRED),
        ([("Mul", 127.5), ("Add", 127.5), ("Sub", 127.5), ("Div", 128)], CENTRED),
        ([norm(0.7, -0.6, 0.1, 0.55)], CENTRED),
        (ADD_FIRST, BYTES),
        ([SWAP, ("Sub", 127.5), ("Div", 128)], BYTES),
        ([("Div", 255)], BYTES),
        ([("Sub", channels(123.7, 116.8, 103.9))], BYTES),
        ([norm(1.3, 0.4, 120, 66)], BYTES),
        ([norm(1 / 127.5, -1, 0, 1)], BYTES),
        ([("Sub", channels(0.485, 0.456, 0.406)), ("Div", channels(0.229, 0.224, 0.225))], UNIT),
        ([("Mul", 255), *ADD_FIRST], UNIT),
        ([norm(1, 0, 0.45, 0.26)], UNIT),
        ([("Mul", 3)], None),
        ([("Pow", 2.2)], None),
    ],
)
def test_the_range_is_read_from_the_first_nodes(tmp_path, first, span):
    assert inspect(Plain(first=first).save(tmp_path / "net.onnx")).range == span


def test_the_range_is_asked_for_if_it_does_not_show_and_may_always_be_stated(tmp_path, face):
    path = Plain(first=[("Mul", 3)]).save(tmp_path / "net.onnx")
    with pytest.raises(ValueError, match=r"net\.onnx:rgb:0\.\.255"):
        fs.Extractor(f"{path}:rgb")
    assert_as_the_file(f"{path}:rgb:0..1", path, face, UNIT)
    path = Plain().save(tmp_path / "model.onnx")
    assert_as_the_file(f"{path}:-128..127:rgb", path, face, (-128, 127))
    record = {"format": 1, "recipe": "arcface", "channels": "rgb", "range": "0..255"}
    (tmp_path / "recipe.json").write_text(json.dumps(record))
    assert_as_the_file(tmp_path, path, face, BYTES)
    names = {fs.Extractor(f"{path}:rgb{end}").recipe.name for end in ("", ":-1..1", ":0..1")}
    assert names == {f"arcface-{digest(path)}{end}" for end in ("", "-range0..1")}
    for wrong, cause in ((":rbg", "no option"), (":rgb:bgr", "two values"), (":1..0", "no option")):
        with pytest.raises(ValueError, match=cause):
            fs.Extractor(f"{path}{wrong}")


def test_a_float16_file_whose_nodes_are_out_of_order(tmp_path, face):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = Plain(first=[("Sub", 127.5), ("Mul", 1 / 128)]).model()
    onnx.save(convert_float_to_float16(model, keep_io_types=True), path := tmp_path / "half.onnx")
    assert_as_the_file(f"{path}:rgb", path, face, BYTES)


@pytest.mark.parametrize(
    ("last", "patches"),
    [
        ([("Mul", 2), ("Add", np.arange(32) / 32)], 8),
        ([("LpNormalization",)], 8),
        ([("Div", 3)], 8),
        ([LAYER_NORM], 1),
        ([("Relu",)], 1),
        ([("Sub", np.arange(32) / 32)], 1),
    ],
)
def test_a_network_is_split_only_if_that_drops_no_layer(tmp_path, face, last, patches):
    path = Plain(last=last).save(tmp_path / "net.onnx")
    assert assert_as_the_file(f"{path}:rgb", path, face, CENTRED) == patches
    assert fs.Extractor(f"{path}:rgb").recipe.name.endswith("-whole") == (patches == 1)


def test_a_split_that_differs_from_the_file_is_not_used(tmp_path, face, monkeypatch, caplog):
    path, tail = Plain().save(tmp_path / "net.onnx"), cells.affine_tail
    monkeypatch.setattr(cells, "affine_tail", lambda *x: (-tail(*x)[0], *tail(*x)[1:]))
    assert_as_the_file(f"{path}:rgb", path, face, CENTRED)
    assert "is run whole" in caplog.text


@pytest.mark.parametrize("side", [112, 160])
@pytest.mark.parametrize("faulty", [False, True])
def test_torch_is_used_only_if_it_agrees_with_the_file(
    tmp_path, face, monkeypatch, caplog, side, faulty
):
    path = Plain(side=side).save(tmp_path / "net.onnx")
    if faulty:
        monkeypatch.setitem(operators.OPERATORS, "Relu", lambda x: x)
    with OtherDevice():
        assert_as_the_file(f"{path}:rgb", path, face, CENTRED, copies=3, device=DEVICE)
    assert ("runs on the CPU" in caplog.text) == faulty


@pytest.mark.parametrize("side", [112, 160])
@pytest.mark.parametrize("batch", [1, 4])
def test_a_fixed_batch_takes_any_number_of_faces(tmp_path, face, side, batch, caplog):
    path = Plain(batch=batch, side=side).save(tmp_path / "net.onnx")
    assert_as_the_file(f"{path}:rgb", path, face, CENTRED, copies=5)
    assert not caplog.text


@pytest.mark.parametrize("side", [112, 160])
def test_a_model_behind_the_links_of_a_hub_cache_is_found_again(tmp_path, photo, side):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir(), snapshot.mkdir(parents=True)
    Plain(side=side).save(snapshot / "net.onnx", save_as_external_data=True, location="net.data")
    for number, file in enumerate(sorted(snapshot.iterdir())):
        file.rename(blobs / f"{number:064}")
        file.symlink_to(f"../../blobs/{number:064}")
    enroll = run("enroll", tmp_path / "g", photo, "--name=Ada", f"--recipe={snapshot}/net.onnx:rgb")
    assert enroll.code == 0
    assert "Ada" in run("identify", tmp_path / "g", photo, "--threshold=0.99", "--no-cache").out


@pytest.mark.parametrize("how", [{"first": ADD_FIRST}, {"last": [LAYER_NORM]}])
def test_what_was_made_with_a_misread_network_is_refused(tmp_path, photo, how):
    path, folder = Plain(**how).save(tmp_path / "net.onnx"), tmp_path / "old"
    with fs.Gallery.open(folder, create=True) as gallery:
        old = fs.Signatures(np.ones((1, 8, 32)), recipe=f"arcface-{digest(path)}")
        gallery.add(old, labels=["Ada"])
    remember(folder, f"{path}:rgb")
    for words in (["identify", "--threshold=0.5"], ["enroll", "--name=Bo", f"--recipe={path}:rgb"]):
        refused = run(words[0], folder, photo, *words[1:])
        assert refused.code == 1 and "misread" in refused.err
        assert f"facesig enroll NEW_GALLERY PHOTOS --recipe {path}:rgb" in refused.err

    save_recipe(f"{path}:rgb", fs.Extractor().recipe.calibration, saved := tmp_path / "saved")
    assert fs.Extractor(saved).recipe.name == fs.Extractor(f"{path}:rgb").recipe.name
    (saved / "recipe.json").write_text('{"format": 1, "recipe": "arcface"}')  # as 0.2.0 wrote it
    with pytest.raises(fs.FacesigError, match="Calibrate again"):
        fs.Extractor(saved)


def test_realigning_is_a_recipe_of_its_own_that_a_gallery_and_a_folder_keep(tmp_path, photo):
    path = Plain().save(tmp_path / "net.onnx")
    plain, name = (fs.Extractor(f"{path}:rgb{end}").recipe.name for end in ("", ":realign"))
    assert name.startswith(f"{plain}-realign-")
    enroll = run("enroll", tmp_path / "g", photo, "--name=Ada", f"--recipe={path}:rgb:realign")
    identify = "identify", tmp_path / "g", photo, "--threshold=0.99"
    assert enroll.code == 0 and "Ada" in run(*identify).out
    assert "Ada" in run(*identify, "--recipe", path).out
    assert "can't be compared" in run(*identify, f"--recipe={path}:rgb").err
    for folder, end in (("plain", ""), ("realigned", ":realign")):
        save_recipe(f"{path}:rgb{end}", fs.Extractor().recipe.calibration, tmp_path / folder)
    assert fs.Extractor(tmp_path / "realigned").recipe.name == name
    with pytest.raises(ValueError, match="calibrated with other options"):
        fs.Extractor(f"{tmp_path}/plain:realign")


def test_realigning_hides_a_mask_and_brings_a_profile_nearer(data):
    people = sorted((data / "cfp/Data/Images").iterdir())[:6]
    padded = Condition(margin=0.25)
    photos = [
        padded.apply(decode(person / view), "", probe=True)
        for view in ("frontal/01.jpg", "profile/01.jpg")
        for person in people
    ]
    locator = fs.Extractor(device="cpu")
    faces = [locator.locate(photo, limit=1)[0] for photo in photos]
    scores = []
    for end in ("", ":realign"):
        ours = fs.Extractor(f"{SFACE.path()}:rgb{end}", device="cpu")
        whole = unit_rows(np.array([face.signature.features[0, 0] for face in ours.sign(faces)]))
        scores.append((whole[: len(people)] * whole[len(people) :]).sum(axis=1).mean())
    assert scores[1] > scores[0] + 0.02
    (masked,) = ours.extract(data / "mfr2/AdrianDunbar/AdrianDunbar_0001.png", limit=1)
    assert masked.covered == ("lower face",)
    assert masked.signature.visible[0, :3].tolist() == [True, True, False]

import itertools
import json
import pickle
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from child import run_code
from facesig import Extractor, Face, Gallery, Matcher
from facesig.errors import FormatError, ModelError, PhotoError
from facesig.media.decode import decode
from facesig.recipes import find_recipe, main_face


@pytest.fixture(scope="module")
def extractor():
    return Extractor()


@pytest.fixture(scope="module")
def paths(data):
    return sorted(data.glob("lfw/lfw/*/*_0001.jpg"))[:4]


@pytest.fixture(scope="module")
def portraits(data):
    return [decode(path) for path in sorted(data.glob("pointing04/*/*+0+0.jpg"))[:2]]


def likeness(a, b):
    return Matcher(attribute_weight=0).paired(a.signature, b.signature)[0]


def test_a_face_has_its_place_its_signature_and_its_attributes(extractor, portraits):
    (face,) = extractor.extract(portraits[0])
    x1, y1, x2, y2 = face.box
    assert ((face.landmarks > (x1, y1)) & (face.landmarks < (x2, y2))).all()
    assert face.signature.features.shape == (1, 8, 128)
    assert face.signature.visible.all()
    assert len(face.logits) == 40
    assert face.attributes["Male"] and face.attributes["Eyeglasses"]
    assert face.probabilities["Bald"] == pytest.approx(1 / (1 + np.exp(-face.logits["Bald"])))
    again = Face.from_record(
        json.loads(json.dumps(face.to_record())), face.signature, extractor.recipe
    )
    assert (again.to_record(), again.logits) == (face.to_record(), face.logits)


def test_a_box_stays_inside_the_photo(extractor, data):
    for path in sorted(data.glob("orl/s1/*.pgm"))[:3]:
        x1, y1, x2, y2 = extractor.extract(path)[0].box
        assert 0 <= x1 < x2 <= 92 and 0 <= y1 < y2 <= 112


def test_attributes_can_be_left_out(extractor, portraits):
    without = Extractor(attributes=False)
    (face,) = without.extract(portraits[0])
    assert face.signature.attributes is None and face.attributes == {}
    assert without.cache_key != extractor.cache_key
    assert likeness(face, extractor.extract(portraits[0])[0]) == pytest.approx(1)


def test_pixels_in_any_form_give_one_result(extractor, portraits):
    photo = portraits[0]
    (expected,) = extractor.extract(photo)
    reversed_twice = photo[::-1, :, ::-1].copy()[::-1, :, ::-1]
    forms = photo / 255, photo.astype(int), Image.fromarray(photo), torch.tensor(photo)
    for form in (*forms, reversed_twice, np.dstack([photo, photo[..., 0]])):
        assert extractor.extract(form)[0].box == expected.box


@pytest.mark.parametrize(
    ("photo", "options", "error", "cause"),
    [
        (np.zeros((3, 64, 64), np.uint8), {}, ValueError, "height, width, 3"),
        (np.zeros((0, 64, 3), np.uint8), {}, ValueError, "height, width, 3"),
        (np.full((9, 9, 3), np.nan), {}, ValueError, r"0\.\.255"),
        (None, {}, TypeError, "path or an RGB array"),
        ("missing.jpg", {}, PhotoError, None),
        (np.zeros((9, 9, 3), np.uint8), {"mask": np.zeros((4, 4))}, ValueError, "mask must"),
        (np.zeros((9, 9, 3), np.uint8), {"limit": 0}, ValueError, "limit must"),
    ],
)
def test_bad_input_is_named(extractor, photo, options, error, cause):
    with pytest.raises(error, match=cause):
        extractor.extract(photo, **options)


def test_many_are_lazy_in_order_and_survive_a_bad_file(extractor, paths, tmp_path):
    (tmp_path / "bad.jpg").write_bytes(b"no photo")
    given = [paths[0], tmp_path / "bad.jpg", *paths[1:]]
    photos = list(itertools.islice(extractor.extract_many(itertools.cycle(given)), len(given)))
    assert [photo.path for photo in photos] == given
    assert [bool(photo.error) for photo in photos] == [False, True, False, False, False]
    assert likeness(photos[2].faces[0], extractor.extract(paths[1])[0]) == pytest.approx(
        1, abs=1e-5
    )
    with pytest.raises(TypeError, match="for one photo"):
        extractor.extract_many(str(paths[0]))


def test_only_a_clear_subject_is_the_main_face(extractor, portraits):
    a, b = (photo[:, 100:290] for photo in portraits)
    assert main_face(extractor.extract(np.hstack([a, b]))) is None
    beside = np.zeros_like(a)
    beside[72:216, 47:142] = cv2.resize(b, (95, 144))
    faces = extractor.extract(np.hstack([beside, a, np.zeros_like(a)]))
    assert len(faces) == 2
    assert main_face(faces) is faces[0]
    assert likeness(faces[0], extractor.extract(portraits[0])[0]) > 0.9
    assert main_face([]) is None


def test_a_benchmark_always_gets_a_face_and_find_passes_over_a_weak_one():
    def face(prominence, confidence):
        return SimpleNamespace(box=(0, 0, 90, 90), prominence=prominence, confidence=confidence)

    near, far, hand = face(1, 0.9), face(0.8, 0.9), face(3, 0.7)
    assert main_face([far, near]) is None
    assert main_face([far, near], always=True) is near
    assert main_face([hand, near]) is hand
    assert main_face([hand, near], drop_weak=True) is near
    assert main_face([hand], drop_weak=True) is hand


def test_dogs_are_not_faces(extractor, data):
    assert extractor.extract(data / "group_photos/dogs.jpg") == []


@pytest.mark.parametrize(
    ("spoil", "flaw"),
    [
        (lambda photo: cv2.resize(photo, None, fx=0.11, fy=0.11, interpolation=3), "too small"),
        (lambda photo: cv2.GaussianBlur(photo, (0, 0), 4.5), "too blurred"),
        (lambda photo: ~photo, "a negative"),
    ],
)
def test_a_face_too_poor_to_tell_gets_no_name_even_from_itself(extractor, portraits, spoil, flaw):
    (face,) = extractor.extract(spoil(portraits[0]))
    assert face.flaw == flaw
    gallery = Gallery()
    gallery.add(face.signature, labels=["itself"])
    gallery.add(extractor.extract(portraits[0])[0].signature, labels=["its original"])
    assert (
        gallery.identify(face.signature) == gallery.identify(face.signature, threshold=-1) == [None]
    )


def test_a_function_is_a_recipe(portraits):
    own = Extractor(lambda crops: crops.mean(axis=(1, 3)))
    (photo,) = own.extract_many([portraits[0]])
    expected = own.locate(portraits[0])[0].crop().mean(axis=(0, 2))
    np.testing.assert_allclose(photo.faces[0].signature.features[0, 0], expected, rtol=1e-5)
    assert own.cache_key is None


def test_a_torch_module_is_a_recipe_and_is_left_as_it_was(portraits):
    module = torch.nn.Sequential(torch.nn.AvgPool2d(28), torch.nn.Flatten(), torch.nn.Dropout())
    own = pickle.loads(pickle.dumps(Extractor(module)))
    features = own.extract(portraits[0])[0].signature.features
    assert features.shape == (1, 1, 48) and abs(features).max() <= 1 and features.all()
    Extractor(module).load()
    assert module.training


def test_sightings_from_several_photos_are_signed_together(extractor, portraits):
    sightings = [extractor.locate(photo, limit=1)[0] for photo in portraits]
    *faces, unexplained = extractor.sign([*sightings, replace(sightings[0], doubtful=True)])
    assert unexplained is None and extractor.sign([]) == []
    for face, photo in zip(faces, portraits, strict=True):
        assert likeness(face, extractor.extract(photo)[0]) > 0.999


def test_a_recipe_that_loses_rows_is_caught(portraits):
    with pytest.raises(ModelError, match="2 rows for 1 faces"):
        Extractor(lambda crops: np.ones((2, 3))).extract(portraits[0])


def test_a_recipe_is_found_by_its_string_and_by_a_folder(extractor, tmp_path):
    assert find_recipe(extractor.recipe.name).name == extractor.recipe.name
    (tmp_path / "recipe.json").write_text('{"recipe": "sface"}')
    assert find_recipe(tmp_path).calibration == extractor.recipe.calibration
    (tmp_path / "calibration.json").write_text(find_recipe("prfs").calibration.to_json())
    assert find_recipe(str(tmp_path)).calibration == find_recipe("prfs").calibration
    (tmp_path / "calibration.json").write_text("{}")
    with pytest.raises(FormatError, match=r"calibration\.json"):
        find_recipe(tmp_path)
    (tmp_path / "recipe.json").write_text('{"recipe": "os"}')
    with pytest.raises(FormatError, match="not one of"):
        find_recipe(tmp_path)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"recipe": "sfaec"}, ValueError, "choose from sface"),
        ({"recipe": "sface-0123"}, ValueError, "other weights"),
        ({"recipe": 3}, TypeError, "not int"),
        ({"device": "gpu"}, ValueError, "device must"),
        ({"device": "cuda:99"}, ModelError, "no such GPU"),
    ],
)
def test_bad_settings_are_named(options, error, cause):
    with pytest.raises(error, match=cause):
        Extractor(**options).load()


def test_what_a_cache_needs_costs_no_torch():
    run_code("""
        import sys, facesig
        extractor = facesig.Extractor()
        assert extractor.cache_key and extractor.recipe.calibration and extractor.recipe.matchers()
        assert "torch" not in sys.modules
    """)

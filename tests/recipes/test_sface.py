from dataclasses import replace

import cv2
import numpy as np
import pytest

from facesig import Extractor, Gallery, Matcher, Signatures
from facesig.evaluation import Condition
from facesig.evaluation.calibrate import save_recipe
from facesig.media.decode import decode
from facesig.networks.engines.runner import load_network
from facesig.networks.engines.separable import core_layers
from facesig.networks.models import SFACE
from facesig.recipes.sface import _SHIPPED, WEIGHTS
from facesig.recipes.sface.graphs import Trained
from facesig.recipes.sface.network import pretrained
from facesig.recipes.sface.regions import PATCHES, cell_weights


@pytest.fixture(scope="module")
def extractor():
    return Extractor()


@pytest.fixture(scope="module")
def people(data):
    """Two frontal photos of each of twelve people."""
    folders = sorted((data / "cfp/Data/Images").iterdir())[:12]
    return [[decode(folder / f"frontal/0{n}.jpg") for folder in folders] for n in (1, 2)]


@pytest.fixture(scope="module")
def portrait(data):
    return decode(data / "pointing04/Person01/person01146+0+0.jpg")


@pytest.fixture(scope="module")
def gallery(extractor, people):
    gallery = Gallery()
    gallery.add(signatures(extractor, people[0][:8]), labels=list("abcdefgh"))
    return gallery


def signatures(extractor, photos):
    return Signatures.concat(
        f.signature for p in extractor.extract_many(photos, limit=1) for f in p.faces
    )


def hidden(face):
    flags = zip(PATCHES, face.signature.visible[0], strict=True)
    return {patch.name.removesuffix(", mirrored") for patch, visible in flags if not visible}


def test_the_cells_add_up_to_onnxruntimes_embedding(rng):
    onnxruntime = pytest.importorskip("onnxruntime")
    crops = rng.uniform(0, 255, (2, 3, 112, 112)).astype(np.float32)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(SFACE.path(), options)
    unused = {i.name: np.zeros(i.shape, np.float32) for i in session.get_inputs()}
    expected = [session.run(None, unused | {"data": crop[None]})[0][0] for crop in crops]
    trunk, cells = map(load_network, pretrained())
    np.testing.assert_allclose(cells(*trunk(crops))[0].sum((1, 2)), expected, atol=1e-4)


def test_the_core_takes_all_of_sfaces_own_layers():
    graph = Trained(_SHIPPED / WEIGHTS).adapted(pretrained())
    rest = core_layers(graph).rest(graph)
    assert sum(array.size for array in rest.constants.values()) < 500_000


def test_opposite_halves_share_out_the_whole():
    whole, upper, lower, left, right = cell_weights()[:5]
    for total in (whole, upper + lower, left + right):
        np.testing.assert_allclose(total, 1, atol=1e-6)


@pytest.mark.parametrize(("part", "least"), [(None, 8), ("lower", 6), ("eyes", 4), ("block", 4)])
def test_covered_people_are_named_and_strangers_are_not(extractor, gallery, people, part, least):
    cover = Condition(occlude=part, margin=0.25)
    photos = [cover.apply(photo, str(n)) for n, photo in enumerate(people[1])]
    faces = [photo.faces for photo in extractor.extract_many(photos, limit=1)]
    names = [gallery.identify(found[0].signature)[0] if found else None for found in faces]
    assert all(name in (right, None) for name, right in zip(names, "abcdefgh", strict=False))
    assert sum(name is not None for name in names[:8]) >= least
    assert names[8:] == [None] * 4


def test_strangers_in_the_same_mask_do_not_match(extractor, people):
    cover = Condition(occlude="lower", margin=0.25)
    masked = signatures(extractor, [cover.apply(photo, "one mask") for photo in people[0]])
    gallery = Gallery()
    gallery.add(masked[:6], labels=list("abcdef"))
    assert len(masked) >= 11
    assert set(gallery.identify(masked[6:])) == {None}
    assert Matcher(attribute_weight=0).scores(masked[:6], masked[6:]).mean() < 0.1


@pytest.mark.parametrize(
    ("condition", "covered", "sides"),
    [
        (Condition(occlude="lower"), {"lower face"}, {"left side", "right side"}),
        (Condition(occlude="eyes"), {"upper face"}, {"left side", "right side"}),
        (Condition(side_light=True), set(), set()),
    ],
)
def test_the_spoilt_patches_are_hidden(extractor, portrait, condition, covered, sides):
    (face,) = extractor.extract(condition.apply(portrait, "portrait"))
    assert (set(face.covered), hidden(face)) == (covered, covered | sides)


def test_a_weak_detection_under_any_cover_counts_if_sface_sees_a_face(extractor, portrait, data):
    (covered,) = extractor.locate(Condition(occlude="eyes").apply(portrait, "portrait"))
    dogs = extractor.locate(data / "group_photos/dogs.jpg")
    eyes = [np.zeros(dog.image.shape[:2], bool) for dog in dogs]
    for mask, dog in zip(eyes, dogs, strict=True):
        mask[: int(dog.landmarks[2, 1]) - 3] = True
    hooded = [replace(dog, mask=mask) for dog, mask in zip(dogs, eyes, strict=True)]
    weak = [replace(one, doubtful=True, confidence=0.6) for one in (covered, *hooded)]
    person, *others = extractor.sign(weak)
    assert person.covered == ("upper face",) and set(others) == {None}


@pytest.mark.parametrize(("zoom", "angle"), [(0.7, 10), (1.2, -15), (1.8, 20)])
def test_fur_does_not_pass_for_a_cover(extractor, data, zoom, angle):
    dogs = cv2.resize(decode(data / "group_photos/dogs.jpg"), None, fx=zoom, fy=zoom)
    size = dogs.shape[1::-1]
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, 1)
    found = extractor.locate(cv2.warpAffine(dogs, matrix, size))
    doubted = [dog for dog in found if dog.doubtful or dog.maybe_animal]
    assert doubted and not [face for face in extractor.sign(doubted) if face and not face.flaw]


def test_real_masks_are_found(extractor, data):
    rows = [line.split(", ") for line in (data / "mfr2/mfr2_labels.txt").read_text().splitlines()]
    for person, number, mask in rows[:12]:
        (face,) = extractor.extract(data / f"mfr2/{person}/{person}_{int(number):04}.png", limit=1)
        assert ("lower face" in hidden(face)) == (mask != "no-mask")


def tilted(photo):
    matrix = cv2.getRotationMatrix2D((80, 80), -25, 1)
    return cv2.warpAffine(photo, matrix, (160, 160), borderMode=cv2.BORDER_REFLECT)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("PhilMurphy_0003", tilted),  # the mesh lies far off, and one look does not mend that
        ("MatthewMorrison_0004", tilted),
        ("BenAffleck_0001", lambda photo: cv2.convertScaleAbs(photo, alpha=1.35)),  # a white mask
    ],
)
def test_a_hard_photo_of_a_real_mask_keeps_its_signature(extractor, data, name, change):
    photo = decode(data / f"mfr2/{name[:-5]}/{name}.png")
    pair = (extractor.extract(each, limit=1)[0].signature for each in (photo, change(photo)))
    assert Matcher(attribute_weight=0).paired(*pair)[0] > 0.7


def test_the_far_side_of_a_profile_is_hidden(extractor, data):
    photo = decode(data / "pointing04/Person01/person01141+0-75.jpg")
    assert hidden(extractor.extract(photo)[0]) == {"right side"}
    assert hidden(extractor.extract(photo[:, ::-1])[0]) == {"left side"}


def test_profiles_are_nearest_to_their_own_frontal_photo(extractor, gallery, data):
    folders = sorted((data / "cfp/Data/Images").iterdir())[:8]
    profiles = signatures(extractor, [folder / "profile/01.jpg" for folder in folders])
    assert (gallery.search(profiles, k=1).labels[:, 0] == list("abcdefgh")).sum() >= 7


def test_int8_and_float32_make_one_signature(extractor, people, monkeypatch):
    monkeypatch.setenv("FACESIG_PRECISION", "float32")
    exact = Extractor(device="cpu")
    pair = (signatures(one, people[0][:4]) for one in (extractor, exact))
    cosines = Matcher(attribute_weight=0).paired(*pair)
    assert 0.99 < np.median(cosines) < 0.99999
    assert exact.recipe.name == extractor.recipe.name and exact.cache_key != extractor.cache_key


def test_what_the_frame_cuts_off_is_hidden(extractor, portrait):
    nose = int(extractor.extract(portrait)[0].landmarks[2, 1])
    assert "lower face" in hidden(extractor.extract(portrait[: nose + 12])[0])


def test_a_face_whose_eyes_the_frame_cuts_off_gets_no_name(extractor, portrait):
    eyes, nose = extractor.extract(portrait)[0].landmarks[[0, 2], 1]
    assert extractor.extract(portrait[int(eyes + nose) // 2 :])[0].flaw == "cut off above the nose"
    assert extractor.extract(portrait[int(2 * eyes - nose) :])[0].flaw is None


@pytest.mark.parametrize("zoom", [1, 5])
def test_a_callers_mask_hides_what_lies_under_it(extractor, portrait, zoom):
    photo = cv2.resize(portrait, None, fx=zoom, fy=zoom)
    (bare,) = extractor.extract(photo)
    mask = np.zeros(photo.shape[:2], bool)
    assert hidden(extractor.extract(photo, mask=mask)[0]) == set()
    mask[int(bare.landmarks[2, 1]) :] = True
    (masked,) = extractor.extract(photo, mask=mask)
    assert masked.covered == ("lower face",)
    assert 0.6 < Matcher(attribute_weight=0).paired(masked.signature, bare.signature)[0] < 0.99
    (gone,) = extractor.extract(photo, mask=np.ones_like(mask))
    assert gone.flaw and not gone.signature.visible.any()


def test_the_shipped_thresholds_cover_every_matcher_and_size(extractor):
    whole, masked = np.ones(8, bool), np.array([1, 1, 0, 0, 0, 1, 1, 0], bool)
    thresholds = extractor.recipe.calibration.thresholds
    for matcher in extractor.recipe.matchers().values():
        by_size = [thresholds(matcher.key, whole, whole, 10**power) for power in range(8)]
        assert by_size == sorted(by_size) and 0.3 < by_size[0] < by_size[-1] < 1
        assert thresholds(matcher.key, masked, masked, 1000) > by_size[3]


def test_sface_plain_is_the_network_alone_until_it_is_calibrated(people, tmp_path):
    plain = Extractor("sface-plain")
    known, probes = (signatures(plain, photos[:6]) for photos in people)
    assert (known.recipe, known.attributes, plain.recipe.calibration) == ("sface-plain", None, None)
    assert Matcher(attribute_weight=0).scores(probes, known).argmax(axis=1).tolist() == [*range(6)]
    save_recipe("sface-plain", thresholds := Extractor().recipe.calibration, tmp_path)
    saved = Extractor(tmp_path).recipe
    assert (saved.name, saved.calibration) == ("sface-plain", thresholds)

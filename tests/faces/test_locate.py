import xml.etree.ElementTree as ET

import cv2
import numpy as np
import pytest

from facesig.faces import align
from facesig.faces.boxes import same_face
from facesig.faces.pipeline.guesses import as_crops
from facesig.faces.pipeline.locator import locator_for
from facesig.faces.pipeline.photos import Photos
from facesig.faces.pipeline.quality import Meter
from facesig.faces.tuning import TUNED
from facesig.media.decode import decode
from facesig.media.picture import Picture
from facesig.networks.engines.engine import engine_for


@pytest.fixture(scope="module", params=["yunet", "blazeface"])
def locator(request):
    return locator_for(request.param)


@pytest.fixture(scope="module")
def portrait(data):
    return decode(data / "pointing04/Person01/person01146+0+0.jpg")


def in_photo(face, points):
    return align.transform(np.reshape(points, (-1, 2)), face.to_photo)


def test_every_labelled_face_in_a_group_is_found_once(locator, data):
    for image in ET.parse(data / "group_photos/training.xml").iter("image"):
        faces = locator.locate(decode(data / "group_photos" / image.get("file")))
        boxes = [in_photo(face, face.box).ravel() for face in faces if not face.doubtful]
        for box in image.iter("box"):
            x, y, width, height = (int(box.get(k)) for k in ("left", "top", "width", "height"))
            assert sum(same_face((x, y, x + width, y + height), found) for found in boxes) == 1


def test_landmarks_are_the_same_in_a_huge_photo_and_a_tight_crop(locator, portrait):
    (face,) = locator.locate(portrait)
    expected = in_photo(face, face.landmarks)
    (huge,) = locator.locate(cv2.resize(portrait, None, fx=12, fy=12))
    assert max(huge.image.shape) < 700
    assert abs(in_photo(huge, huge.landmarks) / 12 - expected).max() < 3
    x1, y1, x2, y2 = in_photo(face, face.box).ravel().astype(int)
    (tight,) = locator.locate(portrait[y1:y2, x1:x2])
    assert abs(in_photo(tight, tight.landmarks) + np.array([x1, y1]) - expected).max() < 4


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2), (300, 300)])
def test_noise_of_any_shape_has_no_face(locator, rng, shape):
    assert locator.locate(rng.integers(256, size=(*shape, 3), dtype=np.uint8)) == []


@pytest.mark.parametrize("detector", ["yunet", "blazeface", None])
@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (112, 112)])
def test_without_detection_any_image_is_one_face(detector, shape):
    assert len(locator_for(detector, detect=False).locate(np.zeros((*shape, 3), np.uint8))) == 1


def test_an_aligned_crop_goes_on_unchanged(rng):
    crop = rng.integers(256, size=(112, 112, 3), dtype=np.uint8)
    (face,) = locator_for(detect=False).locate(crop)
    np.testing.assert_array_equal(face.crop(), crop)


def test_the_poses_signs_and_sizes(data, portrait):
    def pose(photo):
        return locator_for().locate(photo)[0].pose

    def at(angles):
        return pose(decode(next((data / "pointing04/Person01").glob(f"*{angles}.jpg"))))

    assert at("+0-60").yaw == pytest.approx(60, abs=15)  # this set's pan is the other way round
    assert at("+0+60").yaw == pytest.approx(-45, abs=20)
    assert at("-60+0").pitch < at("+0+0").pitch - 10 < at("+60+0").pitch - 20
    clockwise = cv2.warpAffine(portrait, cv2.getRotationMatrix2D((190, 150), -20, 1), (384, 288))
    assert pose(clockwise).roll - pose(portrait).roll == pytest.approx(20, abs=4)


def test_a_profile_is_a_profile_even_where_the_mesh_is_unsure(data):
    locator = locator_for()
    for name in ("027/profile/02", "029/profile/04", "037/profile/02"):
        photo = decode(data / f"cfp/Data/Images/{name}.jpg")
        face = locator.locate(np.pad(photo, [(len(photo) // 4,) * 2] * 2 + [(0, 0)]))[0]
        assert abs(face.pose.yaw) >= 60 and not face.maybe_animal


@pytest.mark.parametrize("degrees", [45, 90, 180, 270])
def test_a_turned_face_gets_its_true_landmarks(data, degrees):
    """Aligned on upright points, upside-down strangers match each other."""
    photo, locator = decode(data / "lfw/lfw/Abdullah_Gul/Abdullah_Gul_0006.jpg"), locator_for()
    turn = cv2.getRotationMatrix2D((125, 125), degrees, 1)
    upright = locator.locate(photo)[0]
    turned = locator.locate(cv2.warpAffine(photo, turn, (250, 250)))[0]
    expected = align.transform(in_photo(upright, upright.landmarks), turn)
    assert abs(in_photo(turned, turned.landmarks) - expected).max() < 4


def test_alignment_undoes_any_similarity():
    moved = align.transform(align.TEMPLATE, align.then(np.eye(2, 3), 2.5 - 1j, 40 + 7j))
    back = align.transform(moved, align.similarity(moved))
    np.testing.assert_allclose(back, align.TEMPLATE, atol=1e-3)


def test_a_large_face_is_not_aliased():
    stripes = np.zeros((900, 900, 3), np.uint8)
    stripes[::2] = 255
    assert abs(align.aligned_crop(stripes, align.TEMPLATE * 8)[2:-2, 2:-2] - 127.5).max() < 30


def sharpness(crop):
    photos = Photos([Picture.of(crop)])
    return Meter(engine_for("cpu")).measure(photos.cut_out(as_crops(photos.sizes))).sharpness[0]


def test_sharpness_sees_blur_and_shake_but_not_exposure(portrait):
    crop = locator_for().locate(portrait)[0].crop()
    assert sharpness(crop // 4) == pytest.approx(sharpness(crop), rel=0.1)
    assert sharpness(crop) > TUNED.least_sharpness
    shadow = 0.6 + 0.4 * np.tanh((np.arange(112) - 56) / 8)
    assert sharpness((crop * shadow[:, None]).astype(np.uint8)) > TUNED.least_sharpness
    assert sharpness(cv2.GaussianBlur(crop, (0, 0), 4)) < TUNED.least_sharpness
    assert sharpness(cv2.blur(crop, (25, 1))) < TUNED.least_sharpness

"""Frames as other programs have them, and photos that are large, on their side or of a dog."""

import cv2
import numpy as np
import pytest
from PIL import Image

from facesig import Extractor, Matcher
from facesig.media.decode import decode


@pytest.fixture(scope="module")
def extractor():
    return Extractor()


@pytest.fixture(scope="module")
def pair(data):
    """Two people side by side, and some bare wall."""
    heads = [decode(path)[:, 100:290] for path in sorted(data.glob("pointing04/*/*+0+0.jpg"))[:2]]
    return np.hstack([*heads, np.full_like(heads[0], 200)])


@pytest.fixture(scope="module")
def own(extractor, pair):
    return sorted(extractor.extract(pair), key=lambda face: face.box)


def assert_same(faces, expected, least=0.95):
    assert len(faces) == len(expected)
    for a, b in zip(faces, expected, strict=True):
        assert Matcher(attribute_weight=0).paired(a.signature, b.signature)[0] > least


def widened(face, times, shift=0.0):
    corners = np.reshape(face.box, (2, 2))
    centre, size = corners.mean(axis=0), corners[1] - corners[0]
    return (centre + shift * size + np.outer([-0.5, 0.5], size) * times).ravel()


@pytest.mark.parametrize(("times", "shift"), [(1, 0), (0.7, 0), (1.4, 0.2), (2.5, -0.1)])
def test_each_box_gives_its_face_in_order_however_loose(extractor, pair, own, times, shift):
    wanted = [own[1], own[0], own[1]]
    faces = extractor.extract(pair, boxes=[widened(face, times, shift) for face in wanted])
    assert_same(faces, wanted)
    assert abs(faces[1].landmarks - own[0].landmarks).max() < 3


def test_landmarks_say_which_way_up_a_face_is(extractor, pair, own):
    landmarks = [pair.shape[1::-1] - face.landmarks - 1 for face in own]
    assert_same(extractor.extract(pair[::-1, ::-1], landmarks=landmarks), own)


def test_a_box_with_no_face_keeps_its_place_and_matches_nobody(extractor, pair, own):
    empty, face = extractor.extract(pair, boxes=[(420, 80, 540, 220), own[0].box])
    assert empty.flaw and not empty.signature.visible.any()
    assert face.flaw is None
    assert extractor.extract(pair, boxes=[]) == []


def test_a_mask_and_a_limit_apply_to_given_faces(extractor, pair, own):
    mask = np.zeros(pair.shape[:2], bool)
    mask[int(own[1].landmarks[2, 1]) :] = True
    (face,) = extractor.extract(pair, boxes=[own[1].box, own[0].box], mask=mask, limit=1)
    assert face.covered == ("lower face",) and face.box[0] > own[0].box[2]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"boxes": [10, 10, 90, 90]}, r"shape \(n, 4\)"),
        ({"boxes": [[100, 100, 50, 50]]}, "x1 < x2"),
        ({"boxes": [[0.1, 0.1, 0.5, 0.6]]}, "not fractions"),
        ({"boxes": [[900, 10, 990, 90]]}, "outside the photo"),
        ({"boxes": [[10, 10, np.nan, 90]]}, "finite"),
        ({"landmarks": np.ones((1, 68, 2))}, r"shape \(n, 5, 2\)"),
        ({"landmarks": np.ones((1, 5, 2))}, "different points"),
        ({"boxes": [[10, 10, 90, 90]], "landmarks": []}, "1 boxes, but landmarks for 0"),
        ({"channels": "BGRA"}, "channels must"),
    ],
)
def test_bad_boxes_are_named(extractor, pair, given, cause):
    with pytest.raises(ValueError, match=cause):
        extractor.extract(pair, **given)


def test_opencvs_frames_give_what_rgb_gives(extractor, pair):
    expected, bgr = extractor.extract(pair), cv2.cvtColor(pair, cv2.COLOR_RGB2BGR)
    assert_same(extractor.extract(image=bgr, channels="bgr"), expected, 0.99999)
    assert_same(next(extractor.extract_many([bgr], channels="bgr")).faces, expected, 0.99999)
    assert_same(extractor.extract(Image.fromarray(pair), channels="bgr"), expected, 0.99999)


@pytest.mark.parametrize("turns", [1, 3])
def test_a_photo_on_its_side_gives_the_upright_signature(extractor, pair, own, turns):
    assert_same(extractor.extract(np.rot90(pair[:, :190], turns)), own[:1])


@pytest.mark.parametrize("times", [1, 3])
def test_a_large_jpeg_gives_what_its_pixels_give(extractor, pair, tmp_path, times):
    photo = Image.new("RGB", (4001, 1201), "grey")
    photo.paste(Image.fromarray(cv2.resize(pair[:, :190], None, fx=times, fy=times)), (2500, 200))
    photo.save(tmp_path / "large.jpg", quality=95)
    (face,) = extractor.extract(tmp_path / "large.jpg")
    (expected,) = extractor.extract(decode(tmp_path / "large.jpg"))
    assert_same([face], [expected], 0.97)
    assert abs(face.landmarks - expected.landmarks).max() < 2 * times


def test_a_dog_from_close_by_is_no_face(extractor, data):
    close = decode(data / "group_photos/dogs.jpg")[440:, :480]
    assert any(not sighting.doubtful for sighting in extractor.locate(close))
    assert extractor.extract(close) == []

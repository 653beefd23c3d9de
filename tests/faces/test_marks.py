"""Marks, on drawn skin where the truth is known, and on real faces."""

import cv2
import numpy as np
import pytest

from facesig.faces import landmarks
from facesig.faces.align import transform
from facesig.faces.asm import ActiveShapeModel
from facesig.faces.marks import find_marks
from facesig.media.decode import decode

EYES, ORIGIN = 100, np.array([160, 120])
POINTS = landmarks.mean_points() * EYES + ORIGIN
CHEEK = (0.72, 0.65)


@pytest.fixture
def skin(rng):
    """Grainy, and lit from one side."""
    light = np.linspace(0.7, 1.1, 320)[None, :, None] * (200, 160, 140)
    return (light + rng.normal(0, 2, (340, 320, 1))).astype(np.uint8)


def painted(image, place, axes, factor=0.55, angle=0):
    cover = np.zeros(image.shape[:2], np.float32)
    centre, size = np.multiply(place, EYES) + ORIGIN, np.multiply(axes, 2 * EYES)
    cv2.ellipse(cover, (centre.tolist(), size.tolist(), angle), 1, cv2.FILLED)
    return (image * (1 + cover[..., None] * (factor - 1))).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("kind", "axes", "factor"),
    [
        ("mole", (0.03, 0.03), 0.55),
        ("birthmark", (0.11, 0.09), 0.6),
        ("scar", (0.16, 0.015), 0.55),
        ("scar", (0.16, 0.015), 1.45),
    ],
)
def test_a_mark_is_found_with_its_place_and_size(skin, kind, axes, factor):
    (mark,) = find_marks(painted(skin, CHEEK, axes, factor, angle=120), POINTS)
    assert mark.kind == kind
    assert (mark.x, mark.y) == pytest.approx(np.multiply(CHEEK, EYES) + ORIGIN, abs=1.5)
    assert (mark.face_x, mark.face_y) == pytest.approx(CHEEK, abs=0.02)
    assert mark.radius == pytest.approx(EYES * np.sqrt(np.prod(axes)), rel=0.35)
    painted_length = 2 * EYES * axes[0] + 1  # OpenCV paints the pixels at both ends
    assert mark.length == pytest.approx(painted_length, rel=0.25)
    assert kind != "scar" or mark.angle == pytest.approx(120, abs=5)


def test_the_darker_mark_comes_first(skin):
    image = painted(painted(skin, CHEEK, (0.03, 0.03), 0.75), (-0.2, -0.7), (0.03, 0.03), 0.4)
    first, second = find_marks(image, POINTS)
    assert first.face_y < 0 < second.face_y and first.strength > second.strength >= 1


def test_face_coordinates_hold_when_the_photo_is_turned_and_scaled(skin):
    image = painted(skin, CHEEK, (0.16, 0.015), angle=120)
    matrix = cv2.getRotationMatrix2D((160, 170), 25, 0.8)
    (mark,) = find_marks(image, POINTS)
    (turned,) = find_marks(cv2.warpAffine(image, matrix, (320, 340)), transform(POINTS, matrix))
    moved = mark.moved(matrix)
    assert (turned.face_x, turned.face_y) == pytest.approx((mark.face_x, mark.face_y), abs=0.02)
    assert (turned.x, turned.y, turned.angle) == pytest.approx(
        (moved.x, moved.y, moved.angle), abs=2
    )


def test_what_is_no_mark_is_not_reported(skin, rng):
    stubble = skin
    for place in np.array(CHEEK) + 0.075 * (np.indices((9, 9)).reshape(2, -1).T - 4):
        stubble = painted(stubble, place + rng.normal(0, 0.008, 2), (0.015, 0.015))
    shadow = skin.copy()
    shadow[:, 230:] //= 2
    others = {
        "clear skin": skin,
        "noise": (skin + rng.normal(0, 12, (340, 320, 1))).clip(0, 255).astype(np.uint8),
        "a highlight": painted(skin, CHEEK, (0.04, 0.04), 1.5),
        "a shadow's edge": shadow,
        "a nostril": painted(skin, (0.15, 0.62), (0.04, 0.03), 0.3),
        "an iris": painted(skin, (0.5, 0), (0.08, 0.08), 0.3),
        "a smile's fold": painted(skin, (0.45, 0.74), (0.16, 0.015), angle=50),
        "a spot off the face": painted(skin, (1.4, 1.6), (0.03, 0.03)),
        "stubble": stubble,
    }
    assert [name for name, image in others.items() if find_marks(image, POINTS)] == []


def test_hidden_pixels_and_tiny_faces_are_not_searched(skin):
    image, hidden = painted(skin, CHEEK, (0.11, 0.09)), np.zeros(skin.shape[:2], bool)
    assert find_marks(image, POINTS, hidden=hidden)
    hidden[160:] = True
    assert find_marks(image, POINTS, hidden=hidden) == []
    assert find_marks(image[::5, ::5], POINTS / 5) == []
    assert find_marks(image, POINTS + 9000) == find_marks(image, POINTS * 0) == []
    with pytest.raises(ValueError, match="68"):
        find_marks(image, POINTS[:5])


def test_real_faces_are_mostly_clear_until_a_mole_is_painted(data):
    model, clear, found = ActiveShapeModel.load(), 0, 0
    for person in range(11, 31):
        photo = decode(data / f"orl/s{person}/1.pgm")
        points = model.search(photo).points
        clear += not find_marks(photo, points)
        x, y = np.rint(points[[3, 31]].mean(axis=0)).astype(int)
        photo[y - 1 : y + 2, x - 1 : x + 2] //= 2
        found += any(np.hypot(m.x - x, m.y - y) < 2 for m in find_marks(photo, points))
    assert clear >= 15 and found >= 15

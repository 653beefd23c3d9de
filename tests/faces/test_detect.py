from itertools import combinations

import cv2
import numpy as np
import pytest

from facesig.faces import boxes as boxes_module
from facesig.faces.boxes import Detection, same_face
from facesig.faces.pipeline.detect import detect
from facesig.faces.pipeline.detectors import YuNet
from facesig.faces.pipeline.locator import locator_for
from facesig.faces.pipeline.photos import Photos
from facesig.faces.pipeline.records import Detections
from facesig.media.decode import decode
from facesig.media.picture import Picture
from facesig.networks.engines.engine import engine_for


class Counting(YuNet):
    pixels = 0

    def __init__(self):
        super().__init__(engine_for("cpu"))

    def scan(self, windows, least=None):
        self.pixels += windows.sizes.prod(axis=1).sum()
        return super().scan(windows, least)


def search(picture, detector=None):
    return detect(detector or Counting(), Photos([picture]))


@pytest.fixture(scope="module")
def head(data):
    return decode(data / "pointing04/Person01/person01146+0+0.jpg")[20:280, 60:320]


def scene(size, head, places):
    photo = np.full((size[1], size[0], 3), 120, np.uint8)
    for x, y, side in places:
        small = cv2.resize(head, (side, side), interpolation=cv2.INTER_AREA)
        photo[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2] = small
    return Picture.of(photo)


def assert_found_once(found, places):
    assert len(found) == len(places)
    for x, y, side in places:
        assert sum(np.hypot(*(found.centres - (x, y)).T) < side / 4) == 1


def test_small_faces_are_found_once_each_even_where_tiles_meet(head):
    places = [(x, 300, 70) for x in (40, 1000, 2000, 3990, 6020, 7950)]
    assert_found_once(search(scene((8000, 600), head, places)), places)


def test_a_face_whose_centre_lies_on_a_seam_is_kept_by_a_tile(head):
    places = [(4000 + shift, 100 + 130 * at, 90) for at, shift in enumerate(range(-6, 7, 2))]
    assert_found_once(search(scene((8000, 1000), head, places)), places)


@pytest.mark.parametrize(("size", "side"), [((700, 300), 160), ((3000, 2000), 450)])
def test_faces_on_their_sides_are_found_beside_an_upright_one(head, size, side):
    photo = np.full((size[1], size[0], 3), 120, np.uint8)
    for at, turns in enumerate((0, 1, 3)):
        left = at * size[0] // 3
        photo[50 : 50 + side, left : left + side] = np.rot90(cv2.resize(head, (side, side)), turns)
    found = locator_for().find(Photos([Picture.of(photo)]))
    assert found.pose[found.centres[:, 0].argsort(), 2] == pytest.approx([0, -90, 90], abs=12)


def test_an_empty_frame_is_searched_on_its_sides_only_reduced(head):
    detector = Counting()
    assert not len(search(scene((640, 480), head, []), detector))
    assert detector.pixels < 2 * 640 * 480


def test_a_large_face_does_not_hide_a_small_one(head):
    places = [(3000, 500, 900), (7000, 300, 120)]
    assert_found_once(search(scene((8000, 1000), head, places)), places)


def test_an_ordinary_portrait_is_searched_at_one_small_size(head):
    detector = Counting()
    assert len(search(scene((4000, 3000), head, [(2000, 1500, 1200)]), detector)) == 1
    assert detector.pixels < 1_300_000  # the overview, and a glance at each side


@pytest.mark.parametrize(("turns", "roll"), [(1, -90), (3, 90)])
def test_a_photo_on_its_side_is_searched_upright(head, turns, roll):
    upright = scene((900, 400), head, [(200, 200, 200), (600, 150, 120)]).pixels
    found = search(Picture.of(np.ascontiguousarray(np.rot90(upright, turns))))
    assert found.roll == pytest.approx([roll, roll], abs=12)


def boxes(rng, count):
    corners = rng.uniform(0, 60 * count**0.5, (count, 2))
    edges = np.hstack([corners, corners + rng.uniform(5, 70, (count, 1))]).tolist()
    return [Detection(tuple(box), rng.random(), np.zeros((5, 2))) for box in edges]


def test_each_face_keeps_its_surest_box(rng):
    found = [*boxes(rng, 300), Detection((0, 0, 400, 400), 0.5, np.zeros((5, 2)))]
    kept = Detections.of(found).nms().listed()
    assert not any(same_face(a.box, b.box) for a, b in combinations(kept, 2))
    for face in found:
        assert any(
            same_face(face.box, k.box) and k.confidence >= face.confidence - 1e-6 for k in kept
        )


def test_a_box_in_a_crowd_is_compared_with_its_neighbours_alone(rng, monkeypatch):
    compared = []
    monkeypatch.setattr(
        boxes_module, "same_face", lambda a, b: compared.append(a) or same_face(a, b)
    )
    Detections.of(boxes(rng, 3000)).nms()
    assert len(compared[0]) < 50 * 3000


def test_boxes_in_different_photos_are_different_faces(rng):
    found = boxes(rng, 50)
    both = Detections.of(found + found, [0] * 50 + [1] * 50).nms()
    assert np.bincount(both.photo).tolist() == [len(Detections.of(found).nms())] * 2

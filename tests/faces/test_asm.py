"""The shape model's mathematics, and the shipped ASM on faces that it never saw."""

import pickle

import numpy as np
import pytest

from facesig.datasets.landmarks import read_landmarks
from facesig.errors import FormatError
from facesig.evaluation.inputs.conditions import side_light
from facesig.faces import landmarks
from facesig.faces.asm import ActiveShapeModel, initialiser, segmentation
from facesig.faces.asm.channels import channels, normalised
from facesig.faces.asm.shapes import ShapeModel, as_shape, procrustes
from facesig.faces.pipeline.locator import locator_for
from facesig.media.decode import decode

CORNERS = {12: 36, 15: 39, 25: 48}  # CFP's eye and mouth corners, among our points


@pytest.fixture(scope="module")
def model():
    return ActiveShapeModel.load()


def apart(points, others):
    """The mean distance between the inner points, in eye distances."""
    eyes = np.linalg.norm(np.subtract(*landmarks.five_points(others)[:2]))
    return np.linalg.norm(points - others, axis=1)[landmarks.INNER].mean() / eyes


def test_the_mean_face_is_its_own_mirror_image_with_its_parts_in_order():
    mean = landmarks.mean_points()
    np.testing.assert_allclose(mean[landmarks.MIRRORED] * (-1, 1), mean, atol=1e-5)
    x, y = ({k: mean[v, axis].mean() for k, v in landmarks.GROUPS.items()} for axis in (0, 1))
    assert y["left brow"] < y["left eye"] < y["nose"] < y["mouth"]
    assert x["left eye"] < x["nose"] < x["right eye"]


def test_alignment_leaves_only_the_true_mode_which_is_limited_to_three_deviations(rng):
    mean = as_shape(landmarks.mean_points())
    smile = np.zeros(68, complex)
    smile[[48, 54]] = -1, 1
    turns = np.exp(rng.normal(3, 0.5, (300, 1)) + 1j * rng.uniform(-1, 1, (300, 1)))
    shapes = (mean + rng.normal(0, 0.05, (300, 1)) * smile) * turns + rng.normal(0, 99, (300, 1))
    model = ShapeModel.learn(shapes, mean)
    assert len(model.modes) == 1
    assert np.sqrt(model.variances[0]) == pytest.approx(0.05 * np.sqrt(2), rel=0.1)
    np.testing.assert_allclose(model.limited(shapes[0]), shapes[0], atol=0.02 * abs(turns[0, 0]))
    _, weights = model.split(model.limited((mean + smile) * 40j + 7))
    assert abs(weights[0]) == pytest.approx(3 * np.sqrt(model.variances[0]))
    assert procrustes(mean, mean * 40j + 7) == pytest.approx((40j, 7))


def test_exposure_hardly_changes_the_normalised_photo(data):
    photo = decode(data / "orl/s12/1.pgm")
    assert np.abs(normalised(photo // 3) - normalised(photo).astype(int)).mean() < 3


def test_k_means_finds_a_blob_and_rules_out_other_sizes(rng):
    photo = rng.integers(0, 60, (240, 320, 3), np.uint8)
    rows, columns = np.indices(photo.shape[:2])
    photo[np.hypot(columns - 180, rows - 110) < 45] = 200, 150, 120
    found = segmentation.blobs(photo)
    assert found[0] == pytest.approx((180, 110, 45), abs=9)
    left, top, right, bottom = segmentation.region(found[:1], 45)
    assert 100 < left < 180 < right < 260 and 30 < top < 110 < bottom < 190
    assert segmentation.region(found[:1], 15) is None


def test_it_beats_the_mean_shape_on_public_labels(model, data):
    files = sorted(data.glob("cfp/Data/Fiducials/*/frontal/01.txt"))[50:80]
    faces = [face for file in files for face in read_landmarks(file)]
    photos = [decode(face.photo) for face in faces]
    sizes = np.array([photo.shape[1::-1] for photo in photos])[:, None]
    labels = np.array([face.points[list(CORNERS)] for face in faces]) / sizes
    fitted = np.array([model.find(photo).points[list(CORNERS.values())] for photo in photos])
    ours, mean = (np.abs(guess - labels).mean() for guess in (fitted / sizes, labels.mean(axis=0)))
    assert ours < 0.6 * mean


@pytest.mark.parametrize("name", ["orl/s15/2.pgm", "faces95/apdavi/apdavi.7.jpg"])
def test_whole_photos_tight_crops_and_harsh_light_agree_with_the_mesh(model, data, rng, name):
    photo = decode(data / name)
    (face,) = locator_for().locate(photo, limit=1)
    mesh = landmarks.from_mesh(face.mesh)
    photo = face.image
    (left, top), (right, bottom) = (f(mesh[17:], axis=0).astype(int) for f in (np.min, np.max))
    lit = side_light(photo, face.points, rng)
    for image in (photo, lit):
        assert apart(model.find(image).points, mesh) < 0.07
        crop = image[top - 4 : bottom + 8, left - 2 : right + 2, 1]
        assert apart(model.find(crop).points + np.array([left - 2, top - 4]), mesh) < 0.08
    assert apart(model.fit(photo, five=face.points).points, mesh) < 0.07
    large = np.kron(photo, np.ones((8, 8, 1), np.uint8))
    for fit in (model.find(large), model.fit(large, box=np.multiply(face.box, 8))):
        assert apart((fit.points - 3.5) / 8, mesh) < 0.07


def test_segmentation_scans_less_and_finds_the_same_face(model, data, monkeypatch):
    read, original = [], initialiser.channels
    monkeypatch.setattr(
        initialiser, "channels", lambda grey: read.append(grey.size) or original(grey)
    )
    photo = decode(data / "faces95/apdavi/apdavi.7.jpg")
    narrowed, few = model.find(photo), sum(read)
    everywhere = model.find(photo, narrow=False)
    assert few < (sum(read) - few) / 2
    assert apart(narrowed.points, everywhere.points) < 0.03


def test_a_face_away_from_the_blobs_is_still_found(model, data):
    photo = np.full((400, 500, 3), 90, np.uint8)
    photo[10:122, 20:112] = face = decode(data / "orl/s15/2.pgm")
    assert apart(model.find(photo).points - (20, 10), model.find(face).points) < 0.04


def test_each_box_of_a_group_gets_its_own_face(model, data):
    faces = read_landmarks(data / "group_photos/testing_with_face_landmarks.xml")[:6]
    errors = []
    for face in faces:
        box = np.r_[face.points.min(axis=0), face.points.max(axis=0)]
        errors.append(apart(model.fit(face.photo, box=box).points, face.points))
    assert np.median(errors) < 0.1


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 5), (20, 20), (200, 300)])
def test_no_face_is_given_to_an_image_without_one(model, rng, shape):
    for image in (np.zeros(shape, np.uint8), rng.integers(0, 256, (*shape, 3), np.uint8)):
        assert model.find(image) is None
        assert np.isfinite(model.search(image).points).all()


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({}, "either a box or five"),
        ({"box": (0, 0, np.nan, 9)}, "all finite"),
        ({"box": (40, 40, 10, 10)}, "no size"),
        ({"five": np.ones((5, 2))}, "no size"),
        ({"box": (900, 900, 990, 990)}, "outside the photo"),
    ],
)
def test_a_bad_start_is_refused(model, start, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.zeros((99, 99), np.uint8), **start)


def test_a_saved_or_pickled_model_is_the_same(model, data, tmp_path):
    model.save(tmp_path)
    photo = data / "orl/s15/2.pgm"
    for copy in (ActiveShapeModel.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert copy.version == model.version
        np.testing.assert_array_equal(copy.find(photo).points, model.find(photo).points)


def test_a_damaged_or_later_file_is_refused(model, tmp_path):
    model.save(tmp_path)
    path = tmp_path / "asm.npz"
    with np.load(path) as file:
        arrays = dict(file)
    for change, message in (
        ({"format": 2}, "upgrade facesig"),
        ({"weights": arrays["weights"][:2]}, "damaged"),
        ({"threshold": np.nan}, "not finite"),
    ):
        np.savez(path, **arrays | change)
        with pytest.raises(FormatError, match=message):
            ActiveShapeModel.load(tmp_path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(FormatError, match="damaged"):
        ActiveShapeModel.load(tmp_path)


def test_the_channels_do_not_depend_on_where_their_arrays_lie(rng):
    grey, held, seen = rng.integers(256, size=(70, 70), dtype=np.uint8), [], set()
    for step in range(64):
        held.append(np.empty(4 * grey.size + 16 * step, np.uint8))  # moves the next ones along
        seen.add(channels(grey).tobytes())
    assert len(seen) == 1

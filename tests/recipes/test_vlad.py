"""VladEncoder and the vlad recipe."""

import pickle
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from facesig import Extractor, Gallery, KernelSVD, Signatures, VladEncoder
from facesig.errors import FormatError, MissingExtraError, PhotoError
from facesig.faces.pipeline.locator import locator_for
from facesig.media.decode import decode
from facesig.recipes.vlad.aggregation import Aggregator
from facesig.recipes.vlad.akaze import akaze_factory, grey_of
from facesig.recipes.vlad.denoising import Denoiser
from facesig.training.vlad import fit_recipe, train_vlad
from textured import QUICK, photo, photos, write_people

BLANK = np.full((80, 80), 90, np.uint8)


@pytest.fixture(scope="module")
def encoder():
    return VladEncoder(**QUICK).fit(photos(range(4), range(4))[0])


def signatures(recipe, images):
    return Signatures.concat(p.faces[0].signature for p in Extractor(recipe).extract_many(images))


def test_it_is_vlad_of_bits_and_then_pca(encoder, rng):
    sets = [encoder.describer_(image) for image in photos(range(3), range(3))[0]]
    learnt = Aggregator.learn(sets, rng, size=4, words=5, power=0.5, residual=0)
    assert learnt.codebook.min() > -1e-5 and learnt.codebook.max() < 1 + 1e-5
    full = np.zeros((9, 5, 486))
    for row, packed in zip(full, sets, strict=True):
        for bits in np.unpackbits(packed, axis=1, bitorder="little")[:, :486]:
            word = np.square(bits - learnt.codebook).sum(axis=1).argmin()
            row[word] += bits - learnt.codebook[word]
    full = (np.sign(full) * abs(full) ** 0.5).reshape(9, -1)
    full /= np.linalg.norm(full, axis=1, keepdims=True)
    left, singular, _ = np.linalg.svd(full - full.mean(axis=0), full_matrices=False)
    expected = left[:, :4] * singular[:4]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(abs(learnt(sets)), abs(expected), atol=2e-3)


def test_every_form_of_an_image_gives_its_vector(encoder, tmp_path):
    grey, path = photo(0, 9), write_people(tmp_path, [0], [9]) / "p0" / "9.png"
    large = np.kron(grey, np.ones((30, 30), np.uint8))
    vectors = encoder.transform([grey, path, str(path), np.dstack([grey] * 3), grey / 255, large])
    assert vectors.shape == (6, 64)
    np.testing.assert_allclose(vectors, vectors[[0] * 6], atol=1e-6)
    flat = pickle.loads(pickle.dumps(encoder)).set_params(image_shape=grey.shape)
    np.testing.assert_allclose(flat.transform(grey.reshape(1, -1)), vectors[:1], atol=1e-6)
    with pytest.raises(ValueError, match="image_shape"):
        encoder.transform(grey)
    with pytest.raises(NotFittedError):
        clone(encoder).transform([grey])


def test_a_lone_image_and_an_unreadable_one_are_named(encoder, tmp_path):
    with pytest.raises(TypeError, match="single one in a list"):
        encoder.transform(np.dstack([photo(0, 0)] * 3))
    with pytest.raises(PhotoError, match=r"gone\.png"):
        encoder.transform([photo(0, 0), tmp_path / "gone.png"])


def test_an_image_without_keypoints_is_reported(encoder, caplog):
    vectors = encoder.transform([photo(0, 0), BLANK, BLANK[:1, :1], np.zeros((1, 9000), np.uint8)])
    assert vectors.any(axis=1).tolist() == [True, False, False, False]
    assert "rows 1, 2, 3" in caplog.text
    with pytest.raises(ValueError, match="with keypoints"):
        clone(encoder).fit([BLANK] * 3)


def test_it_works_in_a_grid_search(tmp_path):
    images, labels = photos(range(3), range(4))
    steps = VladEncoder(**QUICK, memory=tmp_path), KernelSVD(), KNeighborsClassifier(1)
    search = GridSearchCV(make_pipeline(*steps), {"vladencoder__size": [8, 16]}, cv=2)
    assert search.fit(images, labels).score(*photos(range(3), [7, 8])) == 1


def test_a_fit_repeats(encoder):
    images = photos(range(4), range(4))[0]
    np.testing.assert_allclose(
        clone(encoder).fit_transform(images), encoder.transform(images), atol=1e-4
    )


def test_denoising_helps_an_unseen_image_of_any_size(rng):
    denoise = Denoiser.learn(photos(range(3), range(2))[0], rng)
    clean = photo(9, 0)[:50, :61]
    noisy = (clean + rng.normal(0, 20, clean.shape)).clip(0, 255).astype(np.uint8)
    assert cv2.PSNR(denoise(noisy), clean) > cv2.PSNR(noisy, clean) + 4
    assert denoise(clean[:1, :2]).shape == (1, 2)


@pytest.mark.parametrize("count", [2, 3, 8])
def test_strangers_stay_unknown_however_few_were_trained_on(count):
    images, labels = photos(range(count), range(5))
    recipe = fit_recipe([partial(np.dstack, [x] * 3) for x in images], labels, side=128, words=8)
    strangers = signatures(recipe, [*photos(range(50, 60), [0])[0], BLANK])
    for people in (range(count), range(20, 22)):  # trained on, and enrolled later
        (images, labels), gallery = photos(people, range(5)), Gallery()
        gallery.add(signatures(recipe, images), labels=labels)
        probes, truth = photos(people, [7])
        assert list(gallery.identify(signatures(recipe, probes))) == truth
        assert set(gallery.identify(strangers)) == {None}


@pytest.mark.parametrize("takes", [[[0, 0], [0]], [range(9), [0]], [range(9), [0], [0]]])
def test_strangers_stay_unknown_when_one_person_has_most_photos(takes):
    images = [photo(person, take) for person, own in enumerate(takes) for take in own]
    labels = [f"p{person}" for person, own in enumerate(takes) for _ in own]
    recipe = fit_recipe([partial(np.dstack, [x] * 3) for x in images], labels, side=128, words=8)
    gallery = Gallery()
    gallery.add(signatures(recipe, images), labels=labels)
    strangers = signatures(recipe, photos(range(50, 60), [0])[0])
    assert np.median(gallery.search(strangers, k=1).scores) < 0.25
    assert set(gallery.identify(strangers)) == {None}


def test_one_photo_under_two_names_is_too_few():
    with pytest.raises(ValueError, match="the same photo"):
        fit_recipe([partial(np.dstack, [photo(0, 0)] * 3)] * 2, ["a", "b"], **QUICK)


def test_one_person_is_too_few(tmp_path):
    people = write_people(tmp_path / "people", [0], range(3))
    with pytest.raises(ValueError, match="two or more, not of 1"):
        train_vlad(people, tmp_path / "vlad", crop=False, **QUICK)
    with pytest.raises(ValueError, match=r"no face.*--whole-image"):
        train_vlad(people, tmp_path / "vlad", denoise=True, **QUICK)


def test_a_saved_recipe_is_the_fitted_one(tmp_path):
    people, out = write_people(tmp_path / "people", range(2), range(3)), tmp_path / "vlad"
    train_vlad(people, out, crop=False, denoise=True, **QUICK)
    read = [partial(decode, path) for path in sorted(people.glob("*/*"))]
    fitted = fit_recipe(read, list("aaabbb"), denoise=True, **QUICK)
    copy = pickle.loads(pickle.dumps(Extractor(out)))
    saved, image = copy.extract(photo(5, 0))[0].signature, photo(5, 0)
    np.testing.assert_allclose(saved.features, signatures(fitted, [image]).features, atol=1e-4)
    assert copy.extract(image, mask=np.ones(image.shape))[0].flaw == "no keypoint"
    with np.load(out / "vlad.npz", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "bif" for name in arrays)
    (out / "vlad.npz").write_bytes((out / "vlad.npz").read_bytes()[:-500])
    with pytest.raises(FormatError, match="damaged"):
        Extractor(out).load()


def test_akaze_is_found_in_opencv_5_contrib_or_asked_for(monkeypatch):
    create = akaze_factory()
    monkeypatch.delattr(cv2, "AKAZE_create", raising=False)
    monkeypatch.setattr(cv2, "xfeatures2d", SimpleNamespace(AKAZE_create=create), raising=False)
    assert akaze_factory() is create
    monkeypatch.delattr(cv2, "xfeatures2d")
    with pytest.raises(MissingExtraError, match=r"facesig\[boosting\]"):
        VladEncoder().fit([BLANK])


def test_cropping_finds_each_face_and_ignores_the_background(data):
    faces = [decode(data / "orl" / f"s{person}" / "1.pgm") for person in (1, 2)]
    scene = np.full((200, 400, 3), 128, np.uint8)
    scene[40:152, 30:122], scene[60:172, 250:342] = faces
    read = [partial(decode, path) for path in sorted((data / "orl").glob("s[12]/*.pgm"))]
    extractor = Extractor(fit_recipe(read, list("a" * 10 + "b" * 10), crop=True, **QUICK))
    found = sorted(extractor.extract(scene), key=lambda face: face.box)
    gallery = Gallery()
    gallery.add(signatures(extractor.recipe, faces), labels=["a", "b"])
    assert [gallery.identify(face.signature)[0] for face in found] == ["a", "b"]
    assert found[1].box[0] > 240 and found[1].box[2] < 352
    assert locator_for("cascade").locate(np.dstack([BLANK] * 3)) == []
    assert grey_of(locator_for("cascade", detect=False).locate(scene)[0].image).shape == (200, 400)


@pytest.mark.parametrize("top", [1, 255])
def test_a_denoisers_overshoot_is_clipped(encoder, top):
    grey = photo(0, 9).copy()
    grey[0, :2] = 0, 255
    over = grey / 255 * top
    over[0, :2] = -0.01 * top, 1.01 * top
    np.testing.assert_allclose(*encoder.transform([over, grey]), atol=1e-6)
    for wrong in (over - top / 2, over * 1.5, (over - over.mean()) / over.std(), over * np.nan):
        with pytest.raises(ValueError, match="in or near"):
            encoder.transform([wrong])

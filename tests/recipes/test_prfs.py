"""The shipped prfs recipe."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

import facesig as fs
from facesig.faces.align import invert, similarity
from facesig.faces.lifting import Texture
from facesig.media.decode import decode
from facesig.recipes.ur2d import dfd, prfs


@pytest.fixture(scope="module")
def extractor():
    return fs.Extractor("prfs")


@pytest.fixture(scope="module")
def describe():
    return dfd.Descriptor.load(prfs.SHIPPED / prfs.WEIGHTS)


@pytest.fixture(scope="module")
def photo(data):
    return decode(data / "orl/s1/1.pgm")


@pytest.fixture(scope="module")
def texture(extractor, photo):
    return prfs.texture_of(extractor.locate(photo)[0])


@pytest.fixture(scope="module")
def orl(extractor, data):
    """Four photos of each of the 40 people."""
    paths = [data / f"orl/s{person}/{shot}.pgm" for person in range(1, 41) for shot in (1, 2, 5, 8)]
    photos = extractor.extract_many(paths, limit=1)
    return fs.Signatures.concat(photo.faces[0].signature for photo in photos)


def test_rank_1_on_orl_with_one_photo_enrolled(orl):
    assert orl.features.shape == (160, 64, 1024)
    probes = np.flatnonzero(np.arange(160) % 4)
    nearest = fs.Matcher().scores(orl[probes], orl[::4]).argmax(axis=1)
    assert (nearest == probes // 4).mean() >= 0.85


def test_the_shipped_thresholds_name_the_enrolled_and_leave_strangers_unknown(orl):
    gallery = fs.Gallery()
    gallery.add(orl[:40:4], labels=[str(person) for person in range(10)])
    probes = np.flatnonzero(np.arange(40) % 4)
    named = list(zip(gallery.identify(orl[probes]), probes // 4, strict=True))
    assert all(label in (None, str(person)) for label, person in named)
    assert np.mean([label is not None for label, _ in named]) > 0.5
    assert np.mean([label is not None for label in gallery.identify(orl[40:])]) <= 0.01


def test_it_needs_neither_torch_nor_the_hub(data):
    script = (
        "import sys, facesig; sys.modules.update(torch=None, huggingface_hub=None);"
        "print(len(facesig.Extractor('prfs').extract(sys.argv[1])))"
    )
    words = [sys.executable, "-c", script, data / "orl/s1/1.pgm"]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == "1\n"


def test_a_mirrored_texture_has_mirrored_patches(describe, texture):
    features, visible = describe(texture)
    mirrored = describe(Texture(texture.pixels[:, ::-1], texture.visible[:, ::-1]))
    order = np.arange(64).reshape(8, 8)[:, ::-1].ravel()
    np.testing.assert_allclose(mirrored[0], features[order], atol=1e-4)
    np.testing.assert_array_equal(mirrored[1], visible[order])


def test_a_patch_depends_on_its_own_region(describe, texture, rng):
    pixels = texture.pixels.copy()
    x1, y1, x2, y2 = (np.array(prfs.PATCHES[22].region) * dfd.SIZE).astype(int)
    pixels[y1 + 4 : y2 - 4, x1 + 4 : x2 - 4] = rng.integers(0, 256, (4, 4, 1))
    change = describe(Texture(pixels, texture.visible))[0] - describe(texture)[0]
    assert np.flatnonzero(np.abs(change).max(axis=1) > 1e-4).tolist() == [22]


@pytest.mark.parametrize("shade", [0, 128, 255])
def test_blank_patches_are_hidden_so_that_two_covers_never_match(describe, texture, shade):
    pixels = texture.pixels.copy()
    pixels[42:] = shade
    features, visible = describe(Texture(pixels, texture.visible))
    assert np.isfinite(features).all()
    assert not visible[32:].any()
    assert visible[:16].sum() > 10


@pytest.mark.parametrize("rows", [slice(40, 62), slice(66, 112)], ids=["eyes", "lower"])
def test_strangers_under_the_same_cover_stay_unknown(extractor, data, rows):
    encode, signatures = extractor.recipe.load("cpu"), []
    for person in range(1, 13):
        face = extractor.locate(data / f"orl/s{person}/1.pgm", limit=1)[0]
        cover = np.zeros((112, 112, 3), np.uint8)
        cover[rows] = 1
        to_photo = invert(similarity(face.landmarks))
        covered = cv2.warpAffine(cover, to_photo, face.image.shape[1::-1]) > 0
        encoded = encode([replace(face, image=face.image * ~covered)])
        signatures.append(fs.Signatures(encoded.features, visible=encoded.visible))
    faces = fs.Signatures.concat(signatures).with_calibration(extractor.recipe.calibration)
    gallery = fs.Gallery()
    gallery.add(faces[:6], labels=list("abcdef"))
    assert gallery.identify(faces[6:]) == [None] * 6


def test_the_callers_mask_hides_patches(extractor, photo):
    mask = np.zeros(photo.shape[:2], bool)
    mask[66:] = True
    visible = extractor.extract(photo, mask=mask)[0].signature.visible.reshape(8, 8)
    assert visible[:2].sum() > 10
    assert not visible[5:].any()


def test_the_extractor_pickles_and_draws_its_texture(extractor, photo):
    copy = pickle.loads(pickle.dumps(extractor))
    ours, theirs = (one.extract(photo)[0].signature for one in (extractor, copy))
    np.testing.assert_array_equal(ours.features, theirs.features)
    assert copy.recipe.picture(copy.locate(photo)[0]).shape == (192, 192, 3)


def test_a_folder_of_thresholds_alone_keeps_the_shipped_filters(extractor, tmp_path):
    (tmp_path / "recipe.json").write_text(json.dumps({"format": 1, "recipe": "prfs"}))
    assert fs.Extractor(tmp_path).recipe.name == extractor.recipe.name


def test_damaged_filters_are_named(tmp_path):
    record = {"format": 1, "recipe": "prfs", "lifted": True}
    (tmp_path / "recipe.json").write_text(json.dumps(record))
    (tmp_path / prfs.WEIGHTS).write_bytes((prfs.SHIPPED / prfs.WEIGHTS).read_bytes()[:5000])
    with pytest.raises(fs.FacesigError, match=r"dfd\.npz is not a whole file"):
        fs.Extractor(tmp_path).load()
    (tmp_path / "recipe.json").write_text(json.dumps(record | {"format": 2}))
    with pytest.raises(fs.FacesigError, match="upgrade facesig"):
        fs.Extractor(tmp_path)

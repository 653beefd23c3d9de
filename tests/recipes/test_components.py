import pickle
import shutil

import cv2
import numpy as np
import pytest
import torch
from torch import nn

from facesig import Extractor, Gallery, Matcher, Signatures
from facesig.errors import FormatError
from facesig.evaluation import Condition
from facesig.matcher import only_patches, patches_called
from facesig.matchers import PeculiarityMatcher
from facesig.media.decode import decode
from facesig.recipes import components
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import COMPONENTS, WHOLE_FACE, without_lighting

NAMES = [window.name for window in COMPONENTS.windows]
PEOPLE = range(1, 9)


@pytest.fixture(scope="module")
def extractor():
    return Extractor("components")


def signatures_of(extractor, photos):
    found = extractor.extract_many(photos, limit=1)
    return Signatures.concat(photo.faces[0].signature for photo in found)


def orl(data, number, people=PEOPLE):
    return [decode(data / f"orl/s{person}/{number}.pgm") for person in people]


def shown(face):
    return {name for name, visible in zip(NAMES, face.signature.visible[0], strict=True) if visible}


@pytest.fixture(scope="module")
def gallery(extractor, data):
    gallery = Gallery()
    for number in (1, 2, 3):
        gallery.add(signatures_of(extractor, orl(data, number)), labels=list(PEOPLE))
    return gallery


def test_each_component_has_seven_layers_of_its_own():
    networks = components.networks_in(components.SHIPPED)
    layers = [
        [m for m in one.modules() if isinstance(m, nn.Conv2d | nn.Linear)] for one in networks
    ]
    assert [len(own) for own in layers] == [7] * 8
    assert not torch.equal(layers[0][0].weight, layers[1][0].weight)


def test_the_whole_face_control_is_about_as_large_as_the_eight_together():
    eight, one = (
        sum(p.numel() for p in Networks(x).parameters()) for x in (COMPONENTS, WHOLE_FACE)
    )
    assert one == pytest.approx(eight, rel=0.07)


def test_light_that_varies_slowly_leaves_the_detail(rng):
    grey = cv2.blur(rng.uniform(60, 250, (96, 96)), (2, 2))
    lit = (grey * np.linspace(0.3, 1, 96)).astype(np.uint8)
    plain, shaded = (without_lighting(one)[..., 0].ravel() for one in (grey.astype(np.uint8), lit))
    assert np.corrcoef(plain, shaded)[0, 1] > 0.97


@pytest.mark.parametrize("side_light", [False, True])
def test_people_are_ranked_first_in_any_light(extractor, gallery, data, side_light):
    light = Condition(side_light=side_light)
    probes = signatures_of(
        extractor, [light.apply(p, str(at)) for at, p in enumerate(orl(data, 7))]
    )
    matcher = PeculiarityMatcher().fit_gallery(gallery)
    assert (gallery.search(probes, k=1, matcher=matcher).labels[:, 0] == PEOPLE).sum() >= 7


@pytest.mark.parametrize("words", [NAMES, ["eyes", "brows"], ["nose"]])
def test_strangers_get_no_name_by_any_components(extractor, gallery, data, words):
    chosen = patches_called(words, NAMES)
    strangers = only_patches(signatures_of(extractor, orl(data, 1, range(20, 32))), chosen)
    assert gallery.identify(strangers) == [None] * 12
    own = only_patches(gallery.get(gallery.ids[:8]), chosen)
    assert gallery.identify(own) == list(PEOPLE)


def test_a_mask_hides_the_lower_components(extractor, data):
    photo = Condition(occlude="lower").apply(
        decode(data / "cfp/Data/Images/001/frontal/01.jpg"), ""
    )
    face = extractor.extract(photo)[0]
    assert "lower face" in face.covered
    assert {"left eye", "right eye"} <= shown(face) <= set(NAMES[:4])


def test_the_callers_mask_hides_what_it_covers(extractor, data):
    (photo,) = orl(data, 1, [1])
    mask = np.zeros(photo.shape[:2], bool)
    mask[:, :38] = True
    assert shown(extractor.extract(photo)[0]) >= set(NAMES[:6])
    left = shown(extractor.extract(photo, mask=mask)[0])
    assert {"right eye", "right brow"} <= left and not {"left eye", "left brow"} & left


def test_whiskers_are_hidden_on_a_face_without_them(extractor, data):
    shaven, bearded = (extractor.extract(photo)[0] for photo in orl(data, 1, [10, 14]))
    assert "whiskers" in shown(bearded) and "whiskers" not in shown(shaven)


def test_a_mark_is_found_compared_by_its_place_and_drawn(extractor, data):
    bare = cv2.resize(orl(data, 1, [10])[0], None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    face = extractor.extract(bare)[0]

    def with_mole(side):
        x, y = np.rint((face.landmarks[side] + face.landmarks[3 + side]) / 2).astype(int).tolist()
        return cv2.circle(bare.copy(), (x, y), 4, (40, 40, 40), -1, cv2.LINE_AA)

    left, again, right = with_mole(0), with_mole(0)[5:, 3:], with_mole(1)
    marks = only_patches(
        signatures_of(extractor, [left, again, right]), patches_called(["marks"], NAMES)
    )
    _, same_place, other_cheek = Matcher().scores(marks[0], marks)[0]
    assert "marks" not in shown(face) and marks.visible.any(axis=1).all()
    assert same_place > 0.8 > 0.5 > other_cheek > -1
    rings = [extractor.recipe.picture(extractor.locate(photo)[0]) for photo in (bare, left)]
    assert [(np.ptp(ring, axis=2) > 100).any() for ring in rings] == [False, True]


def test_the_mesh_gives_signatures_for_the_same_gallery(extractor, data):
    by_mesh = Extractor(components.recipe(landmarks="mesh"))
    assert by_mesh.recipe.name == extractor.recipe.name
    assert by_mesh.cache_key != extractor.cache_key
    scores = Matcher().paired(*(signatures_of(one, orl(data, 1)) for one in (extractor, by_mesh)))
    assert 0.8 < scores.min() < 0.999


def test_tight_crops_need_no_detector(gallery, data):
    crops = [photo[28:104, 8:84] for photo in orl(data, 7)]
    probes = signatures_of(Extractor("components", detect=False), crops)
    assert (gallery.search(probes, k=1).labels[:, 0] == PEOPLE).sum() >= 7


def test_it_pickles(extractor, data):
    photos = orl(data, 1, [1])
    copy = pickle.loads(pickle.dumps(extractor))
    np.testing.assert_array_equal(
        signatures_of(copy, photos).features, signatures_of(extractor, photos).features
    )


def test_changed_weights_are_refused(tmp_path):
    folder = shutil.copytree(components.SHIPPED, tmp_path / "mine")
    with (folder / components.WEIGHTS).open("ab") as file:
        file.write(b" ")
    with pytest.raises(FormatError, match=r"components\.safetensors is missing, damaged"):
        Extractor(folder).load()

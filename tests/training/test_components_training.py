"""The stages that make the shipped components recipe, at a toy size."""

import numpy as np
import pytest

from facesig import Gallery, Signatures, kernels
from facesig.datasets import list_people
from facesig.recipes import components
from facesig.recipes.components.windows import COMPONENTS, WHOLE_FACE, cut
from facesig.training.components.distil import TrainingSet, distil, whiten
from facesig.training.components.faces import Faces, find_faces, readers_of
from facesig.training.components.thresholds import (
    after_tuning,
    for_any_subset,
    for_choice_on_one_camera,
    for_one_camera,
)
from facesig.training.components.tune import tuned
from facesig.training.loop import Schedule
from facesig.training.progress import silent
from facesig.training.run import recognition


@pytest.fixture(scope="module")
def faces(data):
    samples = list_people(data / "orl")[:40]
    finder = components.finder_for("mesh")
    return find_faces(*readers_of(samples), finder, detect=True, progress=silent)


def test_faces_are_stored_whole(faces, tmp_path):
    marked = faces.sheets[1]._replace(marks=np.ones((2, 3), np.float32))
    faces = faces._replace(sheets=[faces.sheets[0], marked, *faces.sheets[2:]])
    faces.save(tmp_path / "faces.npz")
    np.testing.assert_equal(Faces.load(tmp_path / "faces.npz"), faces)


@pytest.mark.parametrize("layout", [COMPONENTS, WHOLE_FACE], ids=["components", "whole face"])
def test_new_networks_learn_from_a_teacher(faces, layout, rng, tmp_path):
    teacher = rng.normal(size=(4, 128)).astype(np.float32)[faces.people]
    training = TrainingSet(faces.sheets, faces.people, teacher, faces.people == 0)
    schedule = Schedule(15, 20, 0.004)
    networks = distil(training, layout, schedule, folder=tmp_path, device="cpu", progress=silent)
    whiten(networks, training)
    vectors = networks.describe(np.array([cut(sheet, layout) for sheet in faces.sheets]))[0]
    assert recognition(Signatures(vectors[:, :6]), faces.people)["true_match_rate"] > 0.7


def named_by(calibration, features, subset):
    """The share of strangers' pairs that pass, compared by these components alone."""
    scores = kernels.patch_cosine(features[:, subset], features[:, subset])
    flags = np.isin(np.arange(8), subset)
    needed = calibration.thresholds("patches", flags, np.ones(8, bool), 1)
    return np.mean(scores[np.triu_indices(len(features), 1)] > needed)


def test_thresholds_allow_for_the_worst_choice_of_components(rng):
    features = rng.normal(size=(260, 8, 16))
    features[:, 4] += 1.5  # everybody's nose is much the same
    fitted = for_any_subset(Signatures(features[:130]), np.arange(130))
    assert named_by(fitted, features[130:], [0]) == 0
    for subset in ([4], [4, 5], [0, 1, 2, 3], list(range(8))):
        assert 0.001 < named_by(fitted, features[130:], subset) < 0.015
    assert np.max(fitted.tables["patches"]) <= 1


def test_one_camera_raises_the_smallest_galleries_thresholds(rng):
    web, camera = rng.normal(size=(2, 100, 8, 16))
    camera += 0.4
    fitted = for_any_subset(Signatures(web), np.arange(100))
    raised, everything = for_one_camera(fitted, Signatures(camera), np.arange(100)), list(range(8))
    assert named_by(raised, camera, everything) < 0.01 < named_by(fitted, camera, everything)
    assert raised.lowest("patches", 10**6) == fitted.lowest("patches", 10**6)


def test_one_camera_raises_a_choice_of_components_by_itself(rng):
    web, camera = rng.normal(size=(2, 100, 8, 16))
    camera[:, :4] += 0.6
    fitted, upper = for_any_subset(Signatures(web), np.arange(100)), [0, 1, 2, 3]
    raised = for_choice_on_one_camera(fitted, "11110000", Signatures(camera), np.arange(100))
    assert named_by(raised, camera, upper) < 0.01 < named_by(fitted, camera, upper)
    assert named_by(raised, web, [4]) == named_by(fitted, web, [4])


def test_tuning_to_a_few_people_lowers_nobodys_threshold(faces, tmp_path):
    first = components.networks_in(components.SHIPPED)
    shipped = components.calibration_in(components.SHIPPED)
    where = {"folder": tmp_path, "settings": {}, "device": "cpu", "progress": silent}
    networks, _ = tuned(first, faces.sheets, faces.people, Schedule(5, 32, 0.001), **where)

    def needed(signatures):
        gallery = Gallery()
        gallery.add(signatures, labels=faces.people)
        return np.median([made.threshold for made in gallery.decide(signatures)])

    before, after = faces.signed(first).with_calibration(shipped), faces.signed(networks)
    assert needed(after.with_calibration(shipped)) < needed(before) - 0.02  # they were pushed apart
    raised = after_tuning(shipped, first, networks, faces)
    assert needed(after.with_calibration(raised)) > needed(before) + 0.03

"""The stages that make the shipped components recipe, at a toy size."""

import numpy as np
import pytest

from facesig import Gallery, Signatures
from facesig.datasets import list_people
from facesig.recipes import components
from facesig.recipes.components.windows import COMPONENTS, WHOLE_FACE, cut
from facesig.training.components.distil import TrainingSet, distil, whiten
from facesig.training.components.faces import Faces, find_faces
from facesig.training.components.thresholds import after_tuning
from facesig.training.components.tune import tuned
from facesig.training.loop import Schedule
from facesig.training.run import recognition
from facesig.workflows.photos.locating import readers_of
from facesig.workflows.progress import silent


@pytest.fixture(scope="module")
def faces(data):
    samples = list_people(data / "orl")[:40]
    locator = components.component_locator("mesh")
    return find_faces(*readers_of(samples), locator, detect=True, progress=silent)


def test_faces_are_stored_whole(faces, tmp_path):
    marked = faces.chips[1]._replace(marks=np.ones((2, 3), np.float32))
    faces = faces._replace(chips=[faces.chips[0], marked, *faces.chips[2:]])
    faces.save(tmp_path / "faces.npz")
    np.testing.assert_equal(Faces.load(tmp_path / "faces.npz"), faces)


@pytest.mark.parametrize("layout", [COMPONENTS, WHOLE_FACE], ids=["components", "whole face"])
def test_new_networks_learn_from_a_teacher(faces, layout, rng, tmp_path):
    teacher = rng.normal(size=(4, 128)).astype(np.float32)[faces.people]
    training = TrainingSet(faces.chips, faces.people, teacher, faces.people == 0)
    schedule = Schedule(15, 10, 0.004)
    networks = distil(training, layout, schedule, folder=tmp_path, device="cpu", progress=silent)
    whiten(networks, training)
    vectors = networks.describe(np.array([cut(chip, layout) for chip in faces.chips]))[0]
    assert recognition(Signatures(vectors[:, :6]), faces.people)["true_match_rate"] > 0.7


def test_tuning_to_a_few_people_lowers_nobodys_threshold(faces, tmp_path):
    first = components.networks_in(components.SHIPPED)
    shipped = components.recipe().calibration
    where = {"folder": tmp_path, "settings": {}, "device": "cpu", "progress": silent}
    networks, _ = tuned(first, faces.chips, faces.people, Schedule(5, 32, 0.001), **where)

    def needed(signatures):
        gallery = Gallery()
        gallery.add(signatures, labels=faces.people)
        return np.median([made.threshold for made in gallery.decide(signatures)])

    before, after = faces.signatures(first).with_calibration(shipped), faces.signatures(networks)
    assert needed(after.with_calibration(shipped)) < needed(before)  # they were pushed apart
    raised = after_tuning(shipped, first, networks, faces)
    assert needed(after.with_calibration(raised)) > needed(before) + 0.03

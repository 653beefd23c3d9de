"""The shipped calibrations and the defaults, on real faces."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import facesig as fs
from cli_runner import run
from facesig.calibration import shipped_calibration
from facesig.datasets import list_people
from facesig.decision import margins
from facesig.decision.offsets import offsets_of
from facesig.media.decode import decode
from facesig.training.cohort.photos import poor
from facesig.training.samples import some_of_each
from facesig.workflows.identify import verify


@pytest.mark.parametrize("name", ["sface", "prfs", "components"])
def test_each_has_offsets_and_is_stored_as_its_name(name):
    calibration = fs.Extractor(name).recipe.calibration
    assert calibration.offsets.faces > 3000
    assert len(calibration.to_json()) < 50
    assert pickle.loads(pickle.dumps(calibration)) is shipped_calibration(name)


def usable(photos):
    faces = (
        photo.faces[0] for photo in fs.Extractor().extract_many(photos, limit=1) if photo.faces
    )
    return fs.Signatures.concat(face.signature for face in faces if not face.flaw)


def test_faces_in_poor_footage_need_more_and_do_not_match_each_other(data, rng):
    photos = [decode(sample.source) for sample in some_of_each(data / "lfw/lfw", 1)[:60]]
    sharp, blurred = usable(photos[:30]), usable([poor(photo, rng) for photo in photos])
    model = sharp.calibration.offsets
    assert offsets_of(model, blurred).mean() > offsets_of(model, sharp).mean() + 0.02
    assert (margins(blurred, blurred)[np.triu_indices(len(blurred), 1)] < 0).all()


def test_verify_cannot_tell_where_only_the_offsets_refuse(data):
    photo = fs.Photo("a", fs.Extractor().extract(data / "orl/s1/1.pgm"))
    (face,) = photo.faces
    shipped = face.signature.calibration
    crowded = replace(shipped.offsets, curve=np.array([[0], [0.9]], np.float32))
    signature = face.signature.with_calibration(replace(shipped, offsets=crowded))
    indistinct = photo._replace(faces=[replace(face, signature=signature)])
    assert verify(indistinct, indistinct).same
    verdict = verify(fs.Photo("b", fs.Extractor().extract(data / "orl/s1/2.pgm")), indistinct)
    assert verdict.same is None and "too indistinct" in verdict.reason


def test_vlad_does_not_name_a_stranger_before_someones_background(data, tmp_path):
    def before(background, photo, path):
        scene = np.kron(
            np.random.default_rng(background).integers(256, size=(24, 24)), np.ones((16, 16))
        )
        scene[136:248, 146:238] = decode(photo.source)[..., 0]
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(scene.astype(np.uint8)).save(path)

    photos = list_people(data / "orl")
    for person in range(4):
        for number in range(4):
            before(person, photos[10 * person + number], tmp_path / f"known/p{person}/{number}.png")
        before(person, photos[10 * (person + 10)], tmp_path / f"new/{person}.png")

    def names(*options):
        out = tmp_path / f"vlad{len(options)}"
        assert (
            run("train", "vlad", tmp_path / "known", "--out", out, "--words=8", *options).code == 0
        )
        found = run(
            "identify", tmp_path / "known", tmp_path / "new", "--recipe", out, "--format=json"
        )
        return {row["label"] for row in found.rows}

    assert names() == {None}
    assert names("--whole-image") == {"p0", "p1", "p2", "p3"}

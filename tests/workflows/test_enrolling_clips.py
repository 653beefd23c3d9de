import csv

import numpy as np
import pytest

import facesig as fs
import films
from facesig.decision.copies import are_copies
from facesig.media.video import Video
from facesig.workflows.enrolment.clip import enrol_clip
from films import portrait, scene

ADA, BO = 5, 12


@pytest.fixture(scope="module")
def extractor():
    return fs.Extractor()


def film(folder, frames):
    return films.write(folder / "clip.mp4", frames, rate=5)


def test_a_few_varied_faces_of_the_main_person_are_taken_once(data, extractor, tmp_path):
    bystander = portrait(data, BO, height=70), 240, 20
    frames = [scene((portrait(data, BO), 110, 20))]
    frames += [scene((portrait(data, ADA, shot), 110, 20), bystander) for shot in range(1, 9)]
    clip, gallery = film(tmp_path, frames), fs.Gallery()
    rows = enrol_clip(gallery, "Ada", clip, extractor)
    assert 2 <= len(rows) <= 5
    assert {(row.path, row.status) for row in rows} == {(clip, "added")}
    taken = gallery.get(gallery.ids)
    assert np.array_equal(are_copies(taken, taken), np.eye(len(taken)))
    probes = [extractor.extract(portrait(data, *one))[0].signature for one in ((ADA, 9), (BO, 1))]
    assert gallery.identify(fs.Signatures.concat(probes)) == ["Ada", None]
    assert {row.status for row in enrol_clip(gallery, "Ada", clip, extractor)} == {"unchanged"}
    assert len(gallery) == len(rows)


def test_a_real_clip_names_its_person_in_others_and_nobody_else(data, extractor):
    with (data / "videos/people.csv").open() as file:
        people = {data / "videos" / row["clip"]: row["person"] for row in csv.DictReader(file)}
    clip = max(people, key=lambda path: list(people.values()).count(people[path]))
    gallery = fs.Gallery()
    enrol_clip(gallery, "Ada", clip, extractor)
    for path, person in people.items():
        with Video(path) as video:
            face = extractor.extract(next(video.frames(1)).pixels)[0]
        assert gallery.identify(face.signature) == ["Ada" if person == people[clip] else None]


@pytest.mark.parametrize(
    ("cast", "reason"),
    [
        ([[(ADA, 20), (BO, 208)]] * 3, "none is clearly the main one"),
        ([[(ADA, 110)]] * 3 + [[(BO, 110)]] * 2, "none is clearly the main one"),
        ([[]] * 2, "no face was found"),
    ],
)
def test_a_clip_with_no_main_person_is_skipped(data, extractor, tmp_path, cast, reason):
    frames = [scene(*((portrait(data, who), x, 20) for who, x in shown)) for shown in cast]
    gallery = fs.Gallery()
    (row,) = enrol_clip(gallery, "Ada", film(tmp_path, frames), extractor)
    assert (row.status, len(gallery)) == ("skipped", 0)
    assert reason in row.reason


def test_a_damaged_clip_is_skipped(extractor, tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"no video")
    (row,) = enrol_clip(fs.Gallery(), "Ada", tmp_path / "clip.mp4", extractor)
    assert "damaged" in row.reason

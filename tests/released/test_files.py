"""Today's code must answer as each release did about the files that it stored."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from released import photos, questions

ANSWERS = [
    pytest.param(release, name, answer, id=f"{release.name}/{name}")
    for release in questions.RELEASES
    for name, answer in json.loads((release / "answers.json").read_text()).items()
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return cache(lambda release: questions.unpack(release, tmp_path_factory.mktemp("released")))


def assert_same(found, recorded, where):
    """Networks and searches for points round differently on each CPU, so they get more room.

    Patches get more still, since releases choose a face's crops differently. With other weights,
    the gap would be 1.4.
    """
    match recorded:
        case {"direction": wanted}:
            gap = np.linalg.norm(np.subtract(found["direction"], wanted))
            assert gap < (0.5 if where.endswith("features") else 0.1) * np.linalg.norm(wanted), (
                where
            )
        case {"pixels": wanted}:
            np.testing.assert_allclose(found["pixels"], wanted, atol=0.5, err_msg=where)
        case dict():
            assert found.keys() == recorded.keys(), where
            for key, part in recorded.items():
                assert_same(found[key], part, f"{where}: {key}")
        case list():
            assert len(found) == len(recorded), where
            for index, part in enumerate(recorded):
                assert_same(found[index], part, f"{where}[{index}]")
        case float():
            assert found == pytest.approx(recorded, rel=1e-4, abs=1e-5), where
        case _:
            assert found == recorded, where


@pytest.mark.parametrize(("release", "name", "answer"), ANSWERS)
def test_it_answers_as_the_release_did(release, name, answer, unpacked, monkeypatch, request):
    monkeypatch.chdir(unpacked(release))
    if name.startswith(questions.WITH_PHOTOS) and not Path("album").exists():
        photos.write_all(request.getfixturevalue("data"))
    if name.startswith("recipes/"):
        monkeypatch.setenv("FACESIG_PRECISION", "float32")  # as their answers were recorded
    assert_same(questions.ask(name), answer, name)

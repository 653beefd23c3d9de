"""Today's code must answer as release 0.1.0 did about the files that it stored."""

import json

import numpy as np
import pytest

from released import questions

ANSWERS = json.loads(questions.ANSWERS.read_text())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return questions.unpack(tmp_path_factory.mktemp("released"))


def assert_same(found, recorded, where):
    """Networks and searches for points round differently on each CPU, so they get more room."""
    match recorded:
        case {"direction": wanted}:
            gap = np.linalg.norm(np.subtract(found["direction"], wanted))
            assert gap < 0.1 * np.linalg.norm(wanted), where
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


@pytest.mark.parametrize("name", ANSWERS)
def test_it_answers_as_the_release_did(name, files, monkeypatch):
    monkeypatch.chdir(files)
    monkeypatch.setenv("FACESIG_PRECISION", "float32")  # as the release ran
    assert_same(questions.ask(name), ANSWERS[name], name)

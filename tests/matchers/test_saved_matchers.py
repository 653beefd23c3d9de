import json
import subprocess
import sys

import numpy as np
import pytest

import facesig as fs
from facesig.errors import FormatError
from facesig.matchers import XGBoostMatcher, find_matcher, load_matcher, matcher_names
from made_up_people import photos


@pytest.fixture
def saved(tmp_path, known):
    XGBoostMatcher(rounds=2).fit(*known).save(tmp_path / "saved")
    return tmp_path / "saved"


def test_a_saved_matcher_scores_the_same_and_is_private(matcher, known, probes, tmp_path):
    matcher.save(folder := tmp_path / "José 顔" / "m")
    loaded = find_matcher(str(folder))
    assert (type(loaded), loaded.settings()) == (type(matcher), matcher.settings())
    assert np.array_equal(loaded.scores(probes[0], known[0]), matcher.scores(probes[0], known[0]))
    assert {path.suffix for path in folder.iterdir()} <= {".json", ".npz", ".ubj", ".txt"}
    assert not any(path.stat().st_mode & 0o077 for path in folder.iterdir())


def test_labels_keep_their_types(tmp_path):
    labels = [7, "7", "Zoë"]
    XGBoostMatcher(rounds=1).fit(photos(range(3), 1)[0], labels).save(tmp_path)
    assert load_matcher(tmp_path).people == tuple(labels)


def test_saving_again_leaves_nothing_of_the_old_fit_and_all_else(saved):
    before = {path.name for path in saved.iterdir()}
    (saved / "notes.txt").write_text("mine")
    find_matcher("subspace").fit(*photos([8, 9], 1)).save(saved)
    assert {path.name for path in saved.iterdir()} & before == {"matcher.json"}
    assert (saved / "notes.txt").read_text() == "mine"
    assert load_matcher(saved).people == ("p8", "p9")


@pytest.mark.parametrize("pattern", ["*.json", "*.npz", "*.ubj"])
def test_a_cut_or_missing_file_is_named(saved, pattern):
    (path,) = saved.glob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(FormatError, match=f"{path.name} is damaged"):
        load_matcher(saved)
    path.unlink()
    with pytest.raises(FormatError, match=path.name):
        load_matcher(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "upgrade facesig"),
        ({"matcher": "svm"}, "names the matcher 'svm'"),
        ({"matcher": "lightgbm"}, "no .txt model"),
        ({"people": ["p0"]}, "6 different people"),
        ({"settings": {"depth": 0}}, "depth must be"),
        ({"parts": ["../x.npz"]}, "no part of a matcher"),
        ({"space": None}, "damaged"),
    ],
)
def test_a_wrong_record_is_refused(saved, change, message):
    path = saved / "matcher.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(FormatError, match=message):
        load_matcher(saved)


def test_every_name_is_found_and_other_things_are_not(tmp_path):
    assert isinstance(find_matcher("patches"), fs.Matcher)
    assert all(callable(find_matcher(name).scores) for name in matcher_names())
    for name in ("svm", "", "xgboost:fast"):
        with pytest.raises(ValueError, match="there is no matcher"):
            find_matcher(name)
    (tmp_path / "recipe.json").write_text("{}")
    with pytest.raises(FormatError, match="it is a recipe"):
        find_matcher(tmp_path)


def test_importing_the_matchers_needs_numpy_alone():
    code = "import sys, facesig.matchers; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"xgboost", "lightgbm", "torch", "sklearn", "cv2"} & set(done.stdout.split())

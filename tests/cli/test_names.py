"""A trained folder that is called as a built-in recipe or matcher is."""

import shutil

from cli_runner import run
from facesig.matchers import find_matcher
from facesig.recipes import components, find_recipe
from textured import write_people


def test_the_hints_name_the_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    known = write_people(tmp_path / "known", range(3), range(3))
    assert (
        "--recipe ./vlad\n"
        in run("train", "vlad", known, "--out", "vlad/", "--words", 4, "--whole-image").err
    )
    assert find_recipe("./vlad").name == find_recipe("vlad/").name
    how = "--matcher", "subspace", "--out", "subspace"
    assert "--matcher ./subspace\n" in run("train", "matcher", known, "--recipe", "vlad/", *how).err
    assert find_matcher("./subspace").fitted and find_matcher("subspace/").fitted


def test_a_name_that_hides_a_folder_is_warned_of_once(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(components.SHIPPED, "components")
    for name in ("subspace", "patches"):
        (tmp_path / name).mkdir()
    (tmp_path / "subspace/matcher.json").touch()
    for _ in range(2):
        find_recipe("components"), find_matcher("subspace"), find_matcher("patches")
    assert [message.split()[-1] for message in caplog.messages] == ["./components", "./subspace"]

"""Every name, keyword, command and option that a release's docs show must still work."""

import ast
import dataclasses
import inspect
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import pytest

from cli_runner import run
from facesig.matchers import matcher_names
from facesig.recipes import recipe_names


def listed(file):
    """Each release lists only what it added."""
    paths = sorted(Path(__file__).parent.glob(f"*/{file}"))
    lines = [line for path in paths for line in path.read_text().splitlines()]
    return [line.split(": ") for line in lines if line and not line.startswith("#")]


@pytest.mark.parametrize(("owner", "names"), listed("names.txt"))
def test_python_names(owner, names):
    path, rest = re.fullmatch(r"([\w.]+)(.*)", owner).groups()
    found = eval(f"it{rest}", {"it": pkgutil.resolve_name(path)})
    fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else ()
    for item in ast.parse(f"[{names}]", mode="eval").body.elts:
        if isinstance(item, ast.Call):
            signature = inspect.signature(getattr(found, item.func.id))
            signature.bind_partial(**{keyword.id: None for keyword in item.args})
        else:
            assert hasattr(found, item.id) or item.id in [field.name for field in fields], item.id


@pytest.mark.parametrize(("command", "options"), listed("commands.txt"))
def test_commands_and_their_options(command, options, monkeypatch):
    # An unknown option is refused before --help is heeded, and a value is checked only after it.
    words = ["--help", *(word for option in options.split() for word in (option, "x"))]
    match command.split():
        case ["facesig", *names]:
            result = run(*names, *words)
            assert result.code == 0, result.err
        case ["python", "-m", module, *names]:
            monkeypatch.setattr(sys, "argv", [module, *names, *words])
            monkeypatch.setattr("logging.basicConfig", lambda **settings: None)
            monkeypatch.setattr("logging.Logger.setLevel", lambda self, level: None)
            with pytest.raises(SystemExit, match=r"^0$"):
                runpy.run_module(module, run_name="__main__")
        case _:
            pytest.fail(f"{command} is no command")


def test_an_unknown_option_would_be_noticed():
    assert run("identify", "--help", "--no-such-option", "x").code == 2


def test_recipes_matchers_and_protocols_keep_their_names():
    assert set(recipe_names()) >= {"sface", "arcface", "prfs", "dprfs", "vlad", "components"}
    assert "sface-plain" in recipe_names()
    trees = {
        kind + preset for kind in ("xgboost", "lightgbm") for preset in ("", ":plain", ":paper")
    }
    weighted = {"combined", "patches", "accuracy-weighted", "probe-weighted"}
    assert set(matcher_names()) >= trees | weighted | {"subspace", "peculiarity"}
    protocols = {"lfw", "cfp-fp", "cfp-ff", "mfr2", "pose", "folder", "celeba", "bin", "scores"}
    protocols |= {"ijba", "ijbc", "utkface", "cluster"}
    assert set(re.findall(r"[\w-]+", run("evaluate", "--help").out)) >= protocols

"""What `./run` asks pip for, in a copy of the checkout whose pip only keeps a log."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PYTHON = f"""#!/usr/bin/env bash
[[ $* == *"-m pip"* ]] || exec "{sys.executable}" "$@"
[[ $1 == -P && $* != *" show "* ]] || exit 1
asked=$*
[[ $asked != *--requirement* ]] || asked=$(cat "${{@: -1}}")
[[ -z $ABSENT || ! $asked =~ $ABSENT ]] && echo "$asked" >>pip.log
"""
HEAVY = ("torch", "scipy", "lightgbm", "ray[", "uvicorn")

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="torch is chosen so only on Linux")


@pytest.fixture
def run(tmp_path):
    for name in ("cmake", "cpp", "python", "tools", ".venv/bin", "saved"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("run", "pyproject.toml", "CMakeLists.txt", "tools/requirements.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    programs = {"python": PYTHON, "pip": "", "facesig": 'echo "$@"', "nvidia-smi": "exit 1"}
    for name, text in programs.items():
        (tmp_path / ".venv/bin" / name).write_text(text)
        (tmp_path / ".venv/bin" / name).chmod(0o755)

    def run(words, absent=""):
        (log := tmp_path / "pip.log").write_text("")
        more = {"ABSENT": absent, "PATH": f"{tmp_path}/.venv/bin:{os.environ['PATH']}"}
        options = {"cwd": tmp_path, "env": os.environ | more, "capture_output": True, "text": True}
        return subprocess.run(["./run", *words.split()], **options), log.read_text()

    return run


@pytest.mark.parametrize(
    ("words", "heavy"),
    [
        ("--help", []),
        ("list people", []),
        ("demo", []),
        ("serve people.gallery", ["uvicorn"]),
        ("identify a b --device cuda:1", ["torch"]),
        ("verify a b --recipe components", ["torch"]),
        ("train dprfs people", ["torch", "scipy"]),
        ("identify vlad xgboost --recipe prfs", []),
        ("identify a b --recipe prfs --attributes saved", ["torch"]),
        ("train vlad people --out vlad", ["scipy", "lightgbm"]),
        ("compare a.json", ["scipy"]),
        ("evaluate lfw lfw --matcher=xgboost:paper", ["scipy", "lightgbm"]),
        ("identify a b --recipe saved", ["torch", "lightgbm"]),
        ("reshard people 2 --ray local", ["ray["]),
    ],
)
def test_only_what_a_command_needs_is_installed_and_only_once(run, words, heavy):
    done, installed = run(words)
    assert (done.returncode, done.stdout) == (0, f"{words}\n"), done.stderr
    assert [name for name in HEAVY if name in installed] == heavy
    assert "facesig[" not in installed
    assert run(words)[1] == ""


def test_a_machine_with_a_gpu_gets_torch(run, tmp_path):
    (tmp_path / ".venv/bin/nvidia-smi").write_text("exit 0")
    assert "torch>=" in run("demo")[1]


def test_faces_brings_no_opencv_and_no_gpl_codec(run):
    installed = run("install faces")[1]
    assert "onnxruntime" in installed
    assert not [name for name in ("opencv-", "heif", "av>", "torch") if name in installed]


def test_another_extra_compiles_nothing(run):
    assert "--editable" in run("demo")[1]
    installed = run("install all")[1]
    assert all(name in installed for name in HEAVY) and "--editable" not in installed


@pytest.mark.parametrize(
    ("absent", "first"),
    [("", "torch==2.13.0+cpu"), (r"\+cpu", "torch --index-url"), ("cpu|--index-url", "torch>=")],
)
def test_every_python_gets_a_torch(run, absent, first):
    done, installed = run("install vision", absent)
    assert done.returncode == 0
    assert installed[installed.index("torch") :].startswith(first)


def test_a_missing_wheel_costs_only_its_feature(run):
    done, _ = run("enroll people known --ray local", absent=r"ray\[")
    assert (done.returncode, done.stdout) == (2, "")
    assert "without --ray" in done.stderr
    assert run("enroll people known", absent=r"ray\[")[0].returncode == 0

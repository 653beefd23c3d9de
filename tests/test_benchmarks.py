"""`./run bench`: the list, the choice of a benchmark, and that each one still loads."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"


def python(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def toys(tmp_path):
    """The real entry, beside scripts that only print what they were given."""
    shutil.copy(BENCHMARKS / "__main__.py", tmp_path)
    (tmp_path / "speed").mkdir()
    for name, file in {"speed": "speed/__main__.py", "toy": "toy.py", "aid": "_aid.py"}.items():
        code = f'"""Measure {name}: usage"""\nimport sys\nprint("{name}", *sys.argv[1:])\n'
        (tmp_path / file).write_text(code)
    return tmp_path


def test_a_new_script_is_listed_and_run(toys):
    listed = [line.split() for line in python(toys, "--help").splitlines() if line[:1] == " "]
    assert listed == [["speed", "Measure", "speed"], ["toy", "Measure", "toy"]]
    assert python(toys, "toy", "--help") == "toy --help\n"


@pytest.mark.parametrize("words", [[], ["--avx2"], ["search-8x128", "gram"]])
def test_other_words_go_to_the_speed_rows(toys, words):
    assert python(toys, *words).split() == ["speed", *words]


def test_every_benchmark_loads_and_none_hides_a_speed_row():
    names = [line.split()[0] for line in python(BENCHMARKS, "-h").splitlines() if line[:1] == " "]
    code = f"import sys; sys.path[0] = {str(BENCHMARKS)!r}; import {', '.join(names)}, speed.report"
    groups = python("-c", f"{code}; print(*speed.report.GROUPS)").split()
    assert "vlad" in groups
    assert not [name for name in names for group in groups if name in group]

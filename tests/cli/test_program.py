import json
import os
import signal
import subprocess
import sys

import pytest

import facesig
from cli_runner import run

PROGRAM = [sys.executable, "-m", "facesig"]


def without(*packages):
    """The program, as if these packages were not installed."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({packages!r}))"
    return [sys.executable, "-c", f"{hide}; from facesig.__main__ import main; main()"]


def test_the_help_lists_the_commands_without_torch():
    done = subprocess.run([*without("torch"), "--help"], capture_output=True, text=True, check=True)
    for name in ("identify", "verify", "extract", "demo", "models", "info", "cache"):
        assert name in done.stdout


def test_a_cached_run_loads_no_network(demo):
    (demo.photos / "broken.jpg").write_text("not a photo")
    words = ["identify", demo.known, demo.photos, "--format", "json"]
    done = subprocess.run(
        [*without("torch", "onnxruntime"), *words], capture_output=True, text=True, check=True
    )
    statuses = [json.loads(line)["status"] for line in done.stdout.splitlines()]
    assert statuses == ["unreadable", *(row["status"] for row in demo.result.rows)]


@pytest.mark.parametrize("package", ["typer", "cv2", "flatbuffers"])
@pytest.mark.parametrize(("command", "code"), [("identify", 1), ("verify", 2)])
def test_a_missing_package_gets_the_install_command(demo, package, command, code):
    photo = demo.photos / "person-1.png"
    words = [command, photo, photo, "--no-cache"]
    done = subprocess.run([*without(package), *words], capture_output=True, text=True)
    assert done.returncode == code
    assert 'pip install "facesig[' in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("format", ["table", "json"])
def test_a_closed_pipe_ends_the_run_quietly(demo, format):
    reader, writer = os.pipe()
    os.close(reader)
    words = ["identify", demo.known, demo.photos / "person-1.png", "--format", format]
    done = subprocess.run([*PROGRAM, *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_ends_the_run_quietly(demo, tmp_path):
    os.mkfifo(pipe := tmp_path / "slow.jpg")
    process = subprocess.Popen(
        [*PROGRAM, "identify", demo.known, pipe],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `pytest &` ignores it
    )
    with pipe.open("wb"):  # returns once the program has started to read
        process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"", 130)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--format", "xml"], "xml"),
        (["--recipe", "nonesuch"], "nonesuch"),
        (["--matcher", "nonesuch"], "nonesuch"),
        (["--device", "abacus"], "abacus"),
        (["--threshold", "nan"], "finite"),
        (["--report", "nowhere/out.html"], "nowhere"),
        (["--report", "person-1.png"], "exists"),
    ],
)
def test_wrong_usage_exits_with_2(demo, monkeypatch, words, cause):
    monkeypatch.chdir(demo.photos)
    result = run("identify", demo.known, demo.photos, *words)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_an_unforeseen_failure_is_never_verifys_different(demo, monkeypatch):
    monkeypatch.setattr("facesig.workflows.identify.verify", lambda *a, **k: 1 / 0)
    result = run("verify", demo.photos / "person-1.png", demo.photos / "person-2.png")
    assert result.code == 2
    assert "ZeroDivisionError" in result.err


def test_info():
    (row,) = run("info", "--format", "json").rows
    assert (row["version"], row["simd"]) == (facesig.__version__, facesig.runtime().simd)
    assert run("--version").out == f"facesig {facesig.__version__}\n"


def test_models_tells_missing_from_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("FACESIG_MODELS", str(tmp_path))
    missing = run("models", "--format", "json")
    assert (missing.code, {row["status"] for row in missing.rows}) == (0, {"missing"})
    (tmp_path / missing.rows[0]["file"]).write_text("cut short")
    damaged = run("models", "--format", "json")
    assert (damaged.code, damaged.rows[0]["status"]) == (1, "failed")
    assert "sha256" in damaged.err


def test_the_cache_can_be_cleared_and_turned_off(demo, monkeypatch):
    def entries(*words):
        return run("cache", "--format", "json", *words).rows[0]["entries"]

    photo = demo.photos / "person-1.png"
    assert entries() > 0
    assert entries("--clear") == 0
    assert run("verify", photo, photo, "--no-cache").code == 0
    monkeypatch.setenv("FACESIG_NO_CACHE", "1")
    assert run("verify", photo, photo).code == 0
    assert entries() == 0

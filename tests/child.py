"""Runs Python code in a fresh process, as a user's script."""

import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from contextlib import suppress
from pathlib import Path

TESTS = Path(__file__).parent


def run_script(script, *arguments, cwd=None, env=None, launcher=(), timeout=600):
    """Give the finished process, which must have exited with 0. A hang fails, workers and all."""
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [*launcher, sys.executable, str(script), *map(str, arguments)]
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=inherited | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        process_group=0,
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except BaseException:
            process.kill()
            with suppress(AttributeError, ProcessLookupError):  # Windows has no process groups
                os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 0, f"exit {process.returncode}\n{out}\n{err}"
    return subprocess.CompletedProcess(command, 0, out, err)


def run_code(code, *arguments, env=None, timeout=180, **options):
    """Run code that may import the tests' helper modules."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(textwrap.dedent(code), encoding="utf-8")
        env = {"PYTHONPATH": str(TESTS), **(env or {})}
        return run_script(script, *arguments, cwd=folder, env=env, timeout=timeout, **options)

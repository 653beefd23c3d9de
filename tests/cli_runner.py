"""Runs the command line in this process, which spares each test the import of torch."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from facesig.cli import app


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        """The output of `--format json`, which must be strict JSON."""
        return [json.loads(line, parse_constant=_refuse) for line in self.out.splitlines()]


def run(*words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = app.run([str(word) for word in words])
    return Result(code, out.getvalue(), err.getvalue())


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")

import csv
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest

from facesig.cli import output


def test_json_is_strict_and_keeps_text_as_it_is(capsys):
    name = os.fsdecode(b"=\x1b\n\xff")
    row = {"a": np.float32("-inf"), "b": [np.nan, np.int64(2)], "c": Path(name), "d": np.True_}
    output.write_rows([row], "json", ["a"])
    (line,) = capsys.readouterr().out.splitlines()
    assert json.loads(line) == {"a": None, "b": [None, 2], "c": name, "d": True}


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-x", "'-x"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("  =1", "'  =1"),
        ("\t=1", "\\t=1"),
        ("a;=1", "a;'=1"),
        ('Doe, "Jo" 李', 'Doe, "Jo" 李'),
        (-0.5, "-0.5"),
        (float("nan"), ""),
        (False, "false"),
    ],
)
def test_no_csv_cell_is_a_formula(capsys, value, cell):
    output.write_rows([{"a": value, "b": 1}], "csv", ["a", "b"])
    assert list(csv.reader(io.StringIO(capsys.readouterr().out))) == [["a", "b"], [cell, "1"]]


def test_a_table_aligns_wide_letters_and_obeys_no_markup(capsys):
    rows = [{"name": "李雷", "score": 0.5}, {"name": "[red]\x1b", "score": None}]
    output.write_rows(rows, "table", ["name", "score"])
    assert capsys.readouterr().out.splitlines() == [
        "name       score",
        "李雷       0.500",
        "[red]\\x1b      -",
    ]


def test_a_table_never_cuts_a_path(capsys):
    output.write_rows([{"path": "long/" * 100}], "table", ["path"])
    assert "long/" * 100 in capsys.readouterr().out

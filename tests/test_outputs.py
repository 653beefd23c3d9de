"""No call replaces a file that facesig did not write, and each replaces its own."""

import numpy as np
import pytest

import facesig as fs
from facesig import _outputs
from facesig.recipes.trained import write_calibration
from facesig.training.run import unfinished

SIGNATURES = fs.Signatures([[1, 2]])


def export(folder, **options):
    gallery = fs.Gallery()
    gallery.add(SIGNATURES)
    gallery.export(folder / "a.npz", **options)


def train(folder):
    with pytest.raises(KeyboardInterrupt), unfinished(folder, "recipe.json", "weights.npz"):
        (folder / "weights.npz").write_text("trained")
        raise KeyboardInterrupt


WRITERS = [
    ("a.npz", lambda folder: SIGNATURES.save(folder / "a.npz")),
    ("a.npz", export),
    ("a.csv", export),
    ("calibration.json", lambda folder: write_calibration(folder, fs.Calibration((1,), {}))),
    ("weights.npz", train),
]


@pytest.mark.parametrize(("name", "write"), WRITERS)
def test_a_users_file_stays_and_nothing_is_left_beside_it(tmp_path, name, write):
    with (tmp_path / name).open("wb") as file:
        np.savez(file, features=[1]) if name.endswith(".npz") else file.write(b'{"format": 1}')
    before = (tmp_path / name).read_bytes()
    with pytest.raises(FileExistsError, match=name):
        write(tmp_path)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {name: before}


@pytest.mark.parametrize(("name", "write"), WRITERS)
def test_our_own_file_is_replaced(tmp_path, name, write):
    write(tmp_path)
    write(tmp_path)
    assert (tmp_path / name).stat().st_size


def test_an_empty_file_is_replaced_and_with_force_any(tmp_path):
    (tmp_path / "a.npz").touch()
    (tmp_path / "a.csv").write_text("mine")
    SIGNATURES.save(tmp_path / "a.npz")
    export(tmp_path, force=True)
    assert _outputs.EXPORT_LIST.recognises(tmp_path / "a.csv")


def test_a_plot_is_told_from_the_users_own(tmp_path):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from facesig.reports.paper import _write

    for _ in range(2):
        _write(tmp_path / "ours.pdf", [figure])
    figure.savefig(tmp_path / "roc.pdf")
    with pytest.raises(FileExistsError, match="a plot"):
        _write(tmp_path / "roc.pdf", [figure])

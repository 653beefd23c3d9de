"""The tables and the plots that go into a paper."""

import re

import numpy as np
import pytest
from markdown_it import MarkdownIt

from cli_runner import run
from facesig import datasets
from facesig.evaluation import compare, evaluate
from facesig.reports import plots, tables
from made_up_sets import crowd, embedded

AWKWARD = r"_a & 5% #1 $x^2$ {b} \input ~|<i> *c* [d](e) `f` &amp;"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, saved = tmp_path_factory.mktemp("results"), []
    for seed in (0, 1):
        search = datasets.split_people(crowd()[0], name=f"set_{seed}", seed=seed)
        for name, noise in ((AWKWARD, 1.8), ("good", 0.7)):
            saved.append(folder / f"{len(saved)}.json")
            evaluate(search, embeddings=embedded(*crowd(noise=noise)), name=name).save(saved[-1])
    return saved


def test_latex_marks_the_best_and_gives_the_test(files):
    text = run("compare", *files[:2], "--metric", "eer", "--format", "latex").out
    found = compare(files[:2], metric="eer")
    value, (low, high) = found.table["set_0"]["good"]
    gain = f"{-100 * found.paired[0].difference:.2f}"
    ends = rf"{{\scriptsize ({100 * low:.2f}, {100 * high:.2f})}}"
    assert rf"good & \textbf{{{100 * value:.2f}}}$^\dagger$ {ends} & $-${gain} " in text
    assert text.count(r"\textbf") == 1
    rows = text.partition(r"\toprule")[2].partition(r"\bottomrule")[0].split("\\\\\n")[:-1]
    assert [len(re.findall(r"(?<!\\)&", row)) for row in rows] == [3, 3, 3]


@pytest.mark.parametrize(
    ("name", "spelt"),
    [
        ("a_b & 5% #{$}", r"a\_b \& 5\% \#\{\$\}"),
        (r"\input^^5c", r"\textbackslash{}input\textasciicircum{}\textasciicircum{}5c"),
        ("[1]*", "{[}1{]}{*}"),
        ("Zoe\u0308 λΩ\n", r"Zoë $\lambda$$\Omega$\textbackslash{}n"),
        ("顔", r"\ifdefined\Umathchar{顔}\else{[U+9854]}\fi{}"),
    ],
)
def test_names_stay_text_in_latex(name, spelt):
    assert tables.tex_text(name) == spelt


def test_names_stay_text_in_markdown(files):
    text = run("compare", *files, "--format", "markdown").out
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    *cells, caption = (token.children for token in tokens if token.type == "inline")
    assert len(cells) == 3 * 4
    assert [(part.type, part.content) for part in cells[4]] == [("text", AWKWARD)]
    assert AWKWARD in "".join(part.content for part in caption)
    bold = [any(part.type == "strong_open" for part in cell) for cell in cells[4:]]
    assert bold == [False] * 5 + [True] * 3


def test_short_names_fit_one_column_with_the_intervals_below():
    results = [
        {"method": m, "rank1": 0.5, "eer": 0.2, "intervals": {"eer": [0.1, 0.3]}} for m in "ab"
    ]
    text = tables.latex(compare(results, metric=["rank1", "eer"]))
    assert "\\begin{table}" in text
    assert "\\textbf{20.00} \\\\\n   &  & {\\scriptsize (10.00, 30.00)}" in text


def test_many_sets_get_a_row_each():
    results = [{"method": m, "dataset": f"s{n}", "eer": n / 10} for n in range(6) for m in "ab"]
    lines = tables.markdown(compare(results)).splitlines()
    assert (lines[0], lines[3]) == ("|  | a | b |", "| s1 ↓ | **10.00** | **10.00** |")


def test_plots_are_one_column_wide_with_embedded_fonts(files, tmp_path):
    assert run("compare", *files, "--plots", tmp_path / "new/plots").code == 0
    written = {path.name: path.read_bytes() for path in (tmp_path / "new/plots").iterdir()}
    pages = {name: pdf.count(b"/MediaBox [ 0 0 234 ") for name, pdf in written.items()}
    assert pages == {"roc.pdf": 2, "det.pdf": 2, "cmc.pdf": 2, "critical-difference.pdf": 1}
    assert all(b"/FontFile2" in pdf and b"/Type3" not in pdf for pdf in written.values())
    assert run("compare", *files, "--plots", files[0]).code == 2


@pytest.mark.parametrize("plot", plots.PLOTS, ids=lambda plot: plot.title)
def test_every_method_is_told_apart_without_colour(plot):
    x = np.arange(1.0, 21) if plot.curve == "cmc" else np.geomspace(1e-3, 0.999, 20)
    names = [f"_$method {number}" for number in range(8)]
    curves = {name: (x, np.linspace(0.6 + at / 50, 0.99, 20)) for at, name in enumerate(names)}
    with plots.styled():
        figure = plot.draw(curves, names)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == names
    lines = figure.axes[0].lines[:8]
    assert len({line.get_marker() for line in lines}) == 8
    assert all(len(line.get_markevery()) > 2 for line in lines)


def test_a_flawless_method_has_a_note_for_a_det_curve_and_no_diagonal():
    axes = plots.det({"ours": (np.geomspace(1e-2, 1, 9), np.ones(9))}).axes[0]
    assert not any(len(line.get_xdata()) for line in axes.lines)
    assert "Off the scale" in axes.texts[0].get_text()


def test_a_plot_that_is_missing_or_stale_is_named(tmp_path):
    (tmp_path / "typed.json").write_text('{"rank1": 0.5}')
    (tmp_path / "cmc.pdf").write_text("old")
    said = run("compare", tmp_path / "typed.json", "--plots", tmp_path).err
    assert "there is no roc.pdf" in said
    assert "cmc.pdf is left from another run" in said

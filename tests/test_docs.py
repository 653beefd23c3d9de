"""Runs every Python example and the Python blocks of the README and the docs, and checks links.

A page's blocks run in order, in one fresh process, but share no names: a reader may copy any one
alone. `<!-- not run -->` on the line before a block leaves it out, though it must still parse. Code
that names one of PHOTOS finds it in its folder.
"""

import ast
import re
import shutil
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from child import run_script

ROOT = Path(__file__).resolve().parents[1]
PEOPLE = "known"  # known/Name/*.jpg
PHOTOS = re.compile(r"""["'](known|photos|(photo|a|b|group)\.jpg)["'/]""")
# Stands in for a camera, which shows one photo for a few frames.
CAMERA = """
import cv2
from unittest.mock import Mock
shown = [(True, cv2.imread("photo.jpg"))] * 5 + [(False, None)]
cv2.VideoCapture = lambda number: Mock(read=Mock(side_effect=shown))
"""


def blocks(page):
    """Give the source of each Python block, padded so that tracebacks have the page's lines."""
    text = page.read_text(encoding="utf-8")
    lines = text.splitlines()
    for token in MarkdownIt().parse(text):
        if token.type == "fence" and token.info.strip() in ("python", "py"):
            start = token.map[0]
            before = next((line for line in reversed(lines[:start]) if line.strip()), "")
            yield "\n" * (start + 1) + token.content, before.strip() != "<!-- not run -->"


def lay_out_photos(data, folder):
    (folder / "photos").mkdir()
    for number, person in enumerate(sorted((data / "cfp/Data/Images").iterdir())[:4], 1):
        first, *others = sorted(person.glob("frontal/*.jpg"))[:4]
        shutil.copy(first, folder / "photos" / f"{number}.jpg")
        (home := folder / PEOPLE / f"Person {number}").mkdir(parents=True)
        for other in others:
            shutil.copy(other, home)
    for name, source in {"photo": "photos/1.jpg", "a": "photos/1.jpg", "b": "photos/2.jpg"}.items():
        shutil.copy(folder / source, folder / f"{name}.jpg")
    shutil.copy(data / "group_photos/2008_001009.jpg", folder / "group.jpg")


def named(paths):
    return [pytest.param(path, id=path.relative_to(ROOT).as_posix()) for path in sorted(paths)]


def anchors(page):
    """Give each heading's anchor, as GitHub makes it."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    titles = (title.content for start, title in pairwise(tokens) if start.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for token in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        for child in token.children or ():
            link = child.attrGet("href") or child.attrGet("src")
            if not link or (parts := urlsplit(link)).scheme:
                continue
            target = page.parent / unquote(parts.path) if parts.path else page
            if not target.exists() or (parts.fragment and parts.fragment not in anchors(target)):
                yield link


PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


@pytest.mark.parametrize("page", named(PAGES))
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_would_be_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# An `a`, b\n[1](#an-a-b) [2](page.md#c) ![3](no.svg) [4](https://x.test/#c)")
    assert list(broken_links(page)) == ["page.md#c", "no.svg"]


@pytest.mark.parametrize("page", named(page for page in PAGES if any(blocks(page))))
def test_page(page, tmp_path, request):
    sources = []
    for source, runs in blocks(page):
        ast.parse(source, page)
        sources += [source] * runs
    if PHOTOS.search("".join(sources)):
        lay_out_photos(request.getfixturevalue("data"), tmp_path)
    run_blocks(sources, page, tmp_path)


def run_blocks(sources, page, folder):
    names = {"__name__": "__main__"}
    calls = (f"exec(compile({source!r}, {str(page)!r}, 'exec'), {names})\n" for source in sources)
    (script := folder / "page.py").write_text("".join(calls), encoding="utf-8")
    run_script(script, cwd=folder)


def test_a_name_from_another_block_would_be_noticed(tmp_path):
    with pytest.raises(AssertionError, match="name 'os' is not defined"):
        run_blocks(["import os", "os.getcwd()"], "page.md", tmp_path)


@pytest.mark.parametrize("example", named(ROOT.glob("examples/**/*.py")))
def test_example(example, tmp_path, request):
    source = example.read_text(encoding="utf-8")
    arguments = [PEOPLE] if "FOLDER_OF_PEOPLE" in source else []
    if arguments or PHOTOS.search(source):
        lay_out_photos(request.getfixturevalue("data"), tmp_path)
    if "cv2.VideoCapture" in source:
        (example := tmp_path / example.name).write_text(CAMERA + source, encoding="utf-8")
    assert run_script(example, *arguments, cwd=tmp_path).stdout.strip()


def test_blocks_are_found_and_marked(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\na\n```\n<!-- not run -->\n```python\nb\n```\n```sh\nc\n```\n")
    assert [(source.strip(), runs) for source, runs in blocks(page)] == [("a", True), ("b", False)]

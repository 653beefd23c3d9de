"""Sweep each adapter against its original: ./run bench migrating [GROUP...]

Name groups (faiss, selectors, faiss-rest, face_recognition, sklearn, import) to run only those.
A cell gives the original's time over ours, and then our time. A column is a number of entries.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from statistics import median

from _tables import print_table
from migrating import faiss_cells, other_cells
from migrating.cells import Cell
from speed.race import Races

import facesig

GROUPS = {
    "faiss": faiss_cells.search,
    "selectors": faiss_cells.selectors,
    "faiss-rest": faiss_cells.others,
    "face_recognition": other_cells.face_recognition,
    "sklearn": other_cells.sklearn,
}


def import_time() -> float:
    """Time it with bytecode at hand, as after `pip install`. The first run writes the bytecode."""
    code = "import numpy, time; t = time.time(); import facesig; print(time.time() - t)"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        runs = [subprocess.check_output([sys.executable, "-c", code], env=env) for _ in range(10)]
    return median(map(float, runs[1:]))


def shown(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


def sweep(title: str, cells: list[Cell]) -> None:
    results = Races(rounds=2, turn=0.008).run([cell.row for cell in cells])
    sizes = sorted({cell.size for cell in cells})
    rows = {result.name: dict.fromkeys(sizes, "") for result in results}
    for cell, result in zip(cells, results, strict=True):
        rows[result.name][cell.size] = f"{result.ratio:.2f}x, {shown(result.ours)}"
    head = ["call", *(f"{size:,}" for size in sizes)]
    print_table(title, head, ([row, *texts.values()] for row, texts in rows.items()))
    gains = [result.ratio for result in results]
    print(
        f"\n{sum(gain < 1 for gain in gains)} of {len(gains)} cells are slower than the original; "
        f"least {min(gains):.2f}x, median {median(gains):.2f}x, most {max(gains):.2f}x"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP")
    parser.add_argument("--up-to", type=int, default=10**9, metavar="ENTRIES")
    given = parser.parse_args()
    wanted, most = given.groups or [*GROUPS, "import"], given.up_to
    if unknown := set(wanted) - {*GROUPS, "import"}:
        parser.error(f"there is no group {unknown.pop()!r}")
    print(facesig.runtime())
    for group in wanted:
        if group == "import":
            print(f"\nimport facesig adds {shown(import_time())} to import numpy")
        else:
            sweep(group, [cell for cell in GROUPS[group]() if cell.size <= most])

"""Sweep each adapter against its original: ./run bench migrating [GROUP...]

Name groups (faiss, selectors, faiss-rest, face_recognition, sklearn, import) to run only those.
A cell gives the original's time over ours, and then our time. A column is a number of entries.
"""

import os
import subprocess
import sys
import tempfile
from statistics import median

from _tables import print_table
from migrating import faiss_cells, other_cells
from migrating.sweep import Cell, sweep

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


def print_cells(title: str, cells: list[Cell]) -> None:
    sizes = sorted({cell.size for cell in cells})
    rows = {cell.row: dict.fromkeys(sizes, "") for cell in cells}
    for cell in cells:
        rows[cell.row][cell.size] = f"{cell.gain:.2f}x, {shown(cell.our_time)}"
    head = ["call", *(f"{size:,}" for size in sizes)]
    print_table(title, head, ([row, *texts.values()] for row, texts in rows.items()))
    gains = [cell.gain for cell in cells]
    print(
        f"\n{sum(gain < 1 for gain in gains)} of {len(gains)} cells are slower than the original; "
        f"least {min(gains):.2f}x, median {median(gains):.2f}x, most {max(gains):.2f}x"
    )


if __name__ == "__main__":
    wanted = sys.argv[1:] or [*GROUPS, "import"]
    if set(wanted) - {*GROUPS, "import"}:
        sys.exit(__doc__)
    print(facesig.runtime())
    for group in wanted:
        if group == "import":
            print(f"\nimport facesig adds {shown(import_time())} to import numpy")
        else:
            print_cells(group, sweep(GROUPS[group](), rounds=2))

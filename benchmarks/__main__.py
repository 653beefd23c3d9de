"""Run a benchmark: ./run bench NAME [ARGUMENTS]. NAME --help says what one takes.

Words that name no benchmark go to `speed`, so `./run bench` alone runs all of its rows.
"""

import ast
import os
import runpy
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def scripts() -> dict[str, Path]:
    """A benchmark is a script here, or a folder with a `__main__.py`. Helpers start with `_`."""
    found = {path.stem: path for path in HERE.glob("[!_]*.py")}
    return found | {path.parent.name: path for path in HERE.glob("[!_]*/__main__.py")}


def summary(script: Path) -> str:
    """Give the docstring's first line up to any colon, without importing the script."""
    docstring = ast.get_docstring(ast.parse(script.read_bytes())) or ""
    return docstring.partition("\n")[0].partition(":")[0].rstrip(".")


def main() -> None:
    words, found = sys.argv[1:], scripts()
    if words[:1] in (["-h"], ["--help"]):
        print(__doc__)
        for name, script in sorted(found.items()):
            print(f"  {name:19}{summary(script)}")
        return
    name = words.pop(0) if words and words[0] in found else "speed"
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they hold NumPy to older kernels
        os.environ.pop(variable, None)
    sys.argv = [f"run bench {name}", *words]
    runpy.run_module(name, run_name="__main__")


if __name__ == "__main__":
    main()

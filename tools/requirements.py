"""Print what an extra needs, but for facesig itself: python tools/requirements.py EXTRA"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
EXTRAS = PROJECT["optional-dependencies"]


def requirements(extra: str) -> Iterator[str]:
    for line in EXTRAS[extra]:
        if ours := re.fullmatch(r"facesig\[(.+)\](;.+)?", line):
            for name in ours[1].split(","):
                yield from (inner + (ours[2] or "") for inner in requirements(name))
        else:
            yield line


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in EXTRAS:
        sys.exit(f"name one of the extras {', '.join(EXTRAS)}")
    print(*dict.fromkeys([*PROJECT["dependencies"], *requirements(sys.argv[1])]), sep="\n")

"""Time each adapter against its original: ./run bench migrating [GROUP...]

Name groups (faiss, faiss-rest, face_recognition, sklearn, import) to run only those.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from _tables import print_table
from speed.race import Row, close, race

import facesig
from facesig.compat import face_recognition as our_faces
from facesig.compat import faiss as our_faiss
from facesig.compat import sklearn as our_kernels

rng = np.random.default_rng(0)


def row(name: str, call: Callable[[Any], Any], ours: Any, theirs: Any, agree: Any = close) -> Row:
    return Row(name, lambda _: call(ours), {"original": lambda _: call(theirs)}, agree=agree)


def same_neighbours(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-4)
    assert (ours[1] == theirs[1]).mean() > 0.99  # rounding may swap near-ties


def filled(library: Any, kind: str, x: Any) -> Any:
    index = getattr(library, kind)(x.shape[1])
    index.add(x)
    return index


def faiss_search() -> Iterator[Row]:
    import faiss

    x, queries = (rng.standard_normal((n, 512), np.float32) for n in (500_000, 256))
    for kind in ("IndexFlatIP", "IndexFlatL2"):
        indexes = filled(our_faiss, kind, x), filled(faiss, kind, x)
        for q in (queries[:1], queries):
            name = f"{kind}, top 10 of 500,000 x 512, {len(q)} at once"
            yield row(name, lambda index, q=q: index.search(q, 10), *indexes, same_neighbours)


def faiss_rest() -> Iterator[Row]:
    import faiss

    x, queries = (rng.standard_normal((n, 512), np.float32) for n in (100_000, 1000))
    both = our_faiss, faiss
    small = [filled(library, "IndexFlatIP", x[:100]) for library in both]
    yield row("search of 100 x 512", lambda i: i.search(queries[:1], 10), *small, same_neighbours)
    yield row("add of 100,000 x 512", lambda f: filled(f, "IndexFlatIP", x).ntotal, *both)
    for q in (queries[:1], queries[:64], queries):
        name = f"knn in 100,000 x 512, {len(q)} at once"
        yield row(name, lambda f, q=q: f.knn(q, x, 10), *both, same_neighbours)
    yield row("normalize_L2 of 100,000 x 512", lambda f: f.normalize_L2(x) or x[0].copy(), *both)


def face_recognition() -> Iterator[Row]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from originals import load_face_recognition

    both = our_faces, load_face_recognition()
    x, one = rng.normal(0, 0.04, (100_000, 128)), rng.normal(0, 0.04, 128)
    yield row("compare_faces, an array of 100,000", lambda f: f.compare_faces(x, one), *both)
    for name, known in {
        "an array of 100,000": x,
        "a list of 1,000": list(x[:1000]),
        "a list of 1": [x[0]],
        "an empty list": [],
        "a strided array of 5": x[:10:2],  # the slowest case: every check, then NumPy
    }.items():
        yield row(f"face_distance, {name}", lambda f, x=known: f.face_distance(x, one), *both)


def sklearn() -> Iterator[Row]:
    from sklearn.metrics import pairwise

    x, y = rng.random((2, 2000, 128))
    for metric in ("rbf", "laplacian", "chi2", "poly", "sigmoid", "cosine", "linear"):
        yield row(
            f"{metric}, 2,000 x 2,000 x 128, float64",
            lambda f, metric=metric: f.pairwise_kernels(x, y, metric),
            our_kernels,
            pairwise,
        )


def import_time() -> float:
    """Time it with bytecode at hand, as after `pip install`. The first run writes the bytecode."""
    code = "import numpy, time; t = time.time(); import facesig; print(time.time() - t)"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        runs = [subprocess.check_output([sys.executable, "-c", code], env=env) for _ in range(10)]
    return median(map(float, runs[1:]))


def shown(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


GROUPS = {
    "faiss": faiss_search,
    "faiss-rest": faiss_rest,
    "face_recognition": face_recognition,
    "sklearn": sklearn,
}

if __name__ == "__main__":
    wanted = sys.argv[1:] or [*GROUPS, "import"]
    if set(wanted) - {*GROUPS, "import"}:
        sys.exit(__doc__)
    print(facesig.runtime())
    for group in wanted:
        if group == "import":
            print(f"\nimport facesig adds {shown(import_time())} to import numpy")
            continue
        results = (race(each, rounds=3) for each in GROUPS[group]())
        rows = (
            [r.name, shown(r.peers["original"]), shown(r.ours), f"{r.ratio:.2f}x"] for r in results
        )
        print_table(group, ["call", "original", "facesig", "gain"], rows)

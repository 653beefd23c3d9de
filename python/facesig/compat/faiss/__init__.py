"""FAISS's flat indexes, on facesig's screened exact search.

>>> import numpy as np
>>> import facesig.compat.faiss as faiss
>>> index = faiss.IndexFlatL2(2)
>>> index.add(np.array([[0, 0], [3, 4]]))
>>> index.search(np.array([[3, 3]]), 2)
(array([[ 1., 18.]], dtype=float32), array([[1, 0]]))
"""

from typing import NoReturn

from facesig.compat.faiss._files import (
    IO_FLAG_MMAP,
    IO_FLAG_READ_ONLY,
    deserialize_index,
    read_index,
    serialize_index,
    write_index,
)
from facesig.compat.faiss._functions import (
    get_num_gpus,
    knn,
    normalize_L2,
    omp_get_max_threads,
    omp_set_num_threads,
    vector_to_array,
)
from facesig.compat.faiss._indexes import (
    Index,
    IndexFlat,
    IndexFlatIP,
    IndexFlatL2,
    IndexIDMap,
    IndexIDMap2,
)
from facesig.compat.faiss._rules import METRIC_INNER_PRODUCT, METRIC_L2, not_covered

# Named so that asking an index for one says that it is not covered.
METRIC_L1, METRIC_Linf, METRIC_Lp = 2, 3, 4
METRIC_Canberra, METRIC_BrayCurtis, METRIC_JensenShannon, METRIC_Jaccard = 20, 21, 22, 23
METRIC_NaNEuclidean, METRIC_GOWER = 24, 25

__all__ = [
    "IO_FLAG_MMAP",
    "IO_FLAG_READ_ONLY",
    "METRIC_INNER_PRODUCT",
    "METRIC_L2",
    "Index",
    "IndexFlat",
    "IndexFlatIP",
    "IndexFlatL2",
    "IndexIDMap",
    "IndexIDMap2",
    "deserialize_index",
    "get_num_gpus",
    "knn",
    "normalize_L2",
    "omp_get_max_threads",
    "omp_set_num_threads",
    "read_index",
    "serialize_index",
    "vector_to_array",
    "write_index",
]


def __getattr__(name: str) -> NoReturn:
    raise not_covered(f"faiss.{name}")

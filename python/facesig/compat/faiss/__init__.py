"""FAISS's flat indexes, on facesig's exact search.

>>> import numpy as np
>>> import facesig.compat.faiss as faiss
>>> index = faiss.IndexFlatL2(2)
>>> index.add(np.array([[0, 0], [3, 4]]))
>>> index.search(np.array([[3, 3]]), 2)
(array([[ 1., 18.]], dtype=float32), array([[1, 0]]))
"""

from typing import NoReturn

from facesig.compat.faiss._base import Float16, Float32, Index, Int8, UInt8
from facesig.compat.faiss._factory import (
    clone_index,
    downcast_index,
    index_factory,
    try_extract_index_ivf,
)
from facesig.compat.faiss._files import (
    IO_FLAG_MMAP,
    IO_FLAG_MMAP_IFC,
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
    pairwise_distances,
)
from facesig.compat.faiss._indexes import (
    IndexFlat,
    IndexFlatIP,
    IndexFlatL2,
    IndexIDMap,
    IndexIDMap2,
)
from facesig.compat.faiss._rules import METRIC_INNER_PRODUCT, METRIC_L2, not_covered
from facesig.compat.faiss._selectors import (
    IDSelector,
    IDSelectorAll,
    IDSelectorAnd,
    IDSelectorArray,
    IDSelectorBatch,
    IDSelectorBitmap,
    IDSelectorNot,
    IDSelectorOr,
    IDSelectorRange,
    IDSelectorXOr,
    PyCallbackIDSelector,
    SearchParameters,
)
from facesig.compat.faiss._streams import (
    BufferedIOReader,
    BufferedIOWriter,
    PyCallbackIOReader,
    PyCallbackIOWriter,
)
from facesig.compat.faiss._swig import swig_ptr, vector_to_array

# The release of FAISS that this follows, since clients choose their calls by it.
FAISS_VERSION_MAJOR, FAISS_VERSION_MINOR, FAISS_VERSION_PATCH = 1, 16, 1
__version__ = f"{FAISS_VERSION_MAJOR}.{FAISS_VERSION_MINOR}.{FAISS_VERSION_PATCH}"

# These exist only so that an index which is given one can say that it is not covered.
METRIC_L1, METRIC_Linf, METRIC_Lp = 2, 3, 4
METRIC_Canberra, METRIC_BrayCurtis, METRIC_JensenShannon, METRIC_Jaccard = 20, 21, 22, 23
METRIC_NaNEuclidean, METRIC_GOWER = 24, 25

__all__ = [
    "IO_FLAG_MMAP",
    "IO_FLAG_MMAP_IFC",
    "IO_FLAG_READ_ONLY",
    "METRIC_INNER_PRODUCT",
    "METRIC_L2",
    "BufferedIOReader",
    "BufferedIOWriter",
    "Float16",
    "Float32",
    "IDSelector",
    "IDSelectorAll",
    "IDSelectorAnd",
    "IDSelectorArray",
    "IDSelectorBatch",
    "IDSelectorBitmap",
    "IDSelectorNot",
    "IDSelectorOr",
    "IDSelectorRange",
    "IDSelectorXOr",
    "Index",
    "IndexFlat",
    "IndexFlatIP",
    "IndexFlatL2",
    "IndexIDMap",
    "IndexIDMap2",
    "Int8",
    "PyCallbackIDSelector",
    "PyCallbackIOReader",
    "PyCallbackIOWriter",
    "SearchParameters",
    "UInt8",
    "clone_index",
    "deserialize_index",
    "downcast_index",
    "get_num_gpus",
    "index_factory",
    "knn",
    "normalize_L2",
    "omp_get_max_threads",
    "omp_set_num_threads",
    "pairwise_distances",
    "read_index",
    "serialize_index",
    "swig_ptr",
    "try_extract_index_ivf",
    "vector_to_array",
    "write_index",
]


def __getattr__(name: str) -> NoReturn:
    raise not_covered(f"faiss.{name}")

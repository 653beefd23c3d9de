"""Makes an index from a description, or from another."""

import re
from typing import TypeVar

from facesig.compat.faiss._base import Index, require_index
from facesig.compat.faiss._indexes import IndexFlat, IndexIDMap, IndexIDMap2
from facesig.compat.faiss._rules import METRIC_L2, not_covered

_MAPS = {"IDMap": IndexIDMap, "IDMap2": IndexIDMap2}

_Index = TypeVar("_Index", bound=Index | None)


def index_factory(d: int, description: str, metric: int = METRIC_L2) -> Index:
    """Make an index of "Flat", with "IDMap" or "IDMap2" before or after it: "IDMap,Flat"."""
    if description == "Flat":
        return IndexFlat(d, metric)
    if not (found := re.fullmatch("(IDMap2?),Flat|Flat,(IDMap2?)", description)):
        raise not_covered(f"the index {description!r}, unlike 'Flat' and 'IDMap,Flat',")
    index = _MAPS[found[1] or found[2]](IndexFlat(d, metric))
    index.own_fields = True
    return index


def clone_index(index: Index) -> Index:
    """Give an independent copy, of the same class."""
    return require_index(index)._clone()


def downcast_index(index: _Index) -> _Index:
    """Give the index itself: unlike FAISS's, it always has its own class."""
    if index is not None:
        require_index(index)
    return index


def try_extract_index_ivf(index: Index) -> None:
    """Give None, for "not an IVF index". Programs ask this before they set `nprobe`."""
    require_index(index)

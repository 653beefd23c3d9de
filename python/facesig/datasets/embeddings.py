"""Another system's vectors, by image path, from a `.npz` file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facesig._files import StrPath
from facesig._npz import UNREADABLE, open_npz
from facesig.datasets._paths import PathIndex, existing
from facesig.datasets.records import Sample
from facesig.errors import FormatError
from facesig.signatures import Signatures

_VECTORS = ("embeddings", "features", "vectors")


class Embeddings(NamedTuple):
    """Signatures, and the path of each one's image."""

    name: str
    paths: Sequence[str]
    signatures: Signatures

    def rows_of(self, samples: Sequence[Sample]) -> list[int | None]:
        """Give each sample's row, or None. Of a path's several rows, the first is its main face."""
        first = {path: row for row, path in reversed(list(enumerate(self.paths)))}
        paths, index = list(first), PathIndex(first)
        owners: dict[str, Sample] = {}
        rows: list[int | None] = []
        for sample in samples:
            # One photo with a box round each of two people needs a vector for each.
            found = index.find(f"{sample.person}/{sample.name}") if sample.box else []
            found = found or index.find(sample.name)
            if len(found) > 1:
                one, other = sorted(paths[at] for at in found)[:2]
                raise FormatError(f"in {self.name}, both {one} and {other} could be {sample}")
            owner = owners.setdefault(paths[found[0]], sample) if found else sample
            if (owner.name, owner.person) != (sample.name, sample.person):
                raise FormatError(
                    f"in {self.name}, {paths[found[0]]} could be {owner} or {sample}: "
                    "put the person's folder in each path"
                )
            rows.append(first[paths[found[0]]] if found else None)
        if not owners:
            raise FormatError(f"{self.name} has none of the images, such as {samples[0]}")
        return rows


def read_embeddings(path: StrPath, *, numbered: bool = False) -> Embeddings:
    """Read arrays `paths` and `embeddings`, or one array for each path, or `extract`'s output.

    A vector is `(d,)`, or `(m, d)` for patches. One of NaN or of zeros stands for no face.
    With `numbered`, a file without `paths` is read too, and each row's number is its path.
    """
    path = existing(path)
    try:
        with open_npz(path) as (arrays, _):
            return _read(path, arrays, numbered)
    except UNREADABLE as error:
        hint = ". Save the paths as strings, not objects" if "allow_pickle" in str(error) else ""
        raise FormatError(f"{path} is not a usable .npz of vectors: {error}{hint}") from error


def _read(path: Path, arrays: Any, numbered: bool) -> Embeddings:
    key = next((name for name in _VECTORS if name in arrays), None)
    if (key is None) != ("paths" not in arrays) and not (key and numbered):
        raise ValueError("it needs both of the arrays 'paths' and 'embeddings'")
    if key is None:
        paths = list(arrays)
        signatures = _wrap(np.stack([arrays[name] for name in paths]), None, None)
    else:
        signatures = (
            Signatures.load(path)
            if "format" in arrays
            else _wrap(arrays[key], arrays.get("visible"), arrays.get("attributes"))
        )
        listed = arrays["paths"].tolist() if "paths" in arrays else range(len(signatures))
        paths = [name.decode() if isinstance(name, bytes) else str(name) for name in listed]
    if len(paths) != len(signatures):
        raise ValueError(f"it has {len(paths)} paths, but {len(signatures)} vectors")
    return Embeddings(path.name, paths, signatures)


def _wrap(vectors: Any, visible: Any, attributes: Any) -> Signatures:
    if vectors.ndim not in (2, 3):
        raise ValueError(f"each vector must be (d,) or (m, d), not {vectors.shape[1:]}")
    patches = vectors[:, None] if vectors.ndim == 2 else vectors
    usable = np.isfinite(patches).all(axis=2) & patches.any(axis=2)
    if visible is not None:
        usable &= np.asarray(visible, np.bool_).reshape(usable.shape)
    return Signatures(patches, visible=usable, attributes=attributes)

"""A batch of face signatures: patch vectors, which of them are visible, and attributes."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facesig import _core, _formats, _outputs
from facesig._arrays import (
    MAX_NUMBERS,
    MAX_PATCHES,
    Flags,
    Floats,
    as_attributes,
    as_patches,
    as_visible,
)
from facesig._blocks import slices
from facesig._files import StrPath
from facesig.calibration import Calibration
from facesig.errors import FormatError

_NUMBERS_AT_ONCE = 1 << 22  # bounds the memory of temporary arrays


class Space(NamedTuple):
    """What signatures must have in common to be compared."""

    recipe: str | None
    patches: int
    numbers: int
    attributes: int

    def check(self, other: "Space", theirs: str, ours: str, *, attributes: bool = True) -> None:
        """Raise ValueError unless `other`, called `theirs`, is this space, called `ours`."""
        if other == self:
            return
        origin = f": made by recipe {self.recipe!r}" if self.recipe else ""
        for unit, got, wanted in (
            ("patches", other.patches, self.patches),
            ("numbers a patch", other.numbers, self.numbers),
        ):
            if got != wanted:
                raise ValueError(f"{theirs} have {got} {unit}, but {ours} have {wanted}{origin}")
        if other.recipe != self.recipe:
            raise ValueError(
                f"{theirs} are of recipe {other.recipe!r}, but {ours} are of recipe "
                f"{self.recipe!r}: extract both with one recipe"
            )
        if attributes:
            raise ValueError(
                f"{theirs} have {other.attributes} attributes, but {ours} have {self.attributes}: "
                "extract both alike, or match with attribute_weight=0"
            )


class Signatures:
    """`n` signatures, read-only.

    Args:
        features: `(n, m, d)` patch vectors, or `(n, d)` embeddings from another system.
        visible: `(n, m)` flags; by default all True. The values of a hidden patch are ignored.
        attributes: `(n, a)` logits.
        recipe: the name of the feature space. Different spaces are never compared.
        calibration: the thresholds that `Gallery.identify` decides with.

    >>> len(Signatures([[1, 0], [0, 1], [1, 1]])[1:])
    2
    """

    __slots__ = ("_attributes", "_calibration", "_features", "_space", "_visible")

    def __init__(
        self,
        features: Any,
        *,
        visible: Any = None,
        attributes: Any = None,
        recipe: str | None = None,
        calibration: Calibration | None = None,
    ) -> None:
        if recipe is not None and not isinstance(recipe, str):
            raise TypeError(f"recipe must be a string or None, not {type(recipe).__name__}")
        if calibration is not None and not isinstance(calibration, Calibration):
            raise TypeError(f"calibration must be a Calibration, not {type(calibration).__name__}")
        copy = _core.finite_copy(features, 3) if type(features) is np.ndarray else None
        if copy is None or (small := _small_batch(recipe, copy.shape)) is None:
            patches, flags = _read_patches(features, copy, visible)
            logits = None if attributes is None else _read_attributes(attributes, len(patches))
            self._fill(patches, flags, logits, recipe, calibration)
            return
        # Those general steps would take longer than the search of a small gallery.
        self._features, self._attributes, self._calibration = copy, None, calibration
        self._space, self._visible = small
        if visible is not None:
            self._visible = _frozen(as_visible(visible, copy.shape[:2], "visible").copy())
        if attributes is not None:
            self._attributes = _frozen(_read_attributes(attributes, len(copy)))
            self._space = Space(recipe, copy.shape[1], copy.shape[2], self._attributes.shape[1])

    def _fill(
        self,
        features: Floats,
        visible: Flags,
        attributes: Floats | None,
        recipe: str | None,
        calibration: Calibration | None,
    ) -> None:
        self._features = _frozen(features)
        self._visible = _frozen(visible)
        self._attributes = None if attributes is None else _frozen(attributes)
        self._calibration = calibration
        count = 0 if attributes is None else attributes.shape[1]
        self._space = Space(recipe, features.shape[1], features.shape[2], count)

    @property
    def features(self) -> Floats:
        """`(n, m, d)` float32."""
        return self._features

    @property
    def visible(self) -> Flags:
        """`(n, m)` bool."""
        return self._visible

    @property
    def attributes(self) -> Floats | None:
        """`(n, a)` float32 logits, or None."""
        return self._attributes

    @property
    def embeddings(self) -> Floats:
        """`(n, d)` float32: one unit vector a face, for a vector database of your own.

        It is the mean of the visible patches at unit length, or zeros if none is visible. The
        calibrated thresholds are for the patch score, and don't hold for these vectors' cosines.

        >>> Signatures([[[3, 0], [0, 9], [5, 5]]], visible=[[1, 1, 0]]).embeddings.round(2)
        array([[0.71, 0.71]], dtype=float32)
        """
        means = np.empty((len(self), self._space.numbers), np.float32)
        for rows in _row_blocks(self._features):
            shown = np.where(self._visible[rows, :, None], self._features[rows], 0)
            means[rows] = _unit(_unit(shown.astype(np.float64)).sum(axis=1))
        return means

    @property
    def recipe(self) -> str | None:
        return self._space.recipe

    @property
    def calibration(self) -> Calibration | None:
        return self._calibration

    @property
    def space(self) -> Space:
        return self._space

    def __len__(self) -> int:
        return len(self._features)

    def __iter__(self) -> Iterator["Signatures"]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> "Signatures":
        if isinstance(index, int | np.integer):
            if not -len(self) <= index < len(self):
                raise IndexError(f"row {index} is out of range for {len(self)} signatures")
            index = slice(int(index), int(index) + 1 or None)
        elif isinstance(index, tuple) or not (isinstance(index, slice) or np.ndim(index) == 1):
            raise TypeError("index signatures with an integer, a slice or a 1-D array")
        elif not isinstance(index, slice) and len(index):
            index = np.asarray(index)
        logits = None if self._attributes is None else self._attributes[index]
        return trusted(
            self._features[index], self._visible[index], logits, self.recipe, self._calibration
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return trusted, (
            self._features,
            self._visible,
            self._attributes,
            self.recipe,
            self._calibration,
        )

    def __repr__(self) -> str:
        recipe, patches, numbers, attributes = self._space
        return f"<Signatures: {len(self)} of {patches} x {numbers}, {attributes=}, {recipe=}>"

    def with_calibration(self, calibration: Calibration | None) -> "Signatures":
        """Give the same signatures, decided by another calibration."""
        return trusted(self._features, self._visible, self._attributes, self.recipe, calibration)

    @classmethod
    def concat(cls, parts: Iterable["Signatures"]) -> "Signatures":
        """Join batches of one recipe and shape. The first calibration among them is kept."""
        batches = [require_signatures(part, "each part") for part in parts]
        if not batches:
            raise ValueError("there are no signatures to join")
        first = batches[0]
        for batch in batches:
            first.space.check(batch.space, "some signatures", "the first")
        logits = [batch.attributes for batch in batches if batch.attributes is not None]
        return trusted(
            np.concatenate([batch.features for batch in batches]),
            np.concatenate([batch.visible for batch in batches]),
            np.concatenate(logits) if logits else None,
            first.recipe,
            next((batch.calibration for batch in batches if batch.calibration), None),
        )

    def save(self, path: StrPath, *, extra: Mapping[str, Any] | None = None) -> None:
        """Write a `.npz` of plain arrays, with any `extra` arrays beside ours."""
        ours = {
            "features": self._features,
            "visible": self._visible,
            "attributes": self._attributes,
            "recipe": self.recipe,
            "calibration": self._calibration and self._calibration.to_json(),
        }
        ours = _formats.SIGNATURES.stamped(ours)
        if taken := sorted(ours.keys() & (extra or {})):
            raise ValueError(f"extra arrays can't be called {', '.join(taken)}")
        arrays = {name: v for name, v in {**ours, **(extra or {})}.items() if v is not None}
        if objects := [name for name, v in arrays.items() if np.asarray(v).dtype.hasobject]:
            raise TypeError(f"{', '.join(objects)} must hold numbers or strings, not objects")
        with _outputs.writing(path, _outputs.SIGNATURES) as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: StrPath) -> "Signatures":
        """Read what `save` wrote. No pickle is ever run."""
        from facesig._npz import UNREADABLE, open_npz  # zipfile is slow to import

        try:
            with open_npz(path) as (arrays, _):
                _formats.SIGNATURES.read(arrays, path)
                recipe, text = arrays.get("recipe"), arrays.get("calibration")
                return cls(
                    arrays["features"],
                    visible=arrays.get("visible"),
                    attributes=arrays.get("attributes"),
                    recipe=None if recipe is None else str(recipe),
                    calibration=None if text is None else Calibration.from_json(str(text)),
                )
        except UNREADABLE as error:
            raise FormatError(f"{path} is not a whole signatures file: {error}") from error


def trusted(
    features: Floats,
    visible: Flags,
    attributes: Floats | None,
    recipe: str | None,
    calibration: Calibration | None,
) -> Signatures:
    """Wrap arrays that were validated before, and that nobody else will write to."""
    signatures = Signatures.__new__(Signatures)
    signatures._fill(features, visible, attributes, recipe, calibration)
    return signatures


def require_signatures(value: Any, name: str) -> Signatures:
    if not isinstance(value, Signatures):
        raise TypeError(
            f"{name} must be Signatures, not {type(value).__name__}: "
            "wrap an array as facesig.Signatures(array), or pass a face's .signature"
        )
    return value


@lru_cache(64)
def _small_batch(recipe: str | None, shape: tuple[int, int, int]) -> tuple[Space, Flags] | None:
    """Give the space and flags of a small batch with nothing hidden; None for any other."""
    count, patches, numbers = shape
    if count > 4096 or patches > MAX_PATCHES or patches * numbers > MAX_NUMBERS:
        return None
    flags = np.frombuffer(b"\1" * (count * patches), np.bool_).reshape(count, patches)
    return Space(recipe, patches, numbers, 0), flags


def _read_patches(features: Any, finite_copy: Floats | None, visible: Any) -> tuple[Floats, Flags]:
    patches = as_patches(features if finite_copy is None else finite_copy, "features")
    flags = _owned(as_visible(visible, patches.shape[:2], "visible"), visible)
    if finite_copy is None:
        patches = _owned(patches, features)
        _check_finite(patches, flags, "a visible patch")
    return patches, flags


def _read_attributes(attributes: Any, count: int) -> Floats:
    logits = _core.finite_copy(attributes, 2) if type(attributes) is np.ndarray else None
    if unchecked := logits is None:
        logits = _owned(as_attributes(attributes, "attributes"), attributes)
    if len(logits) != count:
        raise ValueError(f"attributes have {len(logits)} rows, but features have {count}")
    if unchecked:
        _check_finite(logits[:, None], np.ones((count, 1), np.bool_), "its attributes")
    return logits


def _owned(array: NDArray[Any], source: Any) -> NDArray[Any]:
    """Copy what is still the caller's memory: they may refill that buffer for the next face."""
    if isinstance(source, np.memmap) and source.mode == "r":
        return array
    if isinstance(source, np.ndarray) and not np.may_share_memory(array, source):
        return array
    return array.copy()


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def _unit(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


def _row_blocks(patches: Floats) -> Iterator[slice]:
    return slices(len(patches), max(1, _NUMBERS_AT_ONCE // (patches.shape[1] * patches.shape[2])))


def _check_finite(patches: Floats, visible: Flags, part: str) -> None:
    for rows in _row_blocks(patches):
        bad = visible[rows] & ~np.isfinite(patches[rows]).all(axis=2)
        if bad.any():
            row = rows.start + int(bad.any(axis=1).argmax())
            raise ValueError(f"row {row} has NaN or infinity in {part}")

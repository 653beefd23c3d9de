"""The interface of all matchers, and `Matcher`, the one that the C++ core runs."""

import copy
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol, Self, final

import numpy as np
from numpy.typing import NDArray

from facesig import _core
from facesig._arrays import Flags, Floats, as_number, as_weights
from facesig.signatures import Signatures, Space, require_signatures, trusted

DEFAULT_WEIGHT = 0.1


class Scorer(Protocol):
    """Any object with this one method can be used as a matcher."""

    def scores(self, probes: Signatures, signatures: Signatures, /) -> NDArray[Any]:
        """Give `(q, n)` scores; higher is more alike."""


class Kind(Enum):
    """What a matcher's scores mean.

    Attributes:
        PAIRS: how alike two faces are. They are held to the thresholds.
        ENTRIES: which entry is likeliest, given a fit. The patch score must confirm the pick.
        PEOPLE: the same, but of people: `scores` takes the entries' `labels=`, and no two faces
            can be compared.
    """

    PAIRS = auto()
    ENTRIES = auto()
    PEOPLE = auto()


class BaseMatcher(ABC):
    """A matcher, with what generic code asks of it. The defaults suit one with only `scores`.

    Attributes:
        learns: whether it has anything to `fit`.
        needs_fit: whether it can't score before that.
    """

    kind = Kind.PAIRS
    learns = False
    needs_fit = False

    @abstractmethod
    def scores(self, probes: Signatures, signatures: Signatures, /) -> NDArray[Any]:
        """Give `(q, n)` scores; higher is more alike."""

    @property
    def key(self) -> str:
        """What calibrations, results and reports call it."""
        return type(self).__name__

    @property
    def fitted(self) -> bool:
        return False

    @property
    def space(self) -> Space | None:
        """The recipe and shape that it was fitted on; None before that."""
        return None

    @property
    def native(self) -> "Matcher | None":
        """The settings with which the C++ core gives its scores; None if the core can't."""
        return None

    def key_for(self, probes: Signatures) -> str:
        """Give the name under which a calibration keeps its thresholds for such probes."""
        return self.key

    def settings(self) -> dict[str, Any]:
        """Give the constructor's arguments, as JSON can hold them."""
        return {}

    def fit(self, signatures: Signatures, labels: Any) -> Self:
        return self

    def fitted_on(self, signatures: Signatures, labels: Any) -> Self:
        """Give a fitted copy if it needs a fit, and leave this one free for other galleries."""
        if not self.learns or self.fitted:
            return self
        learner = copy.copy(self)
        learner.fit(signatures, labels)
        return learner

    def check_people(self, view: Any) -> None:
        """Raise ValueError if it was fitted on other people than this view of a gallery holds."""
        return

    def patch_votes(self, probe: Signatures, entry: Signatures) -> NDArray[Any] | None:
        """Give each patch's part in its own score of a pair, if a report should show that."""
        return None

    def entry_scores(self, probes: Signatures, entries: Signatures, labels: Any) -> NDArray[Any]:
        """Call `scores` as its kind requires, and check the shape of what it gives."""
        told = {"labels": labels} if self.kind is Kind.PEOPLE else {}
        scores, shape = (
            np.asarray(self.scores(probes, entries, **told)),
            (len(probes), len(entries)),
        )
        if scores.shape != shape:
            raise ValueError(f"the matcher gave scores of shape {scores.shape}, not {shape}")
        return scores

    def require_pairs(self, job: str) -> None:
        """Raise ValueError if a job that compares two faces can't use it."""
        if self.kind is Kind.PEOPLE:
            raise self._no_pairs(job)

    def _no_pairs(self, job: str) -> ValueError:
        return ValueError(
            f"{self.key} scores the people that it was fitted on, but "
            f"{job} compares pairs of faces: use a matcher such as combined or patches"
        )


def as_matcher(scorer: Scorer) -> BaseMatcher:
    """Wrap any object that has `scores`, and perhaps `fit` and `key`, as a BaseMatcher."""
    return scorer if isinstance(scorer, BaseMatcher) else _WrappedScorer(scorer)


class _WrappedScorer(BaseMatcher):
    def __init__(self, scorer: Any) -> None:
        if not callable(getattr(scorer, "scores", None)):
            raise TypeError(f"matcher must have scores(probes, signatures), but {scorer!r} has not")
        self._scorer = scorer
        self.learns = self.needs_fit = hasattr(scorer, "fit")

    @property
    def key(self) -> str:
        return str(getattr(self._scorer, "key", type(self._scorer).__name__))

    def fit(self, signatures: Signatures, labels: Any) -> Self:
        self._scorer.fit(signatures, labels)
        return self

    def scores(self, probes: Signatures, signatures: Signatures, /) -> NDArray[Any]:
        return np.asarray(self._scorer.scores(probes, signatures))


def patches_called(words: Iterable[str], names: Sequence[str]) -> Flags:
    """Flag the patches whose name is, or has in it, any of these words, singular or plural.

    >>> patches_called(["eyes"], ["left eye", "nose", "right eye"]).tolist()
    [True, False, True]
    """
    flags = np.zeros(len(names), np.bool_)
    for word in [words] if isinstance(words, str) else words:
        stem = " ".join(word.replace("-", " ").replace("_", " ").split()).lower().removesuffix("s")
        found = [bool(stem and re.search(rf"\b{re.escape(stem)}s?\b", x, re.I)) for x in names]
        if not any(found):
            listed = "; ".join(names[:8]) + ("; ..." if names[8:] else "")
            raise ValueError(f"no patch is called {word!r}: the recipe has {listed or 'no names'}")
        flags |= found
    return flags


def only_patches(signatures: Signatures, chosen: Any) -> Signatures:
    """Hide all but the patches that `(m,)` flags choose. It is enough to do this to the probes."""
    flags, count = np.asarray(chosen), require_signatures(signatures, "signatures").space.patches
    if flags.dtype != np.bool_ or flags.shape != (count,):
        raise ValueError(f"choose patches with {count} booleans, such as patches_called gives")
    return trusted(
        signatures.features,
        signatures.visible & flags,
        signatures.attributes,
        signatures.recipe,
        signatures.calibration,
    )


@dataclass(frozen=True, eq=False)
class Explanation:
    """A score, split into shares that add up to it.

    Attributes:
        score: as `Matcher.paired` gives it; -inf if no patch is shared.
        patches: `(m,)`, each shared patch's cosine over the number shared; 0 for the others.
        attributes: `(a,)`, the attribute weight included; positive where the two agree.
        shared: `(m,)`, the patches visible in both.
    """

    score: float
    patches: NDArray[np.float64]
    attributes: NDArray[np.float64]
    shared: Flags


@final
class Matcher(BaseMatcher):
    """The patch score, plus a weight times the attribute score. The C++ search runs it.

    Args:
        attribute_weight: what the attribute score is multiplied by; 0 leaves it out.
        per_attribute: None for equal weights, an array of one weight an attribute, or "probe" to
            weigh each by the probe's confidence in it, `abs(2 sigmoid(a) - 1)`.
        name: what a calibration calls these settings; by default made from them.

    >>> a, b = Signatures([[1, 0]], attributes=[[2, 0]]), Signatures([[3, 0]], attributes=[[1, 0]])
    >>> Matcher().scores(a, b)
    array([[1.1]], dtype=float32)
    """

    def __init__(
        self,
        *,
        attribute_weight: float = DEFAULT_WEIGHT,
        per_attribute: Any = None,
        name: str | None = None,
    ) -> None:
        self._weight = as_number(attribute_weight, "attribute_weight", 0, 1e30)
        self._per_attribute: NDArray[np.float64] | str | None = per_attribute
        if isinstance(per_attribute, str):
            if per_attribute != "probe":
                raise ValueError(
                    f"per_attribute must be None, an array or 'probe', not {per_attribute!r}"
                )
        elif per_attribute is not None:
            weights = as_weights(per_attribute, "per_attribute").copy()
            if np.ndim(per_attribute) != 1:
                raise ValueError("per_attribute must be 1-D: one weight an attribute")
            weights.flags.writeable = False
            self._per_attribute = weights
        self._key = name or self._describe()

    @property
    def attribute_weight(self) -> float:
        return self._weight

    @property
    def per_attribute(self) -> NDArray[np.float64] | str | None:
        return self._per_attribute

    @property
    def key(self) -> str:
        """What a calibration calls these settings."""
        return self._key

    @property
    def native(self) -> Self:
        return self

    def key_for(self, probes: Signatures) -> str:
        """Give `key`, or "patches" for signatures without attributes, which all score alike."""
        return self._key if probes.space.attributes else "patches"

    def __repr__(self) -> str:
        return f"Matcher(attribute_weight={self._weight}, per_attribute={self._per_attribute!r})"

    def scores(self, probes: Signatures, signatures: Signatures) -> Floats:
        """Score every probe against every signature: `(q, n)` float32."""
        return self._score(probes, signatures, paired=False)

    def paired(self, a: Signatures, b: Signatures) -> Floats:
        """Score row `i` of `a`, as the probe, against row `i` of `b`: `(n,)` float32."""
        return self._score(a, b, paired=True)

    def explain(self, a: Signatures, b: Signatures) -> Explanation:
        """Split the score of one probe and one signature among patches and attributes."""
        if len(a) != 1 or len(b) != 1:
            raise ValueError(f"explain takes one signature a side, not {len(a)} and {len(b)}")
        score = float(self.paired(a, b)[0])
        shared = a.visible[0] & b.visible[0]
        patches = np.zeros(len(shared))
        terms = _cosine_terms(a.features[0, shared], b.features[0, shared], 1.0)
        patches[shared] = terms.sum(axis=1) / max(len(terms), 1)
        attributes = np.zeros(a.space.attributes)
        _, weight, weights = self.arguments(a, b.space)
        if weight and a.attributes is not None and b.attributes is not None:
            terms = _cosine_terms(a.attributes, b.attributes, 1.0 if weights is None else weights)
            attributes = weight * terms[0]
        return Explanation(score, patches, attributes, shared)

    def arguments(
        self, probes: Signatures, space: Space
    ) -> tuple[tuple[Floats, Flags, Floats | None], float, NDArray[np.float64] | None]:
        """Check probes against a space. Give their arrays, `attribute_weight` and `w`."""
        if (theirs := probes.space) != space:
            space.check(theirs, "probes", "the gallery's signatures", attributes=self._weight > 0)
        logits, weights = probes.attributes, self._per_attribute
        if logits is None or not self._weight:
            return (probes.features, probes.visible, None), 0.0, None
        if isinstance(weights, str):
            weights = np.abs(np.tanh(logits.astype(np.float64) / 2))  # abs(2 sigmoid(a) - 1)
        elif weights is not None and len(weights) != space.attributes:
            raise ValueError(
                f"per_attribute has {len(weights)} weights, "
                f"but the signatures have {space.attributes} attributes"
            )
        return (probes.features, probes.visible, logits), self._weight, weights

    def _score(self, probes: Signatures, rows: Signatures, *, paired: bool) -> Floats:
        require_signatures(probes, "probes")
        space = require_signatures(rows, "signatures").space
        if paired and len(probes) != len(rows):
            raise ValueError(f"both sides need as many rows, not {len(probes)} and {len(rows)}")
        batch, weight, weights = self.arguments(probes, space)
        layout = _core.Layout(space.patches, space.numbers, space.attributes)
        others = (rows.features, rows.visible, rows.attributes)
        return _core.scores(layout, batch, others, weight, weights, paired)

    def _describe(self) -> str:
        if self._weight == 0:
            return "patches"
        if self._per_attribute is None:
            kind = "combined"
        elif isinstance(self._per_attribute, str):
            kind = "probe-weighted"
        else:
            kind = f"weighted-{zlib.crc32(self._per_attribute.tobytes()):08x}"
        return kind if self._weight == DEFAULT_WEIGHT else f"{kind}@{self._weight!r}"


PATCH_SCORE = Matcher(attribute_weight=0)


def named_matchers(accuracy: Sequence[float] = ()) -> dict[str, Matcher]:
    """Give the four named matchers, for attributes that are predicted with this accuracy."""
    weighted = Matcher(per_attribute=accuracy, name="accuracy-weighted") if accuracy else Matcher()
    return {
        "patches": Matcher(attribute_weight=0),
        "combined": Matcher(),
        "accuracy-weighted": weighted,
        "probe-weighted": Matcher(per_attribute="probe"),
    }


def _cosine_terms(a: Floats, b: Floats, weights: Any) -> NDArray[np.float64]:
    """Give the terms that sum, along each row, to its weighted cosine."""
    x, y = a.astype(np.float64), b.astype(np.float64)
    w = weights / (np.max(weights) or 1)
    norms = np.sqrt((w * x * x).sum(axis=1)) * np.sqrt((w * y * y).sum(axis=1))
    return np.asarray(w * x * y / np.where(norms > 0, norms, np.inf)[:, None])

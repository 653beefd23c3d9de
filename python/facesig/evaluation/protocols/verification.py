"""Scores pairs, and measures how well one threshold tells same from different."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from facesig._blocks import slices
from facesig.datasets.records import Flags, Pairs, Rows, as_rows
from facesig.decision import Rule, reaches
from facesig.evaluation.inputs.extraction import ItemSignatures
from facesig.evaluation.metrics.fingerprint import Fingerprint, Fingerprinter
from facesig.evaluation.metrics.resampling import Draws, Resampler
from facesig.evaluation.metrics.roc import Scores, Side, resampled
from facesig.evaluation.metrics.trials import ItemName, Measured, Mistake, Trials
from facesig.evaluation.protocols.base import Protocol
from facesig.matcher import BaseMatcher, Kind
from facesig.signatures import Signatures

_FOLDS = 10
_BALANCED = 0.4  # with a smaller share of either kind of pair, accuracy is misleading
_PAIRS_AT_ONCE = 1 << 16
_PROBES_AT_ONCE = 256
_NUMBERS_AT_ONCE = 1 << 24
_MATRIX_GAIN = 30  # a score costs about this many times less in a matrix than pair by pair


class Verification(Protocol[Pairs]):
    def run(
        self, extracted: ItemSignatures, matcher: BaseMatcher, threshold: float | None
    ) -> list[Trials]:
        return [pair_trials(self.dataset, extracted, matcher, self.people, threshold)]

    def check(self) -> None:
        if self.dataset.same.all() or not self.dataset.same.any():
            raise ValueError(f"{self.dataset.name} needs pairs of one person and pairs of two")

    def check_fitting(self, matcher: BaseMatcher) -> None:
        raise ValueError(
            f"the {matcher.key} matcher is fitted to a gallery's people, "
            "so it can't score pairs: use the folder or the pose protocol"
        )

    def listing(self, checksums: NDArray[np.uint32]) -> Iterator[NDArray[np.generic]]:
        yield checksums[self.dataset.probe]
        yield checksums[self.dataset.reference]
        yield np.ascontiguousarray(self.dataset.same)


def score_pairs(pairs: Pairs, extracted: ItemSignatures, matcher: BaseMatcher) -> Scores:
    """Give each pair's score, in bounded memory. It is NaN if either side has no signature."""
    signatures = extracted.signatures
    probe, reference = extracted.as_probe[pairs.probe], extracted.as_reference[pairs.reference]
    probe[reference < 0] = -1
    order = probe.argsort()
    edges = probe[order].searchsorted(
        np.arange(0, len(signatures), _PROBES_AT_ONCE, dtype=np.int32)
    )
    step = max(1, _NUMBERS_AT_ONCE // (signatures.space.patches * signatures.space.numbers))
    scores = np.full(len(probe), np.nan, np.float32)
    native = matcher.native
    for block in np.split(order, edges)[1:]:
        rows, row = _distinct(probe[block], len(signatures))
        columns, column = _distinct(reference[block], len(signatures))
        if native and len(block) * _MATRIX_GAIN < len(rows) * len(columns):
            for some in (block[at] for at in slices(len(block), step)):
                scores[some] = native.paired(signatures[probe[some]], signatures[reference[some]])
        elif len(block):
            probes = signatures[rows]
            parts = (columns[at] for at in slices(len(columns), step))
            blocks = [matcher.entry_scores(probes, signatures[part], None) for part in parts]
            scores[block] = np.hstack(blocks)[row, column]
    return scores


def pair_trials(
    pairs: Pairs,
    extracted: ItemSignatures,
    matcher: BaseMatcher,
    people: Rows,
    threshold: float | None = None,
) -> "PairTrials":
    """Score pairs, and also decide each as `verify` would, if it has a threshold."""
    scores, signatures = score_pairs(pairs, extracted, matcher), extracted.signatures
    if (rule := verify_rule(signatures, matcher, threshold)) is None:
        return PairTrials(pairs, scores, people, threshold)
    faces, verified = rule.side(signatures), np.zeros(len(scores), np.bool_)
    for block in slices(len(scores), _PAIRS_AT_ONCE):
        at = block.start + np.flatnonzero(np.isfinite(scores[block]))
        probes = faces.at(extracted.as_probe[pairs.probe[at]])
        references = faces.at(extracted.as_reference[pairs.reference[at]])
        verified[at] = scores[at] >= rule.thresholds(probes, references)
    return PairTrials(pairs, scores, people, threshold, verified)


def verify_rule(
    signatures: Signatures, matcher: BaseMatcher, threshold: float | None
) -> Rule | None:
    """Give what `verify` decides by; None if it would refuse these signatures or this matcher."""
    if matcher.kind is not Kind.PAIRS or (matcher.needs_fit and not matcher.fitted):
        return None
    try:
        return Rule.of(signatures.calibration, matcher, signatures, threshold)
    except ValueError:
        return None


def _distinct(rows: Rows, count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """As `np.unique` with its inverse, but without a sort."""
    present = np.bincount(rows, minlength=count) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[rows]


def deal_folds(same: Flags) -> Rows:
    """Deal the genuine pairs, and the impostor pairs, into ten folds in their order."""
    fold = np.where(same, same.cumsum(dtype=np.int32), (~same).cumsum(dtype=np.int32))
    return as_rows((fold - 1) % _FOLDS)


def fold_thresholds(scores: Scores, same: Flags, fold: Rows) -> NDArray[np.float64]:
    """Give each pair the threshold that is the most accurate on the folds other than its own."""
    scored = scores > -np.inf
    numbers = np.unique(fold)
    kinds = [
        [np.sort(scores[scored & kind & (fold == f)]) for f in numbers] for kind in (same, ~same)
    ]
    thresholds = []
    for held_out in range(len(numbers)):
        genuine, impostor = ([s for f, s in enumerate(kind) if f != held_out] for kind in kinds)
        thresholds.append(_best_threshold(genuine, impostor))
    return np.asarray(np.array(thresholds)[numbers.searchsorted(fold)])


def _best_threshold(genuine: list[Scores], impostor: list[Scores]) -> float:
    """Give the most accurate threshold for sorted scores. Only genuine scores can bound it."""
    if not any(map(len, genuine)):
        return np.inf
    cuts = np.unique(np.concatenate([*genuine, np.array([np.inf], genuine[0].dtype)]))
    right = sum(part.searchsorted(cuts) for part in impostor) - sum(
        part.searchsorted(cuts) for part in genuine
    )
    best = np.flatnonzero(right == np.max(right))
    cut = cuts[best[(len(best) - 1) // 2]]
    below = [float(part[at - 1]) for part in genuine + impostor if (at := part.searchsorted(cut))]
    return (float(cut) + max(below)) / 2 if below else float(cut)


@dataclass(frozen=True, eq=False)
class PairTrials(Trials):
    """Scored pairs. One with a NaN score had no face: it is rejected, and is never right.

    Args:
        people: each item's person, as a number.
        threshold: decides every pair, in place of each fold's own.
        verified: the pairs that `verify` would call one person; None if it has no threshold.
    """

    pairs: Pairs
    scores: Scores
    people: Rows
    threshold: float | None = None
    verified: Flags | None = None
    has_folds = True
    outcome_metric = "accuracy"

    @cached_property
    def headline(self) -> str:
        share = float(self.pairs.same.mean())
        return "accuracy" if _BALANCED <= share <= 1 - _BALANCED else "eer"

    @cached_property
    def fold(self) -> Rows:
        return deal_folds(self.pairs.same) if self.pairs.fold is None else self.pairs.fold

    @cached_property
    def _decided(self) -> tuple[Flags, float]:
        return self._decide(slice(None))

    @cached_property
    def _right(self) -> Flags:
        return np.asarray((self._decided[0] == self.pairs.same) & ~np.isnan(self.scores))

    def _decide(self, part: Flags | slice) -> tuple[Flags, float]:
        scores, same, fold = self.scores[part], self.pairs.same[part], self.fold[part]
        if self.threshold is not None:
            return reaches(scores, self.threshold), self.threshold
        thresholds = fold_thresholds(scores, same, fold if np.ptp(fold) else deal_folds(same))
        return scores >= thresholds, float(thresholds.mean())

    def outcomes(self, part: Flags | None = None) -> tuple[Flags, Rows]:
        owner = self.people[self.pairs.probe]
        if part is None:
            return self._right, owner
        kept = part[owner]
        if not kept.any():
            return kept[kept], owner[kept]
        right = self._decide(kept)[0] == self.pairs.same[kept]
        return right & ~np.isnan(self.scores[kept]), owner[kept]

    def groups(self, of_item: NDArray[np.intp], mixed: int) -> NDArray[np.intp]:
        first = of_item[self.pairs.probe]
        return np.where(first == of_item[self.pairs.reference], first, mixed)

    def measure(self, resampler: Resampler) -> Measured:
        same, (accepted, threshold) = self.pairs.same, self._decided
        genuine, impostor = self.sides()
        counts = {"genuine_pairs": len(genuine.scores), "impostor_pairs": len(impostor.scores)}
        result = Measured(self._decided_rates(np.ones_like(same), resampler), counts=counts)
        result.thresholds["accuracy"] = threshold
        if accepted.any():
            result.figures["precision"] = resampler.rate(same[accepted], *self._people(accepted))
        if same.any():
            result.figures["recall"] = resampler.rate(accepted[same], *self._people(same))
        best = result.add_roc(genuine, impostor, resampler)
        if best and self.threshold is None:
            _rethreshold_halves(result.figures, *best, float(same.mean()))
        result.of_pairs.update(result.figures)
        return result

    def sides(self, part: Flags | None = None) -> tuple[Side, Side]:
        return self._sides(True if part is None else part[self.people[self.pairs.probe]])

    def _sides(self, kept: Flags | bool) -> tuple[Side, Side]:
        same = self.pairs.same
        genuine, impostor = (
            Side(self.scores[k], *self._people(k)) for k in (same & kept, ~same & kept)
        )
        return genuine, impostor

    def fingerprints(self, maker: Fingerprinter) -> dict[str, Fingerprint]:
        return {"pairs": maker.of_pairs(self.pairs)}

    def rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        rates = self._decided_rates(part, resampler)
        if self.headline != "eer" or not {"fmr", "fnmr"} <= rates.keys():
            return rates
        return {"eer": resampled(*self._sides(part), resampler)[1]["eer"], **rates}

    def _decided_rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        same, accepted = self.pairs.same, self._decided[0]
        wanted = {
            "accuracy": (self._right, part),
            "fnmr": (~accepted, part & same),
            "fmr": (accepted, part & ~same),
        }
        return self._rates(wanted, resampler) | self.verify_rates(part, resampler)

    def verify_rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        if self.verified is None:
            return {}
        wanted = {
            "verify_fnmr": (~self.verified, part & self.pairs.same),
            "verify_fmr": (self.verified, part & ~self.pairs.same),
        }
        return self._rates(wanted, resampler)

    def _rates(
        self, wanted: Mapping[str, tuple[Flags, Flags]], resampler: Resampler
    ) -> dict[str, Draws]:
        return {
            name: resampler.rate(hit[among], *self._people(among))
            for name, (hit, among) in wanted.items()
            if among.any()
        }

    def mistakes(self, count: int) -> list[Mistake]:
        same, wrong = self.pairs.same, ~self._right & ~np.isnan(self.scores)
        found = []
        for kind, among, sign in (("False match", ~same, -1), ("False non-match", same, 1)):
            rows = np.flatnonzero(wrong & among)
            for row in rows[np.argsort(sign * self.scores[rows])[:count]]:
                probe, reference = int(self.pairs.probe[row]), int(self.pairs.reference[row])
                items = ("probe", probe, True), (f"scored {self.scores[row]:.3f}", reference, False)
                found.append(Mistake(kind, items))
        return found

    def score_lines(self, names: Sequence[ItemName]) -> Iterator[tuple[object, ...]]:
        columns = self.pairs.reference, self.pairs.probe, self.pairs.same, self.scores, self.fold
        for block in slices(len(self.scores), _PAIRS_AT_ONCE):
            lines = zip(*(column[block].tolist() for column in columns), strict=True)
            for reference, probe, same, score, fold in lines:
                (claimed, model), (real, name) = names[reference], names[probe]
                if not same and claimed == real:  # possible where a list does not name its people
                    claimed = f"not-{claimed}"
                yield claimed, model, real, name, score, fold + 1

    def _people(self, among: Flags) -> tuple[Rows, Rows]:
        return self.people[self.pairs.probe[among]], self.people[self.pairs.reference[among]]


def _rethreshold_halves(
    figures: dict[str, Draws], far: Draws, tar: Draws, genuine_share: float
) -> None:
    """Recompute the rates on each half of the people at that half's own best threshold.

    The choice of threshold is most of their variance. Accuracy is flat at its peak, so it stays.
    """
    right, wrong = genuine_share * tar.halves, (1 - genuine_share) * far.halves
    with np.errstate(invalid="ignore"):
        halves = {"precision": right / (right + wrong), "recall": tar.halves}
    for name, values in (halves | {"fmr": far.halves, "fnmr": 1 - tar.halves}).items():
        if name in figures:
            figures[name].halves[:] = values

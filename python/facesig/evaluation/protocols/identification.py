"""Searches a gallery for each probe, and measures how often the right person comes first."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from facesig.datasets.records import Flags, Rows, Scores, Search, as_rows
from facesig.decision.rule import Rule, decisive_matcher
from facesig.evaluation.metrics.resampling import Draws, Resampler
from facesig.evaluation.metrics.roc import Side, rejecting, resampled, supported_rates, threshold_at
from facesig.evaluation.protocols.trials import ItemSignatures, Measured, Mistake
from facesig.evaluation.protocols.verification import add_roc
from facesig.evaluation.results.fingerprint import Fingerprint, Fingerprinter
from facesig.gallery import Gallery
from facesig.gallery.records import as_labels
from facesig.matcher import BaseMatcher, Kind

Values = NDArray[np.floating]

_RANKS = (1, 5, 10)
_LONGEST_CMC = 100
_CELLS_AT_ONCE = 1 << 22
MOST_KEPT = 100_000_000  # probes x people whose scores are kept for a score file
_MOST_AS_PAIRS = 15_000_000  # and of which an ROC is made


@dataclass(frozen=True, eq=False)
class SearchTrials:
    """Each probe's place in a gallery of people. A person scores as their best entry does.

    Args:
        people: each item's person, as a number. `enrolled` are those in the gallery, in order.
        rank: 1 + how many others score at least as the right person does; inf if that has no score.
        mate, rival: the right person's score and the best other's, with the items that gave them.
        matrix: `(probes, enrolled)` scores, NaN for a probe without a face; None if too large.
        named: the person whom the threshold names, or -1; None if there is no threshold.
        as_pairs: whether the matrix is also measured as pairs.
        picked: whether a fitted matcher chose `named`. The plain score then settled its ties.
        fit_seconds, score_seconds: what the matcher took to learn, and to score all the probes.
    """

    search: Search
    people: Rows
    enrolled: Rows
    rank: Values
    mate: Values
    rival: Values
    mate_item: Rows
    rival_item: Rows
    matrix: Values | None
    named: Rows | None = None
    as_pairs: bool = False
    picked: bool = False
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    headline = counted = "rank1"

    @property
    def name(self) -> str:
        return self.search.name

    @property
    def owner(self) -> Rows:
        return self.people[self.search.probes]

    @property
    def known(self) -> Flags:
        """Which probes are of someone in the gallery."""
        return np.isin(self.owner, self.enrolled)

    def outcomes(self, part: Flags | None = None) -> tuple[Flags, Rows]:
        kept = self.known if part is None else self.known & part[self.owner]
        return self.rank[kept] == 1, self.owner[kept]

    def labels(self, groups: NDArray[np.intp], mixed: int) -> NDArray[np.intp]:
        return groups[self.search.probes]

    def measure(self, resampler: Resampler) -> Measured:
        known, owner = self.known, self.owner
        counts = {"enrolled": len(self.enrolled), "probes": int(known.sum())}
        result = Measured(counts=counts | {"stranger_probes": int((~known).sum())})
        for k in _RANKS:
            if k == 1 or k < len(self.enrolled):
                result.figures[f"rank{k}"] = resampler.rate(self.rank[known] <= k, owner[known])
        ranks = np.arange(1.0, min(len(self.enrolled), _LONGEST_CMC) + 1)
        cmc = np.sort(self.rank[known]).searchsorted(ranks, "right") / known.sum()
        result.curves["cmc"] = ranks, cmc
        if not known.all():
            self._add_open_set(result, resampler)
        for name, (hit, among, taken_for) in self._counted(np.ones_like(known)).items():
            hit, own, other = hit[among], owner[among], taken_for[among]
            crossed = resampler.rate(hit, own, other).halves
            result.figures[name] = resampler.rate(hit, own)._replace(crossed=crossed)
        if self.as_pairs:
            self._add_precision(result, resampler)
        if self.as_pairs and self.matrix is not None and self.matrix.size <= _MOST_AS_PAIRS:
            probe, entry = np.broadcast_arrays(owner[:, None], self.enrolled)
            same = probe == entry
            genuine, impostor = (Side(self.matrix[k], probe[k], entry[k]) for k in (same, ~same))
            add_roc(result, genuine, impostor, resampler)
        return result

    def fingerprints(self, maker: Fingerprinter) -> dict[str, Fingerprint]:
        sides = self.search.gallery, self.search.probes
        pairs = {"pairs": maker.of_search(*sides, as_pairs=True)} if self.as_pairs else {}
        return {"probes": maker.of_search(*sides), **pairs}

    def rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        return {
            name: resampler.rate(hit[among], self.owner[among])
            for name, (hit, among, _) in self._counted(part).items()
        }

    def _counted(self, part: Flags) -> dict[str, tuple[Flags, Flags, Rows]]:
        """Give each rate's hits, the probes that it is of, and whom each probe was taken for."""
        owner, known = self.owner, self.known
        outranked = (self.rank > 1) & (self.rival > -np.inf)
        first = np.where(outranked, self.people[self.rival_item], owner)
        wanted = {"rank1": (self.rank == 1, part & known, first)}
        if self.named is not None:
            right = (self.named == owner) & (self.picked | (self.mate != self.rival))
            given = np.where(self.named >= 0, self.named, owner)
            wanted["named"] = right, part & known, given
            wanted["misnamed"] = (self.named >= 0) & ~right, part & known, given
            wanted["strangers_named"] = self.named >= 0, part & ~known, given
        return {name: rate for name, rate in wanted.items() if rate[1].any()}

    def mistakes(self, count: int) -> list[Mistake]:
        known, scored = self.known, self.rival > -np.inf
        found = []
        for kind, among, badness in (
            ("Wrong person first", known & (self.rank > 1), self.rival - self.mate.clip(-9)),
            ("Closest stranger", ~known, self.rival),
        ):
            rows = np.flatnonzero(among & scored)
            for row in rows[np.argsort(-badness[rows])[:count]]:
                items = [("probe", int(self.search.probes[row]), True)]
                items.append((f"first, {self.rival[row]:.3f}", int(self.rival_item[row]), False))
                if self.mate[row] > -np.inf:
                    caption = f"rank {self.rank[row]:.0f}, {self.mate[row]:.3f}"
                    items.append((caption, int(self.mate_item[row]), False))
                found.append(Mistake(kind, tuple(items)))
        return found

    def _add_open_set(self, result: Measured, resampler: Resampler) -> None:
        """A probe is identified if it is first and over the threshold; a stranger, if over it."""
        known, owner = self.known, self.owner
        found = np.where(self.rank == 1, self.mate, -np.inf)
        best = np.where(self.rival > -np.inf, self.rival, np.nan)[~known]
        genuine = Side(found[known], owner[known], owner[known])
        curve, figures = resampled(genuine, Side(best, owner[~known], owner[~known]), resampler)
        scored = int((~np.isnan(best)).sum())
        result.add_curve("open_set", curve, scored)
        for rate in supported_rates(scored):
            result.figures[f"dir_at_far_{rate:g}"] = figures[f"tar_at_far_{rate:g}"]
            result.thresholds[f"dir_at_far_{rate:g}"] = threshold_at(best, rate)

    def _add_precision(self, result: Measured, resampler: Resampler) -> None:
        """Take rank 1 as a classifier's answer, and average over the people who have probes."""
        right, owner = self.outcomes()
        wrong = self.known & (self.rank > 1) & (self.rival > -np.inf)
        probed = as_rows(np.unique(owner))
        hits, asked, false = (
            np.bincount(people, minlength=probed[-1] + 1)[probed]
            for people in (owner[right], owner, self.people[self.rival_item[wrong]])
        )
        for name, total in (("precision", np.maximum(hits + false, 1)), ("recall", asked)):
            result.figures[name] = resampler.mean(hits / total, probed)._replace(trials=len(owner))


def score_search(
    search: Search,
    extracted: ItemSignatures,
    matcher: BaseMatcher,
    people: Rows,
    names: Sequence[str],
    threshold: float | None = None,
) -> SearchTrials:
    """Score every probe against the gallery. A matcher with `fit` first sees the gallery alone."""
    entries, probes = extracted.as_reference[search.gallery], extracted.as_probe[search.probes]
    gallery = extracted.signatures[entries[entries >= 0]]
    labels = people[search.gallery][entries >= 0]
    owners = [names[person] for person in labels]
    start = time.perf_counter()
    scorer = matcher.fitted_on(gallery, owners) if len(gallery) else matcher
    fit_seconds, score_seconds = time.perf_counter() - start if matcher.learns else 0, 0.0

    def blocks() -> Iterator[Values]:
        nonlocal score_seconds
        space = extracted.signatures.space
        step = max(64, _CELLS_AT_ONCE // max(len(entries), space.patches * space.numbers))
        for first in range(0, len(probes), step):
            rows = probes[first : first + step]
            block = np.full((len(rows), len(entries)), np.nan, np.float32)
            if len(gallery) and (rows >= 0).any():
                some, start = extracted.signatures[rows[rows >= 0]], time.perf_counter()
                scores = scorer.entry_scores(some, gallery, owners)
                score_seconds += time.perf_counter() - start
                block[np.ix_(rows >= 0, entries >= 0)] = scores
            yield block

    trials = _ranked(search, people, blocks())
    trials = replace(trials, fit_seconds=fit_seconds, score_seconds=score_seconds)
    try:
        Rule.of(gallery.calibration, decisive_matcher(scorer), gallery, threshold)
    except ValueError:  # there is nothing to decide by
        return trials
    # What a user would be told: the gallery's own decision.
    deciding, named = Gallery(), np.full(len(probes), -1, np.int32)
    deciding.add(gallery, labels=owners)
    number = dict(zip(as_labels(owners), labels, strict=True))
    asked = extracted.signatures[probes[probes >= 0]]
    decided = deciding.identify(asked, threshold=threshold, matcher=scorer)
    named[probes >= 0] = [number.get(label, -1) for label in decided]
    return replace(trials, named=named, picked=scorer.kind is not Kind.PAIRS)


def search_in_scores(scores: Scores, people: Rows) -> SearchTrials | None:
    """Read a score file as a search, if it compares every probe with every enrolled person."""
    probes, row = np.unique(scores.probe, return_inverse=True)
    entries = np.unique(scores.reference)
    enrolled = np.unique(people[entries])
    if len(enrolled) < 2 or len(probes) * len(entries) > 2 * len(row) or not scores.same.any():
        return None
    compared = np.zeros((len(probes), len(enrolled)), np.bool_)
    compared[row, enrolled.searchsorted(people[scores.reference])] = True
    if not compared.all():
        return None
    matrix = np.full((len(probes), len(entries)), np.nan)
    np.fmax.at(matrix, (row, entries.searchsorted(scores.reference)), scores.scores)
    search = Search(protocol="1:N", name=scores.name, samples=(), gallery=entries, probes=probes)
    blocks = np.array_split(matrix, min(len(matrix), matrix.size // _CELLS_AT_ONCE + 1))
    return _ranked(search, people, blocks)


def _ranked(search: Search, people: Rows, blocks: Iterable[Values]) -> SearchTrials:
    entry_people = people[search.gallery]
    order = entry_people.argsort(kind="stable")
    enrolled, starts = np.unique(entry_people[order], return_index=True)
    keep = len(search.probes) * len(enrolled) <= MOST_KEPT
    parts, matrices, done = [], [], 0
    for block in blocks:
        owner = people[search.probes[done : done + len(block)], None]
        done += len(block)
        by_person = np.fmax.reduceat(block[:, order], starts, axis=1)
        own = np.where(entry_people == owner, rejecting(block), -np.inf)
        others = np.where(entry_people == owner, -np.inf, rejecting(block))
        mate = own.max(axis=1)
        rank = np.where(mate > -np.inf, (by_person >= mate[:, None]).sum(axis=1), np.inf)
        parts.append((rank, mate, others.max(axis=1), own.argmax(axis=1), others.argmax(axis=1)))
        matrices += [by_person] if keep else []
    rank, mate, rival, mate_at, rival_at = map(np.concatenate, zip(*parts, strict=True))
    return SearchTrials(
        search,
        people,
        enrolled,
        rank,
        mate,
        rival,
        search.gallery[mate_at],
        search.gallery[rival_at],
        np.concatenate(matrices) if keep else None,
        as_pairs=search.protocol != "1:N",
    )

"""Searches a gallery for each probe, and measures how often the right person comes first."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from facesig._blocks import slices
from facesig.datasets.records import Flags, Pairs, Rows, Search, as_rows
from facesig.decision.rule import Rule, decisive_matcher
from facesig.evaluation.inputs.extraction import ItemSignatures
from facesig.evaluation.metrics.fingerprint import Fingerprint, Fingerprinter
from facesig.evaluation.metrics.resampling import Draws, Resampler
from facesig.evaluation.metrics.roc import Side, rejecting, resampled, supported_rates, threshold_at
from facesig.evaluation.metrics.trials import ItemName, MatcherTime, Measured, Mistake, Trials
from facesig.evaluation.protocols.base import Protocol, sampled
from facesig.gallery import Gallery
from facesig.gallery.records import as_labels
from facesig.matcher import BaseMatcher, Kind

Values = NDArray[np.floating]

_RANKS = (1, 5, 10)
_LONGEST_CMC = 100
CELLS_AT_ONCE = 1 << 22
_MOST_KEPT = 100_000_000  # scores (probes x people) that are kept for a score file
_MOST_AS_PAIRS = 15_000_000  # scores from which an ROC curve is made


class Identification(Protocol[Search]):
    def run(
        self, extracted: ItemSignatures, matcher: BaseMatcher, threshold: float | None
    ) -> list[Trials]:
        return [_search(self.dataset, extracted, matcher, self.people, self.names, threshold)]

    def check(self) -> None:
        name, (probes, gallery) = self.dataset.name, (self.people[r] for r in self.dataset.roles())
        if not np.isin(probes, gallery).any():
            raise ValueError(f"in {name}, nobody enrolled has another photo to probe with")
        if len(np.union1d(probes, gallery)) < 2:
            raise ValueError(f"{name} has one person, so there is nobody to tell apart")

    def pairs_within(self, group: Flags) -> Pairs:
        sides = sampled(self.dataset.gallery, group), sampled(self.dataset.probes, group)
        return self._pairs(*(side.ravel() for side in np.meshgrid(*sides)))

    def listing(self, checksums: NDArray[np.uint32]) -> Iterable[NDArray[np.generic]]:
        return checksums[self.dataset.gallery], checksums[self.dataset.probes]


@dataclass(frozen=True, eq=False)
class SearchTrials(Trials):
    """Each probe's rank among the enrolled people. A person's score is their best entry's.

    Args:
        people: each item's person, as a number. `enrolled` are those in the gallery, in order.
        rank: the right person's, with ties counted against them; inf if they have no score.
        mate, rival: the scores of the right person and of the best other person.
        mate_item, rival_item: the gallery items that gave those scores.
        matrix: `(probes, enrolled)` scores, NaN for a probe without a face; None if too large.
        named: the person whom the threshold names, or -1; None if there is no threshold.
        as_pairs: whether the matrix is also measured as pairs.
        picked: whether a fitted matcher chose `named`, in which case a tie was broken.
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
    time: MatcherTime | None = None
    outcome_metric = "rank1"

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

    def groups(self, of_item: NDArray[np.intp], mixed: int) -> NDArray[np.intp]:
        return of_item[self.search.probes]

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
        for name, (hit, among, taken_for) in self._hits(np.ones_like(known)).items():
            hit, own, other = hit[among], owner[among], taken_for[among]
            crossed = resampler.rate(hit, own, other).halves
            result.figures[name] = resampler.rate(hit, own)._replace(crossed=crossed)
        if self.as_pairs:
            self._add_precision(result, resampler)
        if self.as_pairs and self.matrix is not None and self.matrix.size <= _MOST_AS_PAIRS:
            probe, entry = np.broadcast_arrays(owner[:, None], self.enrolled)
            same = probe == entry
            genuine, impostor = (Side(self.matrix[k], probe[k], entry[k]) for k in (same, ~same))
            result.add_roc(genuine, impostor, resampler)
        return result

    def fingerprints(self, maker: Fingerprinter) -> dict[str, Fingerprint]:
        sides = self.search.gallery, self.search.probes
        pairs = {"pairs": maker.of_search(*sides, as_pairs=True)} if self.as_pairs else {}
        return {"probes": maker.of_search(*sides), **pairs}

    def rates(self, part: Flags, resampler: Resampler) -> dict[str, Draws]:
        return {
            name: resampler.rate(hit[among], self.owner[among])
            for name, (hit, among, _) in self._hits(part).items()
        }

    def _hits(self, part: Flags) -> dict[str, tuple[Flags, Flags, Rows]]:
        """Give each rate's hits, the probes that it counts, and whom each probe was taken for."""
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

    def score_lines(self, names: Sequence[ItemName]) -> Iterator[tuple[object, ...]]:
        if self.matrix is None:
            raise ValueError(f"a score file holds at most {_MOST_KEPT:,} scores of one search")
        people = {self.people[item]: names[item][0] for item in self.search.gallery}
        return (
            (people[person], people[person], *names[probe], score)
            for probe, scores in zip(self.search.probes, self.matrix, strict=True)
            for person, score in zip(self.enrolled, scores.tolist(), strict=True)
        )

    def _add_open_set(self, result: Measured, resampler: Resampler) -> None:
        """Add DIR: probes at rank 1 and over the threshold, against strangers who are over it."""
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


def _search(
    search: Search,
    extracted: ItemSignatures,
    matcher: BaseMatcher,
    people: Rows,
    names: Sequence[str],
    threshold: float | None,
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
        step = max(64, CELLS_AT_ONCE // max(len(entries), space.patches * space.numbers))
        for rows in (probes[at] for at in slices(len(probes), step)):
            block = np.full((len(rows), len(entries)), np.nan, np.float32)
            if len(gallery) and (rows >= 0).any():
                some, start = extracted.signatures[rows[rows >= 0]], time.perf_counter()
                scores = scorer.entry_scores(some, gallery, owners)
                score_seconds += time.perf_counter() - start
                block[np.ix_(rows >= 0, entries >= 0)] = scores
            yield block

    trials = ranked(search, people, blocks())
    if score_seconds:
        trials = replace(trials, time=MatcherTime(fit_seconds, score_seconds, len(probes)))
    try:
        Rule.of(gallery.calibration, decisive_matcher(scorer), gallery, threshold)
    except ValueError:  # there is no calibration and no threshold
        return trials
    # Ask a real gallery, so that these figures are what `identify` would tell a user.
    deciding, named = Gallery(), np.full(len(probes), -1, np.int32)
    deciding.add(gallery, labels=owners)
    number = dict(zip(as_labels(owners), labels, strict=True))
    asked = extracted.signatures[probes[probes >= 0]]
    decided = deciding.identify(asked, threshold=threshold, matcher=scorer)
    named[probes >= 0] = [number.get(label, -1) for label in decided]
    return replace(trials, named=named, picked=scorer.kind is not Kind.PAIRS)


def ranked(search: Search, people: Rows, blocks: Iterable[Values]) -> SearchTrials:
    entry_people = people[search.gallery]
    order = entry_people.argsort(kind="stable")
    enrolled, starts = np.unique(entry_people[order], return_index=True)
    keep = len(search.probes) * len(enrolled) <= _MOST_KEPT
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

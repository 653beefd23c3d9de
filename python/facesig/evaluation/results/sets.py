"""Groups saved results by the trials that they ran, and explains why two can't be paired."""

import logging
from collections import Counter
from collections.abc import Sequence

from facesig.evaluation.results.saved import Saved

logger = logging.getLogger(__name__)

Row = dict[str, Saved]  # one set's results, by method

_TYPED = "{} holds figures but not their trials"
_OLD = "{} is in format 1, which kept too little for this test: evaluate it again"


def arrange(results: Sequence[Saved]) -> dict[str, Row]:
    """Group results by their trials. Two splits of one set get numbers to tell them apart."""
    named: list[list[Saved]] = []
    for saved in results:
        alike = (
            row for row in named if (row[0].set, row[0].condition) == (saved.set, saved.condition)
        )
        if row := next((row for row in alike if _same_trials(row[0], saved)), None):
            row.append(saved)
        else:
            named.append([saved])
    rows: list[list[Saved]] = []
    # A typed-in result or a score file says little about its set, so it joins a fuller result's
    # set, if exactly one fits.
    for row in sorted(named, key=lambda row: (row[0].typed, row[0].condition is None)):
        fitting = [other for other in rows if _fits(row, other)]
        fitting = [other for other in fitting if other[0].set == row[0].set] or fitting
        if len(fitting) != 1:
            rows.append(row)
            continue
        home = fitting[0]
        if row[0].condition is None and home[0].altered and row[0].set != home[0].set:
            logger.warning("%s is taken to be on %s", row[0].source, home[0].set)
        home += row
    rows.sort(key=lambda row: min(map(results.index, row)))
    shared, seen = Counter(row[0].set for row in rows), Counter[str]()
    sets = {}
    for row in rows:
        seen[name := row[0].set] += 1
        label = f"{name} #{seen[name]}" if shared[name] > 1 else name
        sets[label] = _by_method(sorted(row, key=results.index), name, alone=len(rows) == 1)
    return sets


def why_untested(saved: Saved, control: Saved, metric: str) -> str | None:
    """Say why a metric of two results in one set can't be tested; None if it can."""
    for one in (saved, control):
        if one.pairing is None:
            return (_TYPED if one.typed else _OLD).format(one.source)
        if metric not in one.pairing.metrics:
            return f"{one.source} has no {metric} for each person"
    assert saved.pairing
    assert control.pairing
    ours, theirs = (one.pairing.metrics[metric].unit for one in (saved, control) if one.pairing)
    if ours != theirs:
        return f"its {metric} is of {ours}, and the control's is of {theirs}"
    return saved.pairing.trials[ours].difference_from(control.pairing.trials[ours], ours)


def why_apart(saved: Saved, controls: Sequence[Saved]) -> str:
    """Say why a result shares its set with none of the control's results."""
    same = [control for control in controls if not saved.typed and _same_trials(saved, control)]
    if any(not _same_pixels(saved, control) for control in same):
        return f"the control ran these trials under another condition, as {same[0].set}"
    if same:
        names = " or ".join(repr(control.set) for control in same)
        return f"its trials fit more than one set: give evaluate --set-name {names}"
    near = [control for control in controls if control.set == saved.set]
    if not near and len(controls) > 1 and saved.condition is not None:
        return "the control has no result on this set"
    control = min(near or controls, key=lambda control: abs(control.size - saved.size))
    for one in (saved, control):
        if one.typed:
            return _TYPED.format(one.source)
    if not (saved.pairing and control.pairing):
        old = control if saved.pairing else saved
        return f"their trials differ in content or in order, and {_OLD.format(old.source)}"
    return next(
        filter(None, _differences(saved, control)), "one is a search, and one a list of pairs"
    )


def _differences(a: Saved, b: Saved) -> list[str | None]:
    assert a.pairing
    assert b.pairing
    theirs = b.pairing.trials
    return [
        own.difference_from(theirs[unit], unit)
        for unit, own in a.pairing.trials.items()
        if unit in theirs
    ]


def _same_trials(a: Saved, b: Saved) -> bool:
    return None in _differences(a, b) if a.pairing and b.pairing else a.digest == b.digest


def _same_pixels(a: Saved, b: Saved) -> bool:
    """Whether the conditions agree. Score files record none, and embeddings no margin."""
    if a.condition is None or b.condition is None:
        return True
    return a.condition == b.condition or (
        (a.embedded or b.embedded) and not (a.altered or b.altered)
    )


def _fits(row: Sequence[Saved], other: Sequence[Saved]) -> bool:
    ours, theirs = row[0], other[0]
    # A method that appears under two set names means two sets, unless one is a score file's
    # default.
    if ours.set != "scores" and {one.method for one in row} & {one.method for one in other}:
        return False
    if ours.typed:
        return ours.set == theirs.set
    return _same_trials(ours, theirs) and all(_same_pixels(ours, one) for one in other)


def _by_method(row: Sequence[Saved], name: str, *, alone: bool) -> Row:
    methods = Counter(saved.method for saved in row)
    # On one set, file names can tell equal method names apart. Over several that would be a guess.
    names = [saved.source if methods[saved.method] > 1 and alone else saved.method for saved in row]
    if len(set(names)) < len(names):
        twice = next(saved.method for saved in row if methods[saved.method] > 1)
        raise ValueError(
            f"{twice!r} has two results on {name}: tell them apart with evaluate's --name "
            "or --set-name"
        )
    return dict(zip(names, row, strict=True))

"""Reads every byte of a gallery's data files, and lists what is not as it was written."""

from collections.abc import Iterator

import numpy as np

from facesig._arrays import Ids
from facesig.gallery.disk.changes import is_interrupted, written
from facesig.gallery.disk.view import DiskView, int64s
from facesig.gallery.records import Problem


def check(view: DiskView) -> list[Problem]:
    state = view.state
    flags = view.arrays["live"][: state.slots, 0, 0].view(np.uint8)
    live = np.arange(state.slots) if view.live is None else np.flatnonzero(flags)
    problems = [problem for slots in view.steps(live) for problem in _entries(view, slots)]
    if np.count_nonzero(flags == 1) != state.size or flags.max(initial=0) > 1:
        problems.append(
            Problem(None, f"{view.path('live').name} does not flag {state.size} entries")
        )

    # What no entry owns must be zeros, which also proves that the removed ones are erased.
    erased = np.setdiff1d(np.flatnonzero(flags == 0), int64s(state.removed, 1))
    unclean = _unclean(view, np.setdiff1d(erased, live)) - {"ids"}
    spare = _unclean(view, np.arange(state.slots, state.capacity))
    if not is_interrupted(view):  # asked afterwards, since a writer may be adding there
        unclean |= spare
    owned = sum(int(view.records[field]["size"][live].sum()) for field in ("label", "origin"))
    if not (problems or state.pending) and np.count_nonzero(np.frombuffer(view.text, "u1")) > owned:
        unclean.add("text")
    names = sorted(view.path(part).name for part in unclean)
    return problems + [Problem(None, f"{name} has bytes that belong to no entry") for name in names]


def _entries(view: DiskView, slots: Ids) -> Iterator[Problem]:
    for what, sound in view.soundness(slots).items():
        for entry in view.ids[slots[~sound]].tolist():
            yield Problem(entry, f"its {what} fails its checksum")


def _unclean(view: DiskView, slots: Ids) -> set[str]:
    return {
        part
        for some in view.steps(slots)
        for part, rows in view.take(some).items()
        if written(rows).any()
    }

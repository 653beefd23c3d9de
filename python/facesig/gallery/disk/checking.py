"""Reads every byte of a gallery's data files, and lists what is not as it was written."""

from collections.abc import Iterator

import numpy as np

from facesig._arrays import Ids
from facesig.gallery.disk.changes import is_interrupted, written
from facesig.gallery.disk.stored import int64s
from facesig.gallery.disk.view import DiskView
from facesig.gallery.records import Problem


def check(view: DiskView) -> list[Problem]:
    problems = [found for slots in view.steps(view.flagged()) for found in _entries(view, slots)]
    if not view.flags_are_sound():
        problems.append(
            Problem(None, f"{view.path('live').name} does not flag {view.size} entries")
        )
    # Damage to an entry's record also makes its text seem to belong to nobody.
    unclean = unclean_parts(view) - ({"text"} if problems else set())
    names = sorted(view.path(part).name for part in unclean)
    return problems + [Problem(None, f"{name} has bytes that belong to no entry") for name in names]


def unclean_parts(view: DiskView) -> set[str]:
    """Name the files in which what no entry owns is not all zeros, as erasure leaves it."""
    state, live = view.state, view.flagged()
    erased = np.setdiff1d(np.arange(state.slots), np.r_[live, int64s(state.removed, 1)[:, 0]])
    unclean = _unclean(view, erased) - {"ids"}
    spare = _unclean(view, np.arange(state.slots, state.capacity))
    if not is_interrupted(view):  # asked afterwards, since a writer may be adding there
        unclean |= spare
    owned = sum(int(view.records[field]["size"][live].sum()) for field in ("label", "origin"))
    if not state.pending and np.count_nonzero(np.frombuffer(view.text, np.uint8)) > owned:
        unclean.add("text")
    return unclean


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

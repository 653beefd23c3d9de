"""Rebuilds a gallery's derived files: for a newer format, or after damage.

The caller holds the locks. Nothing is ever derived from a signature that fails its checksum.
"""

import numpy as np

from facesig import _formats
from facesig._arrays import Ids
from facesig.gallery.disk import changes
from facesig.gallery.disk.checking import unclean_parts
from facesig.gallery.disk.columns import Array, columns_of, encode
from facesig.gallery.disk.files import Files
from facesig.gallery.disk.stored import file_sizes
from facesig.gallery.disk.view import DiskView


def upgrade(view: DiskView) -> None:
    """Add the files that an older format lacks. Until the commit, they count as strays."""
    state = view.state._replace(version=_formats.CATALOGUE.version)
    added = {part: c for part, c in columns_of(state.space).items() if part not in view.columns}
    changes.require_room(view.folder, sum(file_sizes(state)[part] for part in added))
    with Files(view.folder, state, new=True) as files:
        files.mark()
        files.grow(added, state.capacity)
        for slots in view.steps(view.slots()):
            if (sound := slots[view.sound_signatures(slots)]).size:
                rows = _encoded(view, sound)
                for part, column in added.items():
                    files.put(part, column, sound, rows[part])
        changes.commit(view, files, state)


def repair_flags(view: DiskView) -> None:
    """Flag the entries again, if their records agree with the catalogue on how many there are."""
    in_use = view.records["label"]["size"] > 0  # a removed entry's record is zeros
    if not view.flags_are_sound() and np.count_nonzero(in_use) == view.size:
        with Files(view.folder, view.state) as files:
            files.mark()
            files.put("live", view.columns["live"], np.arange(len(in_use)), in_use[:, None])
            changes.commit(view, files, view.state)


def repair_codes(view: DiskView) -> None:
    """Rewrite damaged codes. If there are stray bytes, call for a compaction, which drops them."""
    state = view.state
    if unclean_parts(view):
        state = changes.forcing_compaction(state)
    with Files(view.folder, state) as files:
        files.mark()
        for slots in view.steps(view.slots()):
            sound = view.soundness(slots)
            if (bad := slots[sound["signature"] & ~sound["code"]]).size:
                rows = _encoded(view, bad)
                rows["records"]["checksum"][:, 0] = view.records["checksum"][bad]
                for part in view.columns.keys() & {
                    "coarse",
                    "fine",
                    "sketch",
                    "checksums",
                    "records",
                }:
                    files.put(part, view.columns[part], bad, rows[part])
        changes.commit(view, files, state)


def _encoded(view: DiskView, slots: Ids) -> dict[str, Array]:
    records = view.records[slots]
    return encode(view.signatures(slots), view.ids[slots], records["label"], records["origin"])

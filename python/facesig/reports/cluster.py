"""The contact sheet of `cluster`: the largest groups first, with what is doubtful about each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from facesig._files import StrPath
from facesig.gallery import Gallery
from facesig.matcher import PATCH_SCORE
from facesig.matchers.pool import Pool
from facesig.reports.page import write_page
from facesig.reports.thumbnails import thumbnails
from facesig.signatures import Signatures
from facesig.workflows.cluster import Clustering, Group, Member
from facesig.workflows.enrolment.layout import spread
from facesig.workflows.progress import Progress

# At about 3 kB a picture, these keep any archive's page under 15 MB.
MOST_GROUPS = 500
MOST_MEMBERS = 1500  # beside each group's best face
MOST_ALONE = 120
_TYPICAL, _DOUBTFUL = 20, 10  # of one group
_FEWEST, _LEAD = 2, 4  # a group may have this many times its even share of the room that is left
_POOLED = 256  # of a group's best faces, for its template
_BEST_SIDE, _SIDE = 128, 72


class Sheet(NamedTuple):
    """What the page shows of a group."""

    group: Group
    typical: list[Member]
    doubtful: list[Member]
    doubts: int
    nearest: Group | None
    likeness: float


def write_clustering(
    path: StrPath,
    clustering: Clustering,
    *,
    recipe: str,
    folders: Mapping[int, str] | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the page. `folders` gives the subfolder into which each group was sorted."""
    groups, room, sheets = clustering.groups, MOST_MEMBERS, []
    for group, (nearest, likeness) in zip(groups[:MOST_GROUPS], _nearest(groups), strict=True):
        others = group.members[1:]
        doubts = [member for member in reversed(others) if member.doubtful]
        sure = others[: len(others) - len(doubts)]
        share = max(_FEWEST, _LEAD * room // (min(len(groups), MOST_GROUPS) - group.number))
        doubtful = doubts[: min(_DOUBTFUL, share)]
        typical = spread(sure, min(_TYPICAL, share - len(doubtful)))
        room -= len(typical) + len(doubtful)
        sheets.append(Sheet(group, typical, doubtful, len(doubts), nearest, likeness))
    usable = [member for member in clustering.alone if not member.face.flaw]
    alone = sorted(usable, key=lambda m: m.face.box[0] - m.face.box[2])[:MOST_ALONE]
    small = [*alone, *(member for sheet in sheets for member in (*sheet.typical, *sheet.doubtful))]
    heads = {
        one.members[0].face: one.members[0] for s in sheets for one in (s.group, s.nearest) if one
    }
    wanted = [(m.path, m.face, _SIDE) for m in small]
    wanted += [(m.path, m.face, _BEST_SIDE) for m in heads.values()]
    write_page(
        path,
        "cluster.html",
        title="The people in these photos",
        clustering=clustering,
        sheets=sheets,
        alone=alone,
        flawed=len(clustering.alone) - len(usable),
        pictures=thumbnails(wanted, progress),
        folders=folders or {},
        recipe=recipe,
    )


def _nearest(groups: Sequence[Group]) -> list[tuple[Group | None, float]]:
    """Give each pictured group the other one whose template is most like its own."""
    if len(groups) < 2:
        return [(None, 0.0)] * len(groups)
    templates = Signatures.concat(
        Pool(Signatures.concat(m.face.signature for m in group.members[:_POOLED])).signature()
        for group in groups
    )
    gallery = Gallery()
    gallery.add(templates)
    hits = gallery.search(templates[:MOST_GROUPS], k=2, matcher=PATCH_SCORE)
    own = np.arange(len(hits.ids))
    at = own, (hits.ids[:, 0] == own).astype(np.intp)
    found = zip(hits.ids[at].tolist(), hits.scores[at].tolist(), strict=True)
    return [(groups[id_] if id_ >= 0 else None, score) for id_, score in found]

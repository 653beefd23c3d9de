"""The page of `cluster`, on which the user names groups and saves a names file for `enroll`."""

import hashlib
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facesig._files import StrPath
from facesig.gallery import Gallery
from facesig.gallery.records import Label
from facesig.matcher import PATCH_SCORE
from facesig.matchers.pool import Pool
from facesig.recipes import Face
from facesig.reports.page import write_page
from facesig.reports.thumbnails import thumbnails
from facesig.signatures import Signatures
from facesig.workflows.cache import SignatureCache
from facesig.workflows.cluster import Clustering, Group, Member
from facesig.workflows.cluster.names_file import folders_cell
from facesig.workflows.enrolment.layout import spread
from facesig.workflows.progress import Progress
from facesig.workflows.tags import NOBODY, FaceKey, face_keys

Record = dict[str, Any]

# The more faces, the smaller their pictures: up to so many faces, so many pixels a side.
_SIDES = (2_000, 128), (8_000, 88), (np.inf, 64)
_COVER = 1.5  # times that side, for a group's best face
_SAMPLE, _DOUBTFUL, _BEFORE_DOUBTFUL = 15, 3, 5  # of a group's faces, before "Show all"
_RESEMBLES = 0.3  # two groups' score, from which the page points from one to the other
_POOLED = 256  # of a group's best faces, for its template
_DATA = re.compile(rb'<script id="data" type="application/json">(.*?)</script>')


def write_clustering(
    path: StrPath,
    clustering: Clustering,
    *,
    recipe: str,
    gallery: StrPath,
    names: Iterable[Label | None] = (),
    searched: Sequence[Path] = (),
    folders: Mapping[int, str] | None = None,
    cache: SignatureCache | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the page.

    Args:
        gallery: the one that the page tells the user to enrol into.
        names: the gallery's people, whom the name boxes suggest.
        searched: the folders that were clustered, where `enroll` looks for a photo that has moved.
        folders: the subfolder into which each group was sorted, by the group's number.
    """
    cards = [card for group in clustering.groups for card in _cards(group)]
    faces = _faces(Path(path), cards, clustering.alone, cache, progress)
    singles = sorted(clustering.alone, key=lambda m: (bool(m.face.flaw), -_width(m.face)))
    data = {
        "groups": [
            {
                "number": group.number,
                "label": _label(group.label),
                "folder": (folders or {}).get(group.number),
                "faces": [faces[member.face] for member in _sample_first(group)],
                "tie": _tie(group),
                "nearest": nearest if score >= _RESEMBLES else None,
                "score": f"{score:.2f}",
            }
            for group, (nearest, score) in zip(cards, _nearest(cards), strict=True)
        ],
        "singles": [faces[member.face] for member in singles],
        "names": sorted({str(name) for name in names if name not in (None, NOBODY)}),
        "folders": folders_cell(searched),
        "gallery": shlex.quote(str(gallery)),
    }
    data["id"] = hashlib.sha256(json.dumps(data).encode()).hexdigest()
    write_page(
        path,
        "cluster.html",
        title="The people in these photos",
        scripts=["cluster_edits.js", "cluster.js"],
        clustering=clustering,
        data=data,
        recipe=recipe,
    )


def _cards(group: Group) -> list[Group]:
    """Show apart the groups that were given one name, so that a wrong one is renamed at once."""
    enrolled = {member.cluster for member in group.members if member.enrolled}
    sizes = Counter(member.cluster for member in group.members)
    parts: dict[int, list[Member]] = {
        number: [] for number, size in sizes.most_common() if number in enrolled - {-1} and size > 1
    }
    if len(parts) < 2:
        return [group]
    largest = next(iter(parts.values()))
    for member in group.members:
        parts.get(member.cluster, largest).append(member)
    return [replace(group, members=members) for members in parts.values()]


def _faces(
    page: Path,
    groups: Sequence[Group],
    alone: Sequence[Member],
    cache: SignatureCache | None,
    progress: Progress | None,
) -> dict[Face, Record]:
    """Describe every face. Decoding photos is slow, so the page's old pictures are used again."""
    members = [*alone, *(member for group in groups for member in group.members)]
    side = next(side for most, side in _SIDES if len(members) <= most)
    covers = {group.members[0].face for group in groups}
    keys = face_keys([(member.path, member.face) for member in members], cache)
    faces = {
        member.face: _record(member, key, round(side * _COVER) if member.face in covers else side)
        for member, key in zip(members, keys, strict=True)
    }
    old = _pictures_in(page)
    for record in faces.values():
        record["picture"] = old.get((record["id"], record["side"]))
    wanted = [(m.path, m.face, r["side"]) for m in members if not (r := faces[m.face])["picture"]]
    for face, picture in thumbnails(wanted, progress).items():
        faces[face]["picture"] = picture
    return faces


def _record(member: Member, key: FaceKey, side: int) -> Record:
    """`id` is the same for a face wherever its photo is, and `key` is its word in a names file."""
    flags = {"doubtful": member.doubtful, "enrolled": member.enrolled, "flaw": member.face.flaw}
    return {
        "id": str(key._replace(path=Path()) if key.picture else key),
        "key": str(key),
        "side": side,
    } | {name: value for name, value in flags.items() if value}


def _pictures_in(page: Path) -> dict[tuple[str, int], str]:
    try:
        found = _DATA.search(page.read_bytes()) if page.is_file() else None
        data = json.loads(found[1]) if found else {}
        faces = data["singles"] + [face for group in data["groups"] for face in group["faces"]]
        return {(face["id"], face["side"]): face["picture"] for face in faces}
    except (OSError, ValueError, KeyError, TypeError):  # another kind of page, or a damaged one
        return {}


def _sample_first(group: Group) -> list[Member]:
    """Put first what is worth checking: enrolled faces, typical ones and the most doubtful."""
    best, *others = group.members
    enrolled = [member for member in others if member.enrolled]
    typical = enrolled + spread([member for member in others if not member.doubtful], _SAMPLE)
    doubtful = [member for member in reversed(others) if member.doubtful][:_DOUBTFUL]
    order = [best, *typical[:_BEFORE_DOUBTFUL], *doubtful, *typical, *others]
    return list({member.face: member for member in order}.values())


def _label(label: Label | None) -> str:
    return "" if label is None else "nobody" if label == NOBODY else str(label)


def _tie(group: Group) -> list[str]:
    """Give the two known people between whom most of an unnamed group's faces are tied."""
    ties = Counter(tuple(sorted(map(str, member.tie))) for member in group.members)
    return list(ties.most_common(1)[0][0]) if group.label is None else []


def _width(face: Face) -> float:
    return face.box[2] - face.box[0]


def _nearest(groups: Sequence[Group]) -> list[tuple[int, float]]:
    """Give each group the index of the one whose template is most like its own, or -1."""
    if len(groups) < 2:
        return [(-1, 0.0)] * len(groups)
    templates = Signatures.concat(
        Pool(Signatures.concat(m.face.signature for m in group.members[:_POOLED])).signature()
        for group in groups
    )
    gallery = Gallery()
    gallery.add(templates)
    hits = gallery.search(templates, k=2, matcher=PATCH_SCORE)
    own = np.arange(len(hits.ids))
    at = own, (hits.ids[:, 0] == own).astype(np.intp)
    return list(zip(hits.ids[at].tolist(), hits.scores[at].tolist(), strict=True))

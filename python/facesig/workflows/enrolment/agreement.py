"""Tells, by their faces, which of the photos under one name are of one person."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from facesig._arrays import Flags, Floats, Ids
from facesig.calibration import Calibration
from facesig.decision import Rule, margins
from facesig.decision.copies import are_copies, copy_weights
from facesig.decision.offsets import Values
from facesig.matcher import PATCH_SCORE
from facesig.recipes import Face
from facesig.signatures import Signatures

# Two photos that were filed under one name get this much benefit of the doubt, in patch score.
SLACK = 0.05
_PROFILE = 40  # degrees of yaw, past which one person's photos often fail to match
_HARD = 0.001  # the vote of a turned or covered face, so it decides only if no face is plain


class Claim(NamedTuple):
    """A face that is given a name.

    Attributes:
        plain: it is frontal and uncovered, so that a mismatch means much.
        bond: faces with the same one, unless that is None, are known to be of one person.
    """

    signature: Signatures
    plain: bool = True
    bond: Hashable = None

    @classmethod
    def of(cls, face: Face, calibration: Calibration | None) -> "Claim":
        """Take a face, to be judged by a gallery's calibration if that has one."""
        signature = face.signature.with_calibration(calibration or face.signature.calibration)
        return cls(signature, is_plain(face))

    def is_calibrated(self) -> bool:
        """Tell whether there is a threshold to judge it by. If not, it matches nothing."""
        try:
            margins(self.signature, self.signature)
        except ValueError:
            return False
        return True


def is_plain(face: Face) -> bool:
    return not face.covered and abs(face.pose.yaw) <= _PROFILE


def matches(probes: Signatures, entries: Signatures, size: int, slack: float = 0) -> Flags:
    """Flag the `(q, n)` pairs that match; none, if there is no calibration to tell by."""
    try:
        return margins(probes, entries, size=max(size, 1), lenient=slack > 0) >= -slack
    except ValueError:
        return np.zeros((len(probes), len(entries)), np.bool_)


def components(links: Flags) -> Ids:
    """Number each row by the lowest row to which a chain of links leads."""
    links = links | links.T | np.eye(len(links), dtype=np.bool_)
    groups = np.arange(len(links))
    while ((lowest := np.where(links, groups, len(links)).min(axis=1)) < groups).any():
        groups = lowest[lowest]
    return groups


def people_among(claims: Sequence[Claim], held: Signatures | None = None) -> Ids:
    """Number the claims by person. With `held`, a last number is of the person enrolled."""
    new, count = Signatures.concat(claim.signature for claim in claims), len(claims)
    faces = new if held is None else Signatures.concat([held, new])
    enrolled = len(faces) - count
    people = _grown(faces, enrolled, matches(new, faces, len(faces) - 1, SLACK))
    people = np.r_[people[enrolled:], people[: min(enrolled, 1)]]
    links = people[:, None] == people
    first: dict[Hashable, int] = {}
    for row, claim in enumerate(claims):
        if claim.bond is not None:
            links[row, first.setdefault(claim.bond, row)] = True
    return components(links)


def _grown(faces: Signatures, enrolled: int, links: Flags) -> Ids:
    """Number faces by person. The first are one `enrolled` person's; `links` has the others' rows.

    A person grows by the faces that match one of their photos and resemble the others. A match
    alone is not enough, or one photo of a look-alike would let that one's relatives in.
    """
    people = np.where(np.arange(len(faces)) < enrolled, 0, -1)
    if not links.any():
        return np.where(people < 0, np.arange(len(faces)), people)
    links[:, enrolled:] |= links[:, enrolled:].T
    scores, degrees = PATCH_SCORE.scores(faces[enrolled:], faces), links.sum(axis=1)
    usual = Rule.of(faces.calibration, PATCH_SCORE, faces).usual
    # The enrolled person grows first, and then whoever has the most matches.
    for seed in [0] * bool(enrolled) + (enrolled + np.argsort(-degrees, kind="stable")).tolist():
        if seed >= enrolled and people[seed] >= 0:
            continue
        people[seed] = seed
        while True:
            own = np.flatnonzero(people == seed)
            rows = np.flatnonzero((people[enrolled:] < 0) & links[:, own].any(axis=1))
            if rows.size and usual:
                others = _resemblance(scores[np.ix_(rows, own)], faces[own])
                if np.isnan(others).all():  # a single picture: it takes the likeliest face first
                    rows = rows[[degrees[rows].argmax()]]
                else:
                    rows = rows[~(others < usual[1])]
            if not rows.size:
                break
            people[enrolled + rows] = seed
    return people


def _resemblance(scores: Floats, photos: Signatures) -> Values:
    """Give each face's mean score with the nearer half of the photos; NaN if there are none.

    The nearest photo and its copies are left out.
    """
    left_out = are_copies(photos[scores.argmax(axis=1)], photos) | ~np.isfinite(scores)
    ranked = -np.sort(np.where(left_out, np.inf, -scores), axis=1)
    nearer = np.arange(len(photos)) < np.count_nonzero(~left_out, axis=1, keepdims=True) / 2
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(nearer, ranked, 0).sum(axis=1) / nearer.sum(axis=1))


def leader(people: Ids, claims: Sequence[Claim]) -> int | None:
    """Give the person who has at least half of the pictures, and more than any other."""
    faces = Signatures.concat(claim.signature for claim in claims)
    weights = copy_weights(are_copies(faces, faces)) * [1 if c.plain else _HARD for c in claims]
    totals = np.bincount(people, weights, minlength=2).round(6)
    second, first = np.sort(totals)[-2:]
    return int(totals.argmax()) if first > second and 2 * first >= totals.sum() else None

"""Tells, by their faces, which of the photos under one name are of one person."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from facesig._arrays import Flags, Ids
from facesig.calibration import Calibration
from facesig.decision import margins
from facesig.recipes import Face
from facesig.signatures import Signatures

# Two photos that were filed under one name get this much benefit of the doubt, in patch score.
SLACK = 0.05
_PROFILE = 40  # degrees of yaw, past which one person's photos often fail to match
_HARD = 0.001  # the say of a turned or covered face: it counts only where there is no other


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
    signatures, count = Signatures.concat(claim.signature for claim in claims), len(claims)
    nodes, others = (count, count - 1) if held is None else (count + 1, count - 1 + len(held))
    links = np.zeros((nodes, nodes), np.bool_)
    if count > 1:
        links[:count, :count] = matches(signatures, signatures, others, SLACK)
    if held is not None:
        links[:count, count] = matches(signatures, held, others, SLACK).any(axis=1)
    first: dict[Hashable, int] = {}
    for row, claim in enumerate(claims):
        if claim.bond is not None:
            links[row, first.setdefault(claim.bond, row)] = True
    return components(links)


def leader(people: Ids, claims: Sequence[Claim]) -> int | None:
    """Give the person who has at least half of the photos, and more than any other."""
    weights = [1 if claim.plain else _HARD for claim in claims]
    totals = np.bincount(people, weights, minlength=2)
    second, first = np.sort(totals)[-2:]
    return int(totals.argmax()) if first > second and 2 * first >= totals.sum() else None

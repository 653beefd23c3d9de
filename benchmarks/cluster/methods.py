"""Published ways to group faces, each given every pair that matches by facesig's rule."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from infomap import Infomap
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

import facesig as fs
from facesig.decision import Rule
from facesig.decision.grouping import local_offsets
from facesig.gallery.clustering import by_content
from facesig.matcher import PATCH_SCORE

Matrix = NDArray[np.float64]
Groups = NDArray[np.integer[Any]]

_SWEEPS = 20


def graph(faces: fs.Signatures, threshold: float | None) -> tuple[Matrix, Matrix]:
    """Give each pair's margin, and its score if it matches or else 0."""
    scores = PATCH_SCORE.scores(faces, faces)
    rule = replace(
        Rule.of(faces.calibration, PATCH_SCORE, faces, threshold).corroborated(), size=len(faces)
    )
    side, sample = rule.side(faces), by_content(faces)
    local = local_offsets(faces, np.arange(len(faces)), side, sample, rule)
    margins = rule.margins(scores, faces, faces) - (local[:, None] + local) / 2
    margins = np.minimum(margins, margins.T).clip(-1)
    np.fill_diagonal(margins, -1)
    return margins, np.where(margins >= 0, scores, 0)


def components(margins: Matrix, weights: Matrix) -> Groups:
    """One link joins two groups, as in DBSCAN with two samples."""
    return connected_components(weights)[1]


def chinese_whispers(margins: Matrix, weights: Matrix) -> Groups:
    """Biemann 2006: in random order, each face takes the group that its links weigh most for."""
    rng, groups = np.random.default_rng(0), np.arange(len(weights))
    links = {face: np.flatnonzero(row) for face, row in enumerate(weights) if row.any()}
    for _ in range(_SWEEPS):
        for face in rng.permutation(list(links)):
            groups[face] = np.bincount(groups[links[face]], weights[face, links[face]]).argmax()
    return groups


def infomap(margins: Matrix, weights: Matrix) -> Groups:
    """Rosvall and Bergstrom 2008, by their own package."""
    flow, groups = Infomap(two_level=True, silent=True, num_trials=5), np.full(len(weights), -1)
    for one, other in np.argwhere(np.triu(weights)).tolist():
        flow.add_link(one, other, float(weights[one, other]))
    for face, module in flow.run().modules().items():
        groups[face] = module
    return groups


def average_linkage(margins: Matrix, weights: Matrix) -> Groups:
    """SciPy's, on all pairs: groups join while their mean margin is not negative."""
    return fcluster(linkage(squareform(1 - margins, checks=False), "average"), 1, "distance")


METHODS: dict[str, Callable[[Matrix, Matrix], Groups]] = {
    "connected components": components,
    "Chinese whispers": chinese_whispers,
    "Infomap": infomap,
    "plain average linkage": average_linkage,
}

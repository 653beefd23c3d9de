"""Runs the networks on a face's components, and hides those that are absent or covered."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from facesig.faces.sighting import Sighting
from facesig.recipes.components.locator import ComponentLocator
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import MARKS, WHISKERS, Chip, cut, hidden_shares
from facesig.recipes.recipe import Encoded

_MOST_HIDDEN = 0.35  # of a window's middle
_COVERED = -0.5  # below 0, since hiding a shadowed patch costs more than missing an occluder
_TURNED_AWAY = 60  # degrees of yaw past which the nose hides the far eye and brow
_LEFT, _RIGHT, _EYES, _MOUTH = [0, 2], [1, 3], [2, 3], 5


def encode(networks: Networks, locator: ComponentLocator, faces: Sequence[Sighting]) -> Encoded:
    chips = [locator.chip(face) for face in faces]
    return encode_chips(networks, chips, [face.pose.yaw for face in faces])


def encode_chips(networks: Networks, chips: Sequence[Chip], yaws: ArrayLike) -> Encoded:
    layout = networks.layout
    vectors, logits = networks.describe(np.array([cut(chip, layout) for chip in chips]))
    shares = np.array([hidden_shares(s.hidden, s.anchors, layout.windows) for s in chips])
    covered = logits[..., 0] < _COVERED
    if len(layout.windows) == 1:  # the whole face has nothing else to fall back on
        return Encoded(vectors, shares < 1)
    visible = ~covered & (shares < _MOST_HIDDEN)
    visible[:, WHISKERS] &= visible[:, _MOUTH] & (logits[:, WHISKERS, 1] > 0)
    # The pattern or the edge of an occluder could be taken for a mark.
    visible[:, MARKS] &= ~covered[:, 2:6].any(axis=1)
    visible[:, MARKS] &= [len(chip.marks) > 0 for chip in chips]
    visible[:, _LEFT] &= np.greater(yaws, -_TURNED_AWAY)[:, None]
    visible[:, _RIGHT] &= np.less(yaws, _TURNED_AWAY)[:, None]
    visible[:, MARKS] &= visible[:, :WHISKERS].any(axis=1)  # a mole alone is no face
    parts = [
        ("lower face",) * bool(row[_MOUTH]) + ("eyes",) * bool(row[_EYES].all()) for row in covered
    ]
    return Encoded(vectors, visible, None, parts)

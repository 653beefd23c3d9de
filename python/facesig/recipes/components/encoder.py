"""Runs the networks on a face's components, and hides those that are absent or covered."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from facesig.faces.sighting import Sighting
from facesig.recipes.components.finder import Finder
from facesig.recipes.components.networks import Networks
from facesig.recipes.components.windows import MARKS, WHISKERS, Sheet, cut, hidden_shares
from facesig.recipes.recipe import Encoded

_MOST_HIDDEN = 0.35  # of a window's middle
_COVERED = -0.5  # the logit: a shadow that passes for a cover costs more than a cover missed
_TURNED_AWAY = 60  # degrees of yaw past which the nose hides the far eye and brow
_LEFT, _RIGHT, _EYES, _MOUTH = [0, 2], [1, 3], [2, 3], 5


def encode(networks: Networks, finder: Finder, faces: Sequence[Sighting]) -> Encoded:
    sheets = [finder.sheet(face) for face in faces]
    return encode_sheets(networks, sheets, [face.pose.yaw for face in faces])


def encode_sheets(networks: Networks, sheets: Sequence[Sheet], yaws: ArrayLike) -> Encoded:
    layout = networks.layout
    vectors, logits = networks.describe(np.array([cut(sheet, layout) for sheet in sheets]))
    shares = np.array([hidden_shares(s.hidden, s.anchors, layout.windows) for s in sheets])
    covered = logits[..., 0] < _COVERED
    if len(layout.windows) == 1:  # the whole face has nothing else to fall back on
        return Encoded(vectors, shares < 1)
    visible = ~covered & (shares < _MOST_HIDDEN)
    visible[:, WHISKERS] &= visible[:, _MOUTH] & (logits[:, WHISKERS, 1] > 0)
    # A cover's print or its edge would pass for a mark.
    visible[:, MARKS] &= ~covered[:, 2:6].any(axis=1)
    visible[:, MARKS] &= [len(sheet.marks) > 0 for sheet in sheets]
    visible[:, _LEFT] &= np.greater(yaws, -_TURNED_AWAY)[:, None]
    visible[:, _RIGHT] &= np.less(yaws, _TURNED_AWAY)[:, None]
    visible[:, MARKS] &= visible[:, :WHISKERS].any(axis=1)  # a mole alone is no face
    parts = [
        ("lower face",) * bool(row[_MOUTH]) + ("eyes",) * bool(row[_EYES].all()) for row in covered
    ]
    return Encoded(vectors, visible, None, parts)

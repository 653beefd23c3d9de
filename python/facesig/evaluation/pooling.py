"""Pools a template's signatures into one: by medium first, so that a video counts as one photo."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from facesig._arrays import Flags, Floats
from facesig.datasets.records import Rows, Template, as_rows
from facesig.evaluation.trials import Signed
from facesig.signatures import Signatures

_NUMBERS_AT_ONCE = 1 << 23


def pool(templates: Sequence[Template], signed: Signed) -> Signed:
    """Average each patch, at unit length, over the images in which it is visible."""
    roles = [signed.as_probe]
    if not np.array_equal(signed.as_probe, signed.as_reference):
        roles.append(signed.as_reference)
    space = signed.signatures.space
    images = np.cumsum([sum(map(len, template.media)) for template in templates])
    batch = images * (space.patches * space.numbers) // _NUMBERS_AT_ONCE
    edges = [0, *(np.flatnonzero(np.diff(batch)) + 1), len(templates)]
    pooled = Signatures.concat(
        _pool(templates[start:end], signed.signatures, rows)
        for rows in roles
        for start, end in pairwise(edges)
    )
    rows = as_rows(np.where(pooled.visible.any(axis=1), np.arange(len(pooled)), -1))
    return Signed(pooled, rows[: len(templates)], rows[-len(templates) :])


def _pool(templates: Sequence[Template], signatures: Signatures, rows: Rows) -> Signatures:
    media = [(at, medium) for at, template in enumerate(templates) for medium in template.media]
    members = np.array([(m, rows[s]) for m, (_, medium) in enumerate(media) for s in medium])
    medium, row = members[members[:, 1] >= 0].T
    template = np.array([at for at, _ in media])
    some = signatures[row]

    def pooled(values: Floats, present: Flags) -> tuple[Floats, Flags]:
        return _mean(*_mean(values, present, medium, len(media)), template, len(templates))

    shown = np.where(some.visible[..., None], some.features, 0).astype(float)
    lengths = np.linalg.norm(shown, axis=2, keepdims=True)
    features, visible = pooled(
        (shown / np.where(lengths, lengths, 1)).astype(np.float32), some.visible
    )
    logits = some.attributes
    if logits is not None:
        logits = pooled(logits[:, None], np.ones((len(logits), 1), np.bool_))[0][:, 0]
    # The recipe's calibration is for single photos, so it is left behind.
    return Signatures(features, visible=visible, attributes=logits, recipe=signatures.recipe)


def _mean(values: Floats, present: Flags, group: Rows, groups: int) -> tuple[Floats, Flags]:
    """Average `(n, m, d)` values, which are zero where not `present`, within groups."""
    count, patches, numbers = values.shape
    member = csr_array((np.ones(count, np.float32), (group, np.arange(count))), (groups, count))
    sums = (member @ values.reshape(count, patches * numbers)).reshape(groups, patches, numbers)
    counts = member @ present.astype(np.float32)
    return sums / np.maximum(counts, 1)[..., None], counts > 0

"""Pools each of a data set's templates into one signature."""

from collections.abc import Sequence

import numpy as np

from facesig.datasets.records import Rows, Template, as_rows
from facesig.evaluation.trials import Signed
from facesig.matchers.pool import Pool
from facesig.signatures import Signatures


def pool(templates: Sequence[Template], signed: Signed) -> Signed:
    """Give the templates' signatures and rows, from those of their images."""
    roles = [signed.as_probe]
    if not np.array_equal(signed.as_probe, signed.as_reference):
        roles.append(signed.as_reference)
    pooled = Signatures.concat(
        _pooled(template, signed.signatures, rows) for rows in roles for template in templates
    )
    rows = as_rows(np.where(pooled.visible.any(axis=1), np.arange(len(pooled)), -1))
    return Signed(pooled, rows[: len(templates)], rows[-len(templates) :])


def _pooled(template: Template, signatures: Signatures, rows: Rows) -> Signatures:
    members = rows[[sample for medium in template.media for sample in medium]]
    media = np.repeat(np.arange(len(template.media)), list(map(len, template.media)))
    return Pool(signatures[members[members >= 0]], media[members >= 0]).signature()

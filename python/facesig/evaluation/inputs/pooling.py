"""Pools each of a data set's templates into one signature."""

from collections.abc import Sequence

import numpy as np

from facesig.datasets.records import Rows, Template, as_rows
from facesig.evaluation.protocols.trials import ItemSignatures
from facesig.matchers.pool import Pool
from facesig.signatures import Signatures


def pool(templates: Sequence[Template], extracted: ItemSignatures) -> ItemSignatures:
    """Give the templates' signatures and rows, from those of their images."""
    roles = [extracted.as_probe]
    if not np.array_equal(extracted.as_probe, extracted.as_reference):
        roles.append(extracted.as_reference)
    pooled = Signatures.concat(
        _pooled(template, extracted.signatures, rows) for rows in roles for template in templates
    )
    rows = as_rows(np.where(pooled.visible.any(axis=1), np.arange(len(pooled)), -1))
    return ItemSignatures(pooled, rows[: len(templates)], rows[-len(templates) :])


def _pooled(template: Template, signatures: Signatures, rows: Rows) -> Signatures:
    members = rows[[sample for medium in template.media for sample in medium]]
    media = np.repeat(np.arange(len(template.media)), list(map(len, template.media)))
    return Pool(signatures[members[members >= 0]], media[members >= 0]).signature()

"""One module for each kind of benchmark: which trials it runs, and how they are scored."""

from typing import Any

import numpy as np

from facesig.datasets import records
from facesig.evaluation.protocols.attributes import AttributePrediction
from facesig.evaluation.protocols.base import Protocol
from facesig.evaluation.protocols.identification import Identification
from facesig.evaluation.protocols.scores import GivenScores
from facesig.evaluation.protocols.strangers import StrangerSearch
from facesig.evaluation.protocols.templates import TemplateSplits
from facesig.evaluation.protocols.verification import Verification

_PROTOCOLS: dict[type, type[Protocol[Any]]] = {
    records.Scores: GivenScores,  # before Pairs, which it extends
    records.Pairs: Verification,
    records.Search: Identification,
    records.Templates: TemplateSplits,
    records.Attributes: AttributePrediction,
    records.Strangers: StrangerSearch,
}


def protocol_for(dataset: records.Dataset) -> Protocol[Any]:
    protocol = next((one for kind, one in _PROTOCOLS.items() if isinstance(dataset, kind)), None)
    if protocol is None:
        raise TypeError(f"dataset must come from facesig.datasets, not {dataset!r}")
    names, people = np.unique([item.person for item in dataset.items], return_inverse=True)
    return protocol(dataset, names.tolist(), records.as_rows(people))

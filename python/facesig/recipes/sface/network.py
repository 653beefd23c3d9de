"""The pretrained SFace, as a trunk and a last layer that is split by cell."""

from typing import NamedTuple

from facesig.networks.cells import cell_shares, last_layer
from facesig.networks.graph import Graph
from facesig.networks.models import SFACE
from facesig.networks.runner import pretrained_graph


class Split(NamedTuple):
    trunk: Graph  # from crops to the last map
    cells: Graph  # from that map to each cell's share of the embedding


def pretrained() -> Split:
    graph = pretrained_graph(SFACE)
    last = last_layer(graph)
    assert last
    return Split(graph.between(graph.inputs, [last.map]), cell_shares(graph, last.linear, 7))

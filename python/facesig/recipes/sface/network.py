"""SFace, or a network like it, as a trunk and a last layer that is split by cell."""

from typing import NamedTuple

from facesig.faces.align import SIZE
from facesig.networks.engines.runner import pretrained_graph
from facesig.networks.graphs.cells import cell_shares, last_layer
from facesig.networks.graphs.graph import Graph
from facesig.networks.models import SFACE


class Split(NamedTuple):
    trunk: Graph  # from crops to the last map
    cells: Graph  # from that map to each cell's share of the embedding


def pretrained() -> Split:
    return split(pretrained_graph(SFACE), 7)


def split(graph: Graph, cells: int) -> Split:
    """Split a network whose last map has this many cells a side."""
    last = last_layer(graph)
    assert last
    trunk = graph.between(graph.inputs, [last.map]).taking(3, SIZE, SIZE)
    return Split(trunk, cell_shares(graph, last.linear, cells))

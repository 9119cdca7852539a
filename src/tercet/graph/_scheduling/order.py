"""The order in which a graph folds the updates of finished nodes, whichever its scheduler is."""

from collections.abc import Sequence

from tercet.graph._model.definition import Graph
from tercet.graph._scheduling import independent, superstep
from tercet.graph._scheduling.graph_state import NodeRun


def in_order(graph: Graph, node_runs: Sequence[NodeRun]) -> list[NodeRun]:
    return sorted(node_runs, key=(superstep if graph.superstep else independent).fold_order)

"""Recognising an unnamed graph's turns after a change to its first node has changed its name.

The default name is `graph-` and the first node. So an earlier name is that of a node which the
graph still has. Another program's graph could have that name too, so each unnamed graph records
where its nodes are defined. A later one takes over the name only if it still has all of those.
"""

from __future__ import annotations

import weakref

from tercet._dsl.identity import home_of
from tercet._journal import codec
from tercet.graph._model.definition import Graph
from tercet.graph._types import START
from tercet.stores._protocol import Put, Store

_NODES = "graph nodes:"
#: By store, the workflows of the graphs that this process has recorded there.
RECORDED: weakref.WeakKeyDictionary[Store, weakref.WeakSet[object]] = weakref.WeakKeyDictionary()


def homes_of(graph: Graph) -> list[list[str]]:
    """Each node's name, and a digest of where its function is defined."""
    return [
        [name, home_of(node.spec.callee.function) if node.spec.callee else ""]
        for name, node in graph.nodes.items()
    ]


def recording(graph: Graph) -> Put:
    return Put(_NODES + graph.name, codec.to_text(homes_of(graph)))


def former_names(graph: Graph, store: Store) -> list[str]:
    """It blocks."""
    own = homes_of(graph)
    candidates = {f"{_NODES}graph-{name}" for name in graph.nodes if name != START}
    return [
        each.name.removeprefix(_NODES)
        for each in store.documents(_NODES)
        if each.name in candidates and all(node in own for node in codec.from_text(each.text))
    ]

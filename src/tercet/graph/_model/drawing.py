"""Drawings of a graph, made from the definition that runs."""

from __future__ import annotations

import importlib.util
import re
from typing import Any, NamedTuple

import attrs

from tercet.graph._model.definition import Graph
from tercet.graph._types import END, START


class Edge(NamedTuple):
    source: str
    target: str
    #: The edge's label.
    data: str | None = None
    conditional: bool = False


@attrs.frozen
class Drawing:
    """What `get_graph()` returns. What tercet does not draw itself needs langchain-core."""

    #: Each node's name, with remarks on how it runs.
    nodes: dict[str, list[str]]
    edges: list[Edge]
    #: By node, what langchain-core's drawings show under its name.
    metadata: dict[str, dict[str, Any]] = attrs.Factory(dict)

    def to_langchain(self) -> Any:
        """The same drawing as langchain-core's `Graph`."""
        from langchain_core.runnables import graph

        nodes = {
            name: graph.Node(name, name, None, self.metadata.get(name) or None)
            for name in self.nodes
        }
        edges = {
            edge[:2]: graph.Edge(*edge._replace(data=edge.data if edge.conditional else None))
            for edge in self.edges
        }
        return graph.Graph(nodes, sorted(edges.values(), key=_langgraph_order))

    def to_json(self, **options: Any) -> Any:
        return self.to_langchain().to_json(**options)

    def draw_png(self, *args: Any, **options: Any) -> Any:
        return self.to_langchain().draw_png(*args, **options)

    def draw_mermaid_png(self, **options: Any) -> Any:
        """By default, langchain-core sends the drawing to a web service to have it rendered."""
        return self.to_langchain().draw_mermaid_png(**options)

    def print_ascii(self) -> None:
        print(self.draw_ascii())

    def draw_mermaid(self, **options: Any) -> str:
        """langchain-core's drawing, which takes `options`, or tercet's if that is not installed."""
        if options or importlib.util.find_spec("langchain_core"):
            return str(self.to_langchain().draw_mermaid(**options))
        return self.to_mermaid()

    def to_mermaid(self) -> str:
        ids = {name: _mermaid_id(name) for name in self.nodes}
        lines = ["graph TD;"]
        for name, remarks in self.nodes.items():
            text = _mermaid_text(name) + "".join(f"<br/><i>{_mermaid_text(r)}</i>" for r in remarks)
            shape = f'(["{text}"])' if name in (START, END) else f'("{text}")'
            lines.append(f"\t{ids[name]}{shape}")
        for edge in self.edges:
            arrow = "-.->" if edge.conditional else "-->"
            label = "" if edge.data is None else f'|"{_mermaid_text(edge.data)}"|'
            lines.append(f"\t{ids[edge.source]} {arrow}{label} {ids[edge.target]};")
        return "\n".join(lines) + "\n"

    def draw_ascii(self) -> str:
        """Each node, and under it its edges: `-->` is always taken, and `..>` may be."""
        leaving: dict[str, list[Edge]] = {name: [] for name in self.nodes}
        for edge in self.edges:
            leaving[edge.source].append(edge)
        lines = []
        for name, remarks in self.nodes.items():
            lines.append(f"[{name}]" + (f"  ({', '.join(remarks)})" if remarks else ""))
            for edge in leaving[name]:
                corner = "`" if edge is leaving[name][-1] else "|"
                label = "" if edge.data is None else f"  ({edge.data})"
                lines.append(
                    f"  {corner}{'..>' if edge.conditional else '-->'} {edge.target}{label}"
                )
        return "\n".join(lines) + "\n"


def _langgraph_order(edge: Any) -> tuple[bool, str, str]:
    return edge.target == END and not edge.conditional, edge.source, edge.target


def draw(graph: Graph, xray: bool | int = False) -> Drawing:
    """`xray` is how many levels of subgraphs to show the insides of, or True for all."""
    nodes: dict[str, list[str]] = {}
    metadata: dict[str, dict[str, Any]] = {}
    edges: list[Edge] = []
    for name, node in graph.nodes.items():
        spec = node.spec
        remarks = {
            "subgraph": node.subgraph,
            "deferred": node.defer,
            "runs for each trigger": node.join == "any",
            f"locks {' '.join(sorted(spec.locks))}": spec.locks,
            "stops before": name in graph.interrupt_before,
            "stops after": name in graph.interrupt_after,
            "routes anywhere": any(router.ends is None for router in spec.routers),
        }
        nodes[name] = [remark for remark, holds in remarks.items() if holds]
        stops = ",".join(when for when in ("before", "after") if remarks[f"stops {when}"])
        extra = {"defer": node.defer, "__interrupt": stops}
        metadata[name] = {**spec.metadata, **{key: it for key, it in extra.items() if it}}
        own = [Edge(name, target) for target in spec.edges]
        own += [Edge(name, barrier.target, "all") for barrier in node.barriers]
        routes = (*(path for router in spec.routers for path in router.paths), *node.destinations)
        routes += node.handler.destinations if node.handler else ()
        own += [Edge(name, target, label, True) for target, label in routes]
        edges += dict.fromkeys(own or [Edge(name, END, conditional=bool(spec.routers))])
    drawing = Drawing(nodes | {END: []}, edges, metadata)
    for name, node in graph.nodes.items() if xray else ():
        if node.subgraph is not None:
            inner = draw(node.subgraph.graph, xray is True or xray - 1)
            drawing = _expanded(drawing, name, inner)
    return drawing


def _expanded(outer: Drawing, name: str, inner: Drawing) -> Drawing:
    """Replace the node `name` with the nodes of its subgraph, each named "name:node"."""
    edges, first, last = inner.edges, START, END
    sources, targets = [edge.source for edge in edges], [edge.target for edge in edges]
    # The subgraph's own START and END are left out where one plain node can stand for them.
    entry = edges[sources.index(START)].target
    if sources.count(START) == 1 and targets.count(entry) == 1 and entry != END:
        first, edges = entry, [edge for edge in edges if edge.source != START]
    if targets.count(END) == 1:
        final = sources[targets.index(END)]
        if sources.count(final) == 1 and final != START:
            last, edges = final, [edge for edge in edges if edge.target != END]
    kept = [each for each in inner.nodes if each not in {START, END} - {first, last}]
    edges = [
        *(
            edge._replace(
                source=f"{name}:{last}" if edge.source == name else edge.source,
                target=f"{name}:{first}" if edge.target == name else edge.target,
            )
            for edge in outer.edges
        ),
        *(
            Edge(f"{name}:{it.source}", f"{name}:{it.target}", it.data, it.conditional)
            for it in edges
        ),
    ]
    nodes = {each: remarks for each, remarks in outer.nodes.items() if each != name}
    return Drawing(
        nodes | {f"{name}:{each}": inner.nodes[each] for each in kept},
        edges,
        outer.metadata | {f"{name}:{each}": it for each, it in inner.metadata.items()},
    )


def _mermaid_id(name: str) -> str:
    if name in ("end", "graph", "subgraph", "class", "classDef", "click", "style", "flowchart"):
        return f"{name}_"
    return re.sub(r"[^A-Za-z0-9_]", lambda match: f"_{ord(match[0]):x}_", name)


def _mermaid_text(text: str) -> str:
    return re.sub(r'["<>&#`\n]', lambda match: f"#{ord(match[0])};", text)

"""Drawings of a graph, made from the definition that runs."""

from __future__ import annotations

import re
from typing import NamedTuple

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
    """What `get_graph()` returns."""

    #: Each node's name, with remarks on how it runs.
    nodes: dict[str, list[str]]
    edges: list[Edge]

    def draw_mermaid(self) -> str:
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


def draw(graph: Graph) -> Drawing:
    nodes: dict[str, list[str]] = {}
    edges: list[Edge] = []
    for name, node in graph.nodes.items():
        body = node.body
        remarks = {
            "subgraph": node.subgraph,
            "deferred": node.defer,
            "runs for each trigger": node.join == "any",
            f"locks {' '.join(sorted(body.locks))}": body.locks,
            "stops before": name in graph.interrupt_before,
            "stops after": name in graph.interrupt_after,
            "routes anywhere": any(router.ends is None for router in body.routers),
        }
        nodes[name] = [remark for remark, holds in remarks.items() if holds]
        own = [Edge(name, target) for target in body.edges]
        own += [Edge(name, barrier.target, "all") for barrier in node.barriers]
        routes = (*(path for router in body.routers for path in router.paths), *node.destinations)
        own += [Edge(name, target, label, True) for target, label in routes]
        edges += dict.fromkeys(own or [Edge(name, END, conditional=bool(body.routers))])
    return Drawing(nodes | {END: []}, edges)


def _mermaid_id(name: str) -> str:
    if name in ("end", "graph", "subgraph", "class", "classDef", "click", "style", "flowchart"):
        return f"{name}_"
    return re.sub(r"[^A-Za-z0-9_]", lambda match: f"_{ord(match[0]):x}_", name)


def _mermaid_text(text: str) -> str:
    return re.sub(r'["<>&#`\n]', lambda match: f"#{ord(match[0])};", text)

"""The inspector's routes for a graph: its picture, with what happened, and its checkpoints."""

from __future__ import annotations

import collections
import typing
from collections.abc import Sequence
from typing import Any

from starlette.responses import Response

from tercet import Run
from tercet._engine import extension
from tercet._errors import InvalidArgument, UnknownName
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet.graph._model.definition import Graph
from tercet.graph._model.drawing import draw
from tercet.graph._threads.node_history import Mark, NodeHistory, earlier_marks, read_graph_run
from tercet.graph._threads.state_at import dump_values
from tercet.graph._threads.workflow import GraphWorkflow
from tercet.graph._types import END, START
from tercet.server._node_states import NodeStates, State
from tercet.server._replies import reply, shown
from tercet.server._requests import Exchange
from tercet.stores._protocol import Store


def graph_of(run: Run[Any]) -> Graph | None:
    workflow = extension.workflow_of(run)
    return workflow.graph if isinstance(workflow, GraphWorkflow) else None


def _known_graph(run: Run[Any]) -> Graph:
    if (graph := graph_of(run)) is None:
        raise UnknownName(f"This server has no graph named {run.workflow!r}.")
    return graph


async def graph(exchange: Exchange) -> Response:
    """A run's graph and state, at present or at the checkpoint with a `step`."""
    run = await exchange.run("step")
    known, now = _known_graph(run), extension.clock_time(exchange.client)
    # A thread's first checkpoint has the step -1.
    step = -1 if exchange.request.query_params.get("step") == "-1" else exchange.integer("step")

    def read(store: Store) -> Json:
        with extension.reporting_damage(run.id):
            graph_run = read_graph_run(known, store, extension.row_of(run))
            whole, marks = graph_run.history()
            mark = next((each for each in marks if each.step == step), None)
            if mark is None and step is not None:
                raise InvalidArgument(f"Run {run.id!r} has no checkpoint with the step {step}.")
            history = whole if mark is None else graph_run.history(step)[0]
            states = NodeStates(graph_run.stored, now, mark and mark.seq)
            return {
                "picture": _picture(known, [(history, False)], [whole], states),
                "checkpoints": [_checkpoint(each) for each in marks],
                "state": shown(codec.plain(dump_values(known, graph_run.values(step)))),
            }

    return reply(await extension.with_store(run, read))


async def earlier_checkpoints(exchange: Exchange) -> Response:
    """Those of the turns before this one in its thread."""
    run = await exchange.run()
    known, row = _known_graph(run), extension.row_of(run)
    marks = await extension.with_store(run, lambda store: earlier_marks(known, store, row))
    return reply({"checkpoints": [_checkpoint(each) for each in marks]})


def _checkpoint(mark: Mark) -> Json:
    nodes = ", ".join("start" if name == START else name for name in mark.nodes)
    label = {"loop": f"after {nodes}", "input": "new input", "update": "an edit", "fork": "a fork"}
    return {"run": mark.run, "step": mark.step, "seq": mark.seq, "label": label[mark.source]}


def _picture(
    graph: Graph,
    histories: Sequence[tuple[NodeHistory, bool]],
    whole: Sequence[NodeHistory],
    states: NodeStates,
) -> Json:
    """A graph, with the sum of what happened in these runs of it.

    Each of the `histories` comes with whether it is over. The routes in `whole`, which goes on to
    the present, are all drawn, so that the picture keeps its layout from checkpoint to checkpoint.
    """
    counts: dict[str, collections.Counter[State]] = collections.defaultdict(collections.Counter)
    inner: dict[str, list[tuple[NodeHistory, bool]]] = collections.defaultdict(list)
    taken: collections.Counter[tuple[str, str]] = collections.Counter()
    for history, is_over in histories:
        taken += history.routes
        for number, state in states.of(history, is_over).items():
            name = history.node_runs[number].node
            counts[name][state] += 1
            if number in history.inner:
                has_ended = state in ("finished", "failed", "cancelled")
                inner[name].append((history.inner[number], has_ended))
    drawing = draw(graph)
    routes = dict.fromkeys(route for history in whole for route in history.routes)
    edges = {edge[:2]: edge for edge in drawing.edges}
    unknown = {source for source, _ in routes.keys() - edges.keys()}
    nodes = []
    for name, remarks in drawing.nodes.items():
        node, inside = graph.node(name), None
        if any(router.ends is None for router in node.spec.routers) or node.undeclared_routes:
            unknown.add(name)
        if name in unknown and END not in node.successors:
            # A drawing leads a node to the end if it knows of no other route.
            edges.pop((name, END), None)
        if node.subgraph is not None and node.subgraph.workflow is not None:
            remarks = [*remarks, "runs as a child run"]
        elif node.subgraph is not None:
            later = [
                each
                for history in whole
                for number, each in history.inner.items()
                if history.node_runs[number].node == name
            ]
            inside = _picture(node.subgraph.graph, inner[name], later, states)
        ordered = [(each, counts[name][each]) for each in typing.get_args(State)]
        nodes.append(
            {
                "name": name,
                "remarks": remarks,
                "counts": [(state, count) for state, count in ordered if count],
                "has_other_routes": name in unknown,
                "inside": inside,
            }
        )
    return {
        "nodes": nodes,
        "edges": [
            {
                "source": route[0],
                "target": route[1],
                "label": edges[route].data if route in edges else None,
                "conditional": route not in edges or edges[route].conditional,
                "taken": taken[route],
            }
            for route in edges | routes
            if drawing.nodes.keys() >= set(route)
        ],
    }

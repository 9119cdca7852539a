"""What passes between a graph and a subgraph that is one of its nodes."""

from __future__ import annotations

import functools
import itertools
import uuid
from collections.abc import Callable
from typing import Any, TypedDict

import attrs

from tercet._journal.codec import Json, unhide
from tercet._journal.commands import digest
from tercet.graph._execution.node import as_commands, interpret, with_defaults, with_locked
from tercet.graph._model.definition import Graph, Node
from tercet.graph._model.sameness import began_in_version_1
from tercet.graph._model.stamps import Ambients, Stamp
from tercet.graph._scheduling.base import Underway
from tercet.graph._scheduling.graph_state import GraphState, NodeOutcome, NodeRun
from tercet.graph._types import Command, Values


class GraphEnding(TypedDict, total=False):
    """How a graph ended, for its parent."""

    #: Its final state, and its nodes' own updates in order.
    values: Values
    updates: list[Values]
    waited: bool
    #: From `Command(graph=Command.PARENT)`. It takes the place of the rest.
    parent: NodeOutcome


@attrs.define
class Progress:
    """How far a subgraph has got. Another attempt at it goes on from there."""

    #: If it runs in its parent's run: its graph state, its nodes' updates so far, and the progress
    #: of its own subgraphs by node run.
    graph_state: GraphState | None = None
    kept: list[Values] = attrs.Factory(list)
    inner: dict[int, Progress] = attrs.Factory(dict)
    #: If this was read from a thread: the updates before `kept`. See `_threads/earlier_updates.py`.
    earlier: list[Values] | None = None
    #: If it is spawned: the id of its latest child run.
    child: str | None = None
    #: The same, but only while that run is being waited for.
    live_child: str | None = None
    #: The values of the graph around it when it began, if this was read from a thread.
    given: Values | None = None
    #: What it had under way, until it is taken up after a restart of the turn.
    underway: Underway | None = None


def without_run_options(arguments: Json) -> Json:
    """A subgraph's stored arguments, but for its limits, which a later call may change."""
    (updates, how), _ = arguments
    return [updates, {key: part for key, part in unhide(how["subgraph"]).items() if key != "rules"}]


def steady_ids(key: str) -> Callable[[], str]:
    """A generator of ids that are the same in the run, in a replay and in a reader."""
    numbers = itertools.count()
    return lambda: str(uuid.UUID(digest(key, str(next(numbers)), size=16), version=4))


def input_for(
    parent: Graph,
    node: Node,
    node_run: NodeRun,
    state: Values,
    key: str,
    stamp: Stamp | None,
    saved: dict[str, Any] | None = None,
    has_defaults: bool = True,
) -> list[Values]:
    """`stamp` is for the default factories of the two states. `saved` is from `Memory.recall`."""
    assert node.subgraph is not None
    outer, inner = parent.schema, node.subgraph.graph.schema
    who = f"The input of subgraph {node_run.node!r}"
    if node_run.batch:
        updates = inner.updates_in(with_locked(node_run.arg, node.spec, state), who)
    else:
        make = outer.state.defaults if outer.state else dict
        defaults = make() if stamp is None else Ambients(stamp, {}).call("", make)
        updates = [defaults | state]
    new_id = steady_ids(key)
    given = []
    for update in updates:
        known = {k: v for k, v in update.items() if inner.input is None or k in inner.input.fields}
        # A key with the same reducer in both is in its stored form already.
        raw = {
            key: value
            for key, value in known.items()
            if node_run.batch or inner.reducers.get(key) is not outer.reducers.get(key)
        }
        given.append(known | inner.prepare(raw, who, new_id))
    if not has_defaults:
        return given
    values = inner.initial() | saved["values"] if saved else inner.initial()
    seed = functools.partial(with_defaults, inner, values, given, new_id, True)
    return seed() if stamp is None else Ambients(stamp, {}).call("inner", seed)


def outcome_for(
    node: Node, ending: GraphEnding, state: Values, key: str, stored: bool, in_subgraph: bool
) -> NodeOutcome:
    """Shared keys that the parent reduces get each update, and the others their final value."""
    assert node.subgraph is not None
    outer, inner = node.spec.schema, node.subgraph.graph.schema
    if "parent" in ending:
        commands = as_commands(ending["parent"])
    else:
        values = ending["values"]
        written = dict.fromkeys(key for update in ending["updates"] for key in update)
        shared = [
            key
            for key in written
            if (outer.open or key in outer.fields)
            and (inner.output is None or key in inner.output.fields)
            and key in values
        ]
        reduced = {key for key in shared if outer.folds(key, values[key])}
        updates = [{key: values[key] for key in shared if key not in reduced}]
        updates += [{k: v for k, v in each.items() if k in reduced} for each in ending["updates"]]
        commands = [Command(update=update) for update in updates if update]
    in_subgraph = in_subgraph and not began_in_version_1()
    new_id = steady_ids(f"{key}:out")
    outcome = interpret(
        node.spec, commands, state, None, new_id, stored=stored, in_subgraph=in_subgraph
    )
    if ending.get("waited"):
        outcome["waited"] = True
    return outcome

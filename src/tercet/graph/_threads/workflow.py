"""The workflow that a graph compiles to, and the ways in which a graph can be part of a run.

The workflow's second argument says which: a thread's turn, a subgraph as a child run, or else an
ordinary run with an optional config. A graph that is called from a workflow or a task joins that
run instead.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import attrs

from tercet._dsl.context import current, perform
from tercet._dsl.runtime import uuid4
from tercet._dsl.tasks import Task
from tercet._dsl.workflows import Workflow, WorkflowHooks
from tercet._engine.extension import DEFAULT_QUEUE
from tercet._errors import InvalidArgument
from tercet._journal import codec
from tercet._journal.commands import RunWorkflow
from tercet._journal.entries import INPUT_TASK
from tercet.graph._execution.config import CALLING, GraphCall, merge_configs, run_options_of
from tercet.graph._execution.graph_runner import GraphRunner, refuse_parent
from tercet.graph._execution.journaled import JournaledRunner
from tercet.graph._execution.node import new_id, read_input
from tercet.graph._execution.node_context import NODE_CONTEXT
from tercet.graph._execution.place import NOWHERE
from tercet.graph._execution.recovered_calls import (
    EngineTask,
    call_behind,
    hand_down,
    inherited_call,
)
from tercet.graph._execution.subgraphs import GraphEnding, steady_ids
from tercet.graph._model.definition import Graph
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._threads.called_graphs import GraphInNode, TurnMemory
from tercet.graph._threads.known_graphs import remember
from tercet.graph._threads.load_turn import load_turn
from tercet.graph._threads.naming import former_names, homes_of
from tercet.graph._threads.recovery import RecoverContext, recovered_call
from tercet.graph._threads.resume_child import find_predecessor
from tercet.graph._threads.spawned import LoadedChild, load_child, run_child
from tercet.graph._threads.stored import THREAD
from tercet.graph._threads.turn import CONTROL, LoadedTurn, run_turn
from tercet.stores._protocol import RunRow, Store


class GraphWorkflow(Workflow[..., Any]):
    graph: Graph
    #: Whether the name is a default, which two graphs may share by accident.
    unnamed = False
    recover_context: RecoverContext = None

    def _former_names(self, store: Store) -> Collection[str]:
        return former_names(self.graph, store) if self.unnamed else ()

    def recover_with(self, recover_context: RecoverContext) -> None:
        self.recover_context = recover_context
        if recover_context is not None:
            hand_down(self)

    def recover_call(self, store: Store, row: RunRow) -> GraphCall | None:
        if not row.group.startswith(THREAD):
            return None
        return recovered_call(self.graph, store, row, self.recover_context)

    @functools.cached_property
    def subgraph_on_a_queue(self) -> str | None:
        """The name of a subgraph, at any depth, that only the workers of some queue execute."""
        return next(_on_queues(self.graph), None)

    def _check_namesake(self, other: Workflow[..., Any]) -> None:
        super()._check_namesake(other)
        rival = isinstance(other, GraphWorkflow) and _code_of(other.graph) != _code_of(self.graph)
        if self.unnamed and rival:
            raise InvalidArgument(
                f"Two different graphs have the default name {self.name!r}, and an engine finds a "
                "run's graph by its name. Give each its own, with compile(name=...)."
            )

    def _functions(self) -> Sequence[object]:
        return _functions_of(self.graph)

    def _modules(self) -> Collection[str]:
        return _modules_of(self.graph)

    def _dump_arguments(
        self, args: Sequence[Any], kwargs: dict[str, Any], secrecy: codec.Secrecy | None = None
    ) -> codec.Json:
        if args and isinstance(args[0], dict):
            args = [self.graph.schema.with_secrets(args[0]), *args[1:]]
        data = super()._dump_arguments(args, kwargs, secrecy)
        if len(args) > 1 and isinstance(args[1], Mapping) and "subgraph" not in args[1]:
            # A config often has API keys in it. Any worker may take the run, so it is stored.
            data[0][1] = {"~hidden": data[0][1]}
        return data


def _on_queues(graph: Graph) -> Iterator[str]:
    for name, node in graph.nodes.items():
        if node.subgraph is not None:
            if node.subgraph.queue not in (None, DEFAULT_QUEUE):
                yield name
            yield from _on_queues(node.subgraph.graph)


def hidden_keys(graph: Graph) -> frozenset[codec.HiddenKey]:
    """The state keys that the graph or any of its subgraphs hides."""
    inner = (node.subgraph.graph for node in graph.nodes.values() if node.subgraph is not None)
    return graph.schema.hidden_keys.union(*map(hidden_keys, inner))


def _functions_of(graph: Graph) -> list[object]:
    functions: list[object] = []
    for node in graph.nodes.values():
        if node.subgraph is not None:
            functions += _functions_of(node.subgraph.graph)
        elif node.spec.callee is not None:
            functions.append(node.spec.callee.function)
    return functions


def _modules_of(graph: Graph) -> set[str]:
    # A built-in method, such as a list's `append`, has None for its module.
    modules = (getattr(each, "__module__", None) for each in _functions_of(graph))
    return {graph.home, *filter(None, modules)}


def _code_of(graph: Graph) -> list[object]:
    """Equal for two graphs that were built alike from the same functions."""
    return [
        (
            name,
            node.successors,
            node.spec.callee and node.spec.callee.function,
            [router.callee.function for router in node.spec.routers],
            node.subgraph and _code_of(node.subgraph.graph),
        )
        for name, node in graph.nodes.items()
    ]


def graph_workflow(
    graph: Graph, name: str, begun: Callable[[GraphRunner], None] | None = None
) -> GraphWorkflow:
    """Make the graph's workflow. A replay can pass `begun` to be given the `GraphRunner`."""

    async def run_graph(input: Any = None, how: Any = None) -> Any:
        if isinstance(how, LoadedTurn | LoadedChild):
            current("A graph").shared.set_graph_call(how.call)
            if isinstance(how, LoadedTurn):
                return await run_turn(graph, how)
            return await run_child(graph, input, how, begun)
        call = GraphCall(merge_configs(how), store=graph.store)
        ending = await run_in_workflow(
            graph, input, run_options_of(graph, call.config), call, begun
        )
        output = graph.schema.result(ending["values"], False)
        return dict(output) if isinstance(output, dict) else output

    def prepare(store: Store, row: RunRow, args: list[Any]) -> list[Any]:
        how = args[1] if len(args) > 1 and isinstance(args[1], dict) else {}
        if "turn" in how:
            call = _call_for(workflow, store, row, how["turn"].get("metadata"))
            return [None, load_turn(graph, store, row, how["turn"], call)]
        if how.get("subgraph"):
            return [args[0], load_child(graph, store, row, how, _call_for(workflow, store, row))]
        return args

    workflow = GraphWorkflow(run_graph, name=name, channels=graph.channels)
    workflow.graph = graph
    remember(graph)
    workflow._hooks = WorkflowHooks(
        prepare,
        find_predecessor,
        _capture_call,
        workflow._former_names,
        frozenset({CONTROL}),
        functools.partial(hand_down, workflow),
    )
    workflow._hidden_keys = hidden_keys(graph)
    for field in graph.schema.fields.values():
        codec.expect(field.hint)
    return workflow


def _capture_call() -> Callable[[], object]:
    """A subgraph on an executor gets its caller's config and context too."""
    return functools.partial(_set_call, CALLING.get())


def _set_call(calling: tuple[str, GraphCall] | None) -> None:
    CALLING.set(calling)


def _call_for(
    workflow: GraphWorkflow, store: Store, row: RunRow, metadata: dict[str, Any] | None = None
) -> GraphCall:
    """The call that is executing this run, or what is known of it if a worker has the run."""
    graph, calling = workflow.graph, CALLING.get()
    if calling is not None and calling[0] == row.group:
        call = calling[1]
    else:
        inherited = None if row.parent is None else inherited_call(store, row)
        call = inherited or workflow.recover_call(store, row) or GraphCall(merge_configs())
        call.config.setdefault("metadata", metadata or {})
    lacks_store = call.store is None and graph.store is not None
    return attrs.evolve(call, store=graph.store) if lacks_store else call


async def run_in_workflow(
    graph: Graph,
    input: Any,
    run_options: RunOptions,
    call: GraphCall,
    begun: Callable[[GraphRunner], None] | None = None,
) -> GraphEnding:
    key = uuid4().hex
    current("A graph").shared.hide_keys(hidden_keys(graph))
    updates = read_input(graph.schema, input, graph.schema.initial(), steady_ids(key))
    runner = GraphRunner.begin(graph, updates, run_options, call, JournaledRunner(), key=key)
    if begun is not None:
        begun(runner)
    ending = await runner.run()
    refuse_parent(ending)
    return ending


@Task
async def _keep(updates: Any) -> Any:
    return updates


_keep_input: Task[..., Any] = _keep.options(name=INPUT_TASK, check_args=False)


async def run_in_task(
    graph: Graph, input: Any, run_options: RunOptions, call: GraphCall, root: int
) -> GraphEnding:
    """The graph gets a machine of its own, in the run of the task that calls it."""
    context = current("A graph")
    context.shared.hide_keys(hidden_keys(graph))
    node_context = NODE_CONTEXT.get()
    is_own = call.listener is not (node_context and node_context.call.listener)
    if is_own and call.listener is not None and isinstance(context, EngineTask):
        context.relay_while(call.listener.is_being_read)
        call.listener.on_read = context.relay_for
    place = node_context.place if node_context else NOWHERE
    # A plain task is not given its node's config, so the thread's id is only in the turn's call.
    place.memory_for(graph, (call_behind(context) or call).config, True)
    in_node, ready = None, None
    if node_context and isinstance(memory := place.memory, TurnMemory) and memory.notes(graph):
        in_node = GraphInNode(graph, input, run_options, call, node_context, memory)
        ready = None if in_node.reads_thread else in_node.beginning("")
    else:
        updates = read_input(graph.schema, input, graph.schema.initial(), new_id)

    async def nested() -> Any:
        # A task that runs again may pass other input, such as a later time. Keep the first input.
        ending = await (in_node.run(_keep_input, ready) if in_node else _keep_input(updates))
        if isinstance(ending, list):
            runner = GraphRunner.begin(
                graph, ending, run_options, call, JournaledRunner(), key=uuid4().hex, root=root
            )
            ending = await runner.run()
        if graph.schema.output is not None:
            ending["values"] = graph.schema.output.pick(ending["values"])
        return ending

    workflow = Workflow(nested, name=f"{graph.name}.invoke", channels=graph.channels)
    # The input is not compared, but it does tell concurrent calls apart, as do the graph's nodes.
    command = RunWorkflow(workflow.name, [[], {}], workflow, ((input, homes_of(graph)), {}))
    ending: GraphEnding = await perform(context, command)
    return ending

"""`GraphRunner` carries out a scheduler's decisions, with a branch for each live node run.

In a run this is workflow code, so it is deterministic, and does everything durable through its
`NodeRunner`. A branch continues with one of the nodes that it has triggered, so a chain of nodes
needs only one branch.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, Protocol

from tercet._dsl.attempts import Timeout, run_attempts
from tercet._dsl.concurrency import reraise
from tercet._dsl.logs import log_failed_attempt
from tercet._dsl.options import Retry, retry_delay
from tercet._dsl.primitives import CancelScope, Library, Nursery
from tercet._dsl.runtime import unix_time
from tercet._journal import codec
from tercet._journal.codec import safe_repr
from tercet._journal.commands import digest
from tercet.graph._execution import subgraphs
from tercet.graph._execution.chunks import Reporter
from tercet.graph._execution.config import GraphCall, run_options_of
from tercet.graph._execution.langchain import trace_of
from tercet.graph._execution.node import add_edges, add_targets, targets_of
from tercet.graph._execution.node_context import NodeContext, task_id
from tercet.graph._execution.place import Place
from tercet.graph._execution.subgraphs import GraphEnding, Progress
from tercet.graph._execution.timeouts import timed_out
from tercet.graph._model.definition import Graph, Node
from tercet.graph._model.sameness import began_in_version_1, follows_rule
from tercet.graph._model.schema import Schema
from tercet.graph._model.stamps import Stamp, is_stamping, stamp_at
from tercet.graph._model.state_classes import ROOT
from tercet.graph._scheduling.base import RunOptions, Underway, restore_node_runs
from tercet.graph._scheduling.folding import Preview
from tercet.graph._scheduling.graph_state import (
    GraphState,
    NodeOutcome,
    NodeRun,
    Stage,
    StateChange,
    add_stamp,
)
from tercet.graph._scheduling.independent import Independent
from tercet.graph._scheduling.superstep import Superstep
from tercet.graph._types import (
    START,
    GraphDrained,
    GraphRecursionError,
    Interrupt,
    InvalidUpdateError,
    NodeError,
    RetryPolicy,
    Values,
    fields_of,
)

#: How the id of a breakpoint's question ends.
BREAKPOINT = "-breakpoint"
#: How it ends if the node was stopped by a `RunControl`. The next call lets it go on, likewise.
DRAINED = f"-drained{BREAKPOINT}"
INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_NOTHING = contextlib.nullcontext()


class NodeRunner(Protocol):
    """Where a graph's nodes run: as the tasks of a run, or directly."""

    #: Whether results are encoded. If so, each task's options provide its retries and timeout.
    stored: bool
    #: Whether this is a thread's turn, which journals its changes and can be edited from outside.
    is_thread: bool

    @property
    def library(self) -> Library:
        """`trio` or `anyio`."""

    @property
    def is_live(self) -> bool: ...

    def open_group(self) -> contextlib.AbstractAsyncContextManager[Nursery]: ...

    def slots(self, key: str, count: int) -> Any:
        """Something to pass to `execute`, so that only `count` nodes execute at once."""

    def execute(
        self, node: Node, node_context: NodeContext, slots: Any
    ) -> Awaitable[NodeOutcome]: ...

    def ask(self, question: str, value: Any) -> Awaitable[Any]: ...

    def spawn(
        self, node: Node, updates: list[Values], child: dict[str, Any], progress: Progress
    ) -> Awaitable[GraphEnding]:
        """Run a subgraph as a child run. Only a node runner that is `stored` is asked to."""

    def continues_subgraphs(self) -> bool:
        """False only where a run is replayed that began its subgraphs afresh at each attempt."""

    def mark_failure(self, name: str, error: Exception, *, refuses_result: bool = False) -> None:
        """The graph has met an error that no node raised. A retry of the run comes back here."""

    def is_retried(self, name: str) -> bool:
        """Whether a retry of the run has come back to the failure with this name."""

    def note(self, path: tuple[int, ...], changes: list[StateChange]) -> None: ...

    def count(self, change: int) -> None:
        """Report that the number of branches has changed by this much."""

    def between_steps(self, runner: GraphRunner, outcome: NodeOutcome) -> Awaitable[None] | None:
        """A node has finished, and those that follow are about to start."""


def as_retry(policy: RetryPolicy) -> Retry:
    initial, factor, longest, attempts, jitter, _ = policy
    return Retry(attempts, initial, factor, longest, jitter, policy.covers)


class GraphRunner:
    def __init__(
        self,
        graph: Graph,
        graph_state: GraphState,
        run_options: RunOptions,
        call: GraphCall,
        node_runner: NodeRunner,
        key: str,
        root: int = 0,
        parent: tuple[GraphRunner, NodeRun] | None = None,
    ) -> None:
        """`key` names this run of the graph. `root` is the outermost node run that it is in."""
        self.graph, self.graph_state, self.call, self.node_runner = (
            graph,
            graph_state,
            call,
            node_runner,
        )
        self.scheduler = (Superstep if graph.superstep else Independent)(
            graph, graph_state, run_options
        )
        #: The ids of the node runs that lead from the workflow's own graph to this one.
        self.path: tuple[int, ...] = (*parent[0].path, parent[1].id) if parent else ()
        graph_state.path = self.path
        self.place: Place = parent[0].place.within(parent[1].node, key) if parent else Place(key)
        #: The runners of its subgraphs, by node run.
        self.children: dict[int, GraphRunner] = {}
        #: The progress of its unfinished subgraphs, by node run.
        self.progress: dict[int, Progress] = {}
        #: By path, the previews that its turn had noted for its graphs when it was loaded.
        self.previews: Mapping[tuple[int, ...], Preview] = parent[0].previews if parent else {}
        if self.path in self.previews:
            graph_state.preview = self.previews[self.path]
        #: By `answers_key`, what nodes were answered in an earlier turn or attempt of their graph.
        self.earlier_answers: dict[str, list[Any]] = parent[0].earlier_answers if parent else {}
        #: The route of `START`, if it is known already.
        self.entry: list[str] | None = None
        self.branches = 0
        self._key, self._root, self._parent = key, root, parent
        self._reporter = self._new_reporter()
        self._ending = GraphEnding()
        self._error: Exception | None = None
        #: Set by `run`.
        self._group: Nursery
        self._unstarted: collections.deque[NodeRun] = collections.deque()
        #: By node run, the cancel scope of its branch; by question, that of its wait.
        self._scopes: dict[int, CancelScope | None] = {}
        self._asking: dict[str, CancelScope] = {}
        #: By the key of a node's run, its timeout, unless a task's options provide that.
        self._timeouts: dict[str, Timeout] = {}
        #: By the same key, the number of an attempt after the first, or 0 while one is awaited.
        self._attempts: dict[str, int] = {}
        #: By node run, its answers so far, while it is at a point that a restart can return to.
        self._restartable: dict[int, list[Any]] = {}
        #: The same, for the node runs that have yet to be taken up after a restart.
        self._restored: dict[int, list[Any]] = {}
        #: By node run, the state that an interrupted LangGraph graph began with.
        self.first_states: dict[int, Values] = {}
        self._set_slots()

    def _new_reporter(self) -> Reporter | None:
        listener, stored = self.call.listener, self.node_runner.stored
        if not listener:
            return None
        return Reporter(
            listener, self.graph, self.call.namespace, stored, self.graph_state, self.call.config
        )

    def rebind(self, call: GraphCall) -> None:
        """A later call continues the thread, whose turn is in memory with no node running."""
        self.call = call
        self._reporter = self._new_reporter()
        # What happened under an earlier call, which may have had no stream, is not to be reported.
        self.scheduler.wrote = self.scheduler.halted = False
        for child in self.children.values():
            child.rebind(call.within(child.graph, child.call.namespace[-1]))

    def _set_slots(self) -> None:
        bounds = [self.graph.max_parallel, self.scheduler.run_options.get("concurrency")]
        self._slots: Any = self._parent[0]._slots if self._parent else None
        if any(bounds) and (self.graph.max_parallel or not self._parent):
            self._slots = self.node_runner.slots(self._key, min(filter(None, bounds)))

    @classmethod
    def begin(
        cls,
        graph: Graph,
        updates: list[Values],
        run_options: RunOptions,
        call: GraphCall,
        node_runner: NodeRunner,
        saved: dict[str, Any] | None = None,
        **place: Any,
    ) -> GraphRunner:
        """A runner for a graph that starts with this input, from nothing or from a saved state."""
        graph_state = GraphState.load(graph.schema, saved) if saved else GraphState(graph.schema)
        graph_state.log = [] if node_runner.is_thread else None
        graph_state.begin(updates, keep_barriers=False)
        graph_state.checkpoint("input")
        return cls(graph, graph_state, run_options, call, node_runner, **place)

    def key_of(self, node_run: NodeRun) -> str:
        return f"{self._key}/{node_run.id}"

    @property
    def reporter(self) -> Reporter | None:
        return self._reporter if self._reporter and self.node_runner.is_live else None

    async def run(
        self,
        underway: Underway | None = None,
        meanwhile: contextlib.AbstractContextManager[None] = _NOTHING,
    ) -> GraphEnding:
        """Run to the end. The first error cancels the other branches, and is raised bare.

        After a restart, pass what `underway` gave before it. Nodes run inside `meanwhile`.
        """
        started = (
            self._take_up(underway) if underway else self._decide_or_fail(self.scheduler.start)
        )
        with meanwhile:
            async with self.node_runner.open_group() as self._group:
                self.branches = 1
                await self._branch(self.launch(started, report=not underway))
        if self._error is not None:
            reraise(self._error)
        self._ending["values"] = self.graph_state.values
        if self.scheduler.kept is not None:
            self._ending["updates"] = self.scheduler.kept
        return self._ending

    def decide(self, method: Callable[..., Any], *args: Any) -> Any:
        """Call a scheduler's method, then journal and stream its changes, even if it raised."""
        scheduler, log = self.scheduler, self.graph_state.log
        try:
            return method(*args)
        finally:
            if log:
                self.node_runner.note(self.path, log)
                log.clear()
            if scheduler.dropped:
                self._cancel_dropped()
            if self._reporter is not None:
                if (reporter := self.reporter) and scheduler.wrote:
                    reporter.values(self.graph_state.values)
                if reporter and scheduler.halted:
                    reporter.stopped()
                scheduler.wrote = scheduler.halted = False

    def _cancel_dropped(self) -> None:
        for node_run in self.scheduler.dropped:
            if scope := self._scopes.get(node_run.id):
                scope.cancel()
        self.scheduler.dropped.clear()

    def launch(
        self, started: list[NodeRun], keep: bool = True, report: bool = True
    ) -> NodeRun | None:
        """Start a branch for each node run. With `keep`, return the first for the caller to run."""
        if report and (reporter := self._reporter and self.reporter):
            for each in started:
                if each.stage is Stage.RUNNING and each.node != START:
                    reporter.started(each, self.key_of(each))
            if any(each.stage is Stage.AT_BREAKPOINT for each in started):
                self._report_up(lambda reporter, runner, node_run: reporter.stopped(), started[0])
        for each in started[keep:]:
            self.branches += 1
            self.node_runner.count(1)
            self._unstarted.append(each)
            self._group.start_soon(self._new_branch)
        return started[0] if keep and started else None

    def _report_up(
        self, report: Callable[[Reporter, GraphRunner, NodeRun], None], node_run: NodeRun
    ) -> None:
        """Tell this graph's stream and those of the graphs around it."""
        if reporter := self.reporter:
            report(reporter, self, node_run)
            if self._parent is not None:
                self._parent[0]._report_up(report, self._parent[1])

    async def _new_branch(self) -> None:
        # Outside a machine trio starts tasks in a random order, and nodes should start in theirs.
        await self._branch(self._unstarted.popleft())

    async def _branch(self, node_run: NodeRun | None) -> None:
        is_thread = self.node_runner.is_thread
        try:
            with (
                self.node_runner.library.CancelScope()
                if is_thread
                else contextlib.nullcontext() as scope
            ):
                while node_run is not None and node_run.id in self.graph_state.node_runs:
                    current = node_run
                    self._scopes[current.id] = scope
                    try:
                        node_run = await self._step(current)
                    except Exception as error:
                        self._fail(current, error)
                        break
                    finally:
                        del self._scopes[current.id]
                        self._restartable.pop(current.id, None)
        finally:
            self.branches -= 1
            # The last branch is not counted out, since the graph's caller continues in it.
            if self.branches:
                self.node_runner.count(-1)

    def _fail(self, node_run: NodeRun, error: Exception) -> None:
        if self._error is None:
            self._error = error
            live = node_run.id in self.graph_state.node_runs and node_run.stage is not Stage.DONE
            if live and node_run.spent <= self.scheduler.limit:
                self.decide(self.graph_state.fail, node_run, safe_repr(error))
                if reporter := self.reporter:
                    reporter.ended(node_run, self.key_of(node_run), error=error)
        self._group.cancel_scope.cancel()

    def abort(self, error: Exception) -> None:
        """Fail the graph with an error that no node is to blame for."""
        self._error = self._error or error
        self._group.cancel_scope.cancel()

    def _decide_or_fail(self, method: Callable[..., Any], *args: Any) -> Any:
        """Like `decide`, for a decision that may fail the run, as the recursion limit does."""
        try:
            return self.decide(method, *args)
        except Exception as error:
            is_too_deep = isinstance(error, GraphRecursionError)
            self.node_runner.mark_failure("", error, refuses_result=not is_too_deep)
            # No task is to blame, so a thread goes on in a new turn, which may have other limits.
            self.node_runner.note((), [["stuck"]])
            raise

    async def _step(self, node_run: NodeRun) -> NodeRun | None:
        """Carry out one node run, and return the one that this branch goes on with, if any."""
        scheduler = self.scheduler
        if node_run.stage is Stage.AT_BREAKPOINT:
            question = self._question(node_run, "") + BREAKPOINT
            await self._ask(question, {"breakpoint": node_run.node})
            return self.launch(self._decide_or_fail(scheduler.release, node_run))
        if node_run.spent > scheduler.limit:
            self._decide_or_fail(scheduler.check_depth, node_run)

        node = self.graph.node(node_run.node)
        whole, recorded = None, node.spec.callee is not None
        try:
            if recorded:
                outcome = await self._run_node(node, node_run)
            elif node_run.node == START:
                outcome = await self._route(node, node_run, {}, node_run.arg)
            else:
                outcome, whole = await self._subgraph(node, node_run)
        except Exception as error:
            if node.handler is None:
                raise
            self.progress.pop(node_run.id, None)
            failure, recorded = NodeError(node_run.node, error), True
            outcome = await self._run_node(node.handler, node_run, error=failure)
        # The scheduler may have dropped this node run while its task was finishing.
        if node_run.id not in self.graph_state.node_runs:
            return None
        if "parent" in outcome:
            self._ending["parent"] = outcome["parent"]
            self._group.cancel_scope.cancel()
            return None
        if self._reporter and node_run.node != START and (reporter := self.reporter):
            reporter.finished(node_run, self.key_of(node_run), outcome, whole)
        started = self._decide_or_fail(scheduler.finish, node_run, outcome, recorded)
        if "waited" in outcome:
            self._ending["waited"] = True
        if "finish" in outcome:
            self._group.cancel_scope.cancel()
        if self._error is not None:
            return None
        if started and (pause := self.node_runner.between_steps(self, outcome)) is not None:
            await pause
        return self.launch(started)

    # Running one node.

    async def _run_node(
        self,
        node: Node,
        node_run: NodeRun,
        updates: list[Values] | None = None,
        stamp: Stamp | None = None,
        error: NodeError | None = None,
    ) -> NodeOutcome:
        """Run a node's task, and again after each of its interrupts."""
        answers = self._restored.pop(node_run.id, None)
        if answers is not None and node_run.question is not None:
            self._restartable[node_run.id] = answers
            answers += await self._await_answer(node_run, *node_run.question)
        elif answers is None and self.earlier_answers:
            earlier = self.earlier_answers.pop(answers_key(self.key_of(node_run), bool(error)), ())
            answers = [*earlier] if earlier and follows_rule("keep answers") else None
        answers = answers or []
        # A restart would lose the outcome that is being routed, or the error that is being handled.
        if updates is None and node is self.graph.nodes.get(node_run.node):
            self._restartable[node_run.id] = answers
        else:
            self._restartable.pop(node_run.id, None)
        outcome: NodeOutcome
        first_state = node_run.state
        if self.first_states:
            first_state = self.first_states.get(node_run.id, first_state)
        try:
            while True:
                node_context = NodeContext(
                    node.spec,
                    self.call,
                    self.key_of(node_run),
                    self._root or node_run.id,
                    self.graph_state.step + 1,
                    node_run.state,
                    self.node_runner.stored,
                    [node_run.arg] if node_run.batch else None,
                    updates,
                    answers,
                    stamp,
                    remaining=self.scheduler.limit - node_run.spent,
                    error=error,
                    place=self.place,
                    first_state=first_state,
                )
                if (node.retry or node.timeout) and (
                    len(node.retry) > 1 or not self.node_runner.stored
                ):
                    outcome = await self._run_attempts(
                        node,
                        node_context.key,
                        self.node_runner.execute,
                        node,
                        node_context,
                        self._slots,
                    )
                else:
                    outcome = await self.node_runner.execute(node, node_context, self._slots)
                if node_run.id not in self.graph_state.node_runs:
                    return outcome
                if "drained" in outcome:
                    await self._ask(
                        self._question(node_run, "") + DRAINED, {"drained": node_run.node}
                    )
                    continue
                if "interrupt" not in outcome:
                    if self.first_states:
                        self.first_states.pop(node_run.id, None)
                    return outcome
                if node.spec.callee is not None and node.spec.callee.is_langgraph:
                    self.first_states[node_run.id] = first_state
                if "refused" in outcome:
                    answers.pop()
                number = len(answers) if error is None else f"handler {len(answers)}"
                answers += await self._interrupt(node_run, outcome["interrupt"][0], number)
        except BaseException:
            if answers:
                self.earlier_answers[answers_key(self.key_of(node_run), bool(error))] = answers
            raise

    async def _run_attempts(
        self, node: Node, key: str, attempt: Callable[..., Any], *args: Any
    ) -> Any:
        """Apply the node's retry policies and timeout, where no task's options provide them."""
        node_runner = self.node_runner

        def attempt_number(number: int) -> Any:
            if number > 1:
                self._attempts[key] = number
            return attempt(*args)

        def delay_after(number: int, error: Exception) -> float | None:
            self._attempts[key] = 0
            policy = next((each for each in node.retry if each.covers(error)), None)
            delay = None if policy is None else retry_delay(as_retry(policy), number, error, key)
            if delay is not None and not node_runner.stored:
                log_failed_attempt("", node.spec.name, number, codec.dump_error(error), delay)
            return delay

        def is_extended(number: int, error: Exception) -> bool:
            # The attempt's deadline has passed for good, so a retry of the run needs a new attempt.
            if node_runner.is_retried(f"{key} {number}"):
                return True
            node_runner.mark_failure(f"{key} {number}", error)
            return False

        timeout, library = None, node_runner.library
        if node.timeout is not None and (node.subgraph or not node_runner.stored):
            timeout = Timeout(
                functools.partial(timed_out, node.spec), node.timeout, library, is_extended
            )
            self._timeouts[key] = timeout
        try:
            first = self._attempts.get(key, 1)
            return await run_attempts(attempt_number, delay_after, timeout, library, first)
        finally:
            self._attempts.pop(key, None)
            self._timeouts.pop(key, None)

    def _count_question(self, change: int) -> None:
        """Stop the timeouts of the nodes around this graph while it has a question open.

        They start again after the last answer, as that of a plain node does after its interrupt.
        """
        if self._parent is None or began_in_version_1():
            return
        outer, node_run = self._parent
        if timeout := outer._timeouts.get(outer.key_of(node_run)):
            timeout.count_pause(change)
        outer._count_question(change)

    async def _route(
        self, node: Node, node_run: NodeRun, outcome: NodeOutcome, updates: list[Values]
    ) -> NodeOutcome:
        """Add the route of a node that has no function. Only routers need a task."""
        if self.node_runner.stored:
            add_stamp(outcome, self.graph.schema, updates, self.key_of(node_run))
        if node_run.node == START and self.entry is not None:
            return {**outcome, "goto": list(self.entry)}
        if not node.spec.routers:
            return add_edges(outcome, node.spec)
        routed = await self._run_node(node, node_run, updates, outcome.get("stamp"))
        add_targets(outcome, node.spec, targets_of(routed), "is routed", check=False)
        return outcome

    async def _subgraph(self, node: Node, node_run: NodeRun) -> tuple[NodeOutcome, Values | None]:
        assert node.subgraph is not None
        key, state = self.key_of(node_run), node_run.state
        stored, nested = self.node_runner.stored, self.scheduler.kept is not None
        graph, name = node.subgraph.graph, "|".join((*self.place.names, node_run.node))
        memory = self.place.memory_for(graph, self.call.config, stored)
        with memory.using(name, key, graph) if memory else contextlib.nullcontext():
            is_new = node_run.id not in self.progress
            saved = await memory.recall(name, key) if memory and is_new else None
            stamp = stamp_at(unix_time(), key) if stored and is_stamping() else None
            updates = subgraphs.input_for(self.graph, node, node_run, state, key, stamp, saved)
            ending: GraphEnding = await self._run_attempts(
                node, key, self._attempt_subgraph, node, node_run, updates, saved
            )
        if (graph_state := self.progress.pop(node_run.id).graph_state) and memory:
            memory.save(name, graph_state)
        outcome = self._decide_or_fail(
            subgraphs.outcome_for, node, ending, state, key, stored, nested
        )
        whole = None
        if self._reporter and "parent" not in ending:
            output = node.subgraph.graph.schema.result(ending["values"], self.node_runner.stored)
            schema = self.graph.schema
            output = {ROOT: output} if schema.is_single else output
            whole = {key: output[key] for key in output if schema.open or key in schema.fields}
        return await self._route(node, node_run, outcome, outcome.get("updates", [])), whole

    async def _attempt_subgraph(
        self, node: Node, node_run: NodeRun, updates: list[Values], saved: dict[str, Any] | None
    ) -> GraphEnding:
        assert node.subgraph is not None
        graph, key = node.subgraph.graph, self.key_of(node_run)
        call = self.call.within(graph, f"{node_run.node}:{task_id(key)}")
        run_options = self._run_options_for(graph)
        place: dict[str, Any] = {"key": key, "root": self._root or node_run.id}
        progress = self.progress.setdefault(node_run.id, Progress())
        if node.subgraph.workflow is not None and self.node_runner.stored:
            child = {"place": place, "rules": run_options, "namespace": list(call.namespace)}
            return await self.node_runner.spawn(node, updates, child, progress)
        place["parent"] = self, node_run
        underway, progress.underway = progress.underway, None
        if progress.graph_state is not None and self.node_runner.continues_subgraphs():
            if underway:
                restore_node_runs(progress.graph_state, underway)
            runner = GraphRunner(
                graph, progress.graph_state, run_options, call, self.node_runner, **place
            )
            if not underway:
                runner.scheduler.renew(run_options)
        else:
            runner = GraphRunner.begin(
                graph, updates, run_options, call, self.node_runner, saved, **place
            )
            if saved and runner.graph_state.log:
                runner.graph_state.log.insert(0, ["recall"])
            progress = self.progress[node_run.id] = Progress(runner.graph_state)
        runner.scheduler.kept, runner.progress = progress.kept, progress.inner
        self.children[node_run.id] = runner
        try:
            ending = await runner.run(underway)
            if trace := trace_of(self.call):
                trace.subgraph_ended(call.namespace, graph.schema.result(ending["values"], False))
        finally:
            del self.children[node_run.id]
        return await runner.with_earlier_updates(ending, progress, self.graph.schema)

    async def with_earlier_updates(
        self, ending: GraphEnding, progress: Progress, outer: Schema | None
    ) -> GraphEnding:
        """Complete the ending of this subgraph. `outer` is its parent's schema, if known."""
        if (earlier := progress.earlier) is not None and "parent" not in ending:
            if self.place.memory is not None:
                earlier = await self.place.memory.read_updates(self._key, earlier, outer)
            ending["updates"] = [*earlier, *ending["updates"]]
        return ending

    def _run_options_for(self, graph: Graph) -> RunOptions:
        own = self.scheduler.run_options
        config = {"recursion_limit": own.get("limit"), "max_concurrency": own.get("concurrency")}
        return run_options_of(graph, config)

    # Restarting a turn.

    def tree(self) -> list[GraphRunner]:
        """This runner and those of its live subgraphs, at any depth."""
        return [self, *(each for child in self.children.values() for each in child.tree())]

    def underway(self) -> Underway | None:
        """What a restart needs, while no node is executing. None if a restart would lose work."""
        underway = self.scheduler.underway()
        underway["answers"], underway["subgraphs"] = [], []
        underway["waited"] = "waited" in self._ending
        for number, node_run in self.graph_state.node_runs.items():
            if node_run.stage is not Stage.RUNNING:
                continue
            key = self.key_of(node_run)
            attempt, timeout = self._attempts.get(key, 1), self._timeouts.get(key)
            # The time of a timeout starts again after a pause in any case.
            if not attempt or (timeout is not None and not timeout.is_paused):
                return None
            if attempt > 1:
                underway.setdefault("attempts", []).append([number, attempt])
            if number in self._restartable:
                underway["answers"].append([number, self._restartable[number]])
            elif (progress := self.progress.get(number)) is not None and progress.live_child:
                underway.setdefault("spawned", []).append([number, progress.live_child])
            elif (child := self.children.get(number)) and (inner := child.underway()) is not None:
                underway["subgraphs"].append([number, inner])
            else:
                return None
        return underway

    def _take_up(self, underway: Underway) -> list[NodeRun]:
        started = self.scheduler.take_up(underway)
        self._restored = {number: [*answers] for number, answers in underway["answers"]}
        if underway["waited"]:
            self._ending["waited"] = True
        for number, keys, older in underway.get("states", ()):
            values = self.graph_state.values | older
            self.graph_state.node_runs[number].state = {key: values[key] for key in keys}
        for number, keys, older in underway.get("first_states", ()):
            values = self.graph_state.values | older
            self.first_states[number] = {key: values[key] for key in keys}
        for number, attempt in underway.get("attempts", ()):
            self._attempts[self.key_of(self.graph_state.node_runs[number])] = attempt
        for number, child in underway.get("spawned", ()):
            self.progress[number] = Progress(live_child=child)
        for number, inner in underway["subgraphs"]:
            if (progress := self.progress.get(number)) is not None:
                progress.underway = inner
                self.graph_state.node_runs[number].state = progress.given or {}
        return started

    # Pausing, and being redirected from outside.

    def _question(self, node_run: NodeRun, number: object) -> str:
        return question_id(self._root or node_run.id, self.key_of(node_run), number)

    async def _ask(self, question: str, value: Any) -> list[Any]:
        """Wait for an answer, and return it in a list. The list is empty if a caller gave none."""
        self._count_question(1)
        try:
            with self.node_runner.library.CancelScope() as self._asking[question]:
                return [await self.node_runner.ask(question, value)]
        finally:
            self._count_question(-1)
            del self._asking[question]
        return []

    async def _interrupt(self, node_run: NodeRun, value: Any, number: object) -> list[Any]:
        interrupt = Interrupt(value, self._question(node_run, number))

        def report(reporter: Reporter, runner: GraphRunner, each: NodeRun) -> None:
            reporter.interrupted(interrupt, runner.graph_state.values)
            reporter.ended(each, runner.key_of(each), interrupts=[fields_of(interrupt)])

        self.decide(self.graph_state.ask, node_run, interrupt.id, value)
        self._report_up(report, node_run)
        return await self._await_answer(node_run, interrupt.id, value)

    async def _await_answer(self, node_run: NodeRun, question: str, value: Any) -> list[Any]:
        answer = await self._ask(question, value)
        self.graph_state.answered(node_run, bool(answer))
        self._decide_or_fail(self.scheduler.wake, node_run)
        if reporter := self.reporter:
            reporter.started(node_run, self.key_of(node_run))
        return answer

    def resume(self, run_options: RunOptions, again: bool) -> None:
        """A new call is continuing the thread. With `again`, interrupted nodes run again."""
        old = self.scheduler.run_options
        self.scheduler.renew(run_options)
        if run_options.get("concurrency") != old.get("concurrency"):
            self._set_slots()
        if self._parent is not None and (reporter := self.reporter):
            reporter.values(self.graph_state.values)
        for question, scope in self._asking.items():
            if again and not question.endswith(BREAKPOINT):
                scope.cancel()
        for child in self.children.values():
            child.resume(self._run_options_for(child.graph), again)


def question_id(root: int, key: str, number: object) -> str:
    """The id of a node run's question, given the id of the outermost node run and its own key."""
    return f"{root:08x}{digest(key, str(number), size=12)}"


def answers_key(key: str, is_handler: bool) -> str:
    """Names the answers of the node run with this key, or those of its error handler."""
    return f"{key} handler" if is_handler else key


def root_of(question: str) -> int | None:
    """The id of the outermost node run that a question comes from, if a graph asked it."""
    return int(question[:8], 16) if INTERRUPT_ID.match(question) else None


def raise_if_drained(call: GraphCall, questions: Collection[str]) -> None:
    """Raise if only a drain has paused the graph, given the ids of its open questions.

    With an interrupt or a breakpoint open too, the call returns, so that its caller sees that.
    """
    reason = call.control.drain_reason
    if reason is not None and questions and all(each.endswith(DRAINED) for each in questions):
        raise GraphDrained(reason)


def refuse_parent(ending: GraphEnding) -> None:
    if "parent" in ending:
        raise InvalidUpdateError(
            "A node returned Command(graph=Command.PARENT), but its graph is not a subgraph."
        )

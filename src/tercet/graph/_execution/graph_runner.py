"""The driver: carries out a scheduler's decisions, with a branch for each live activation.

In a run this is workflow code, so it is deterministic, and does everything durable through its
host. A branch goes on with one of the nodes that it has triggered, so a chain needs only one.
"""

from __future__ import annotations

import collections
import contextlib
import math
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol

import attrs

from tercet._dsl.concurrency import reraise
from tercet._dsl.options import Retry, retry_delay
from tercet._dsl.primitives import CancelScope, Library
from tercet._dsl.runtime import unix_time
from tercet._journal.codec import safe_repr
from tercet._journal.commands import digest
from tercet.graph._execution import subgraphs
from tercet.graph._execution.attempts import timed_out
from tercet.graph._execution.chunks import Reporter
from tercet.graph._execution.config import GraphCall, rules_of
from tercet.graph._execution.node import add_edges, add_targets, targets_of
from tercet.graph._execution.node_context import Scope, task_id
from tercet.graph._execution.subgraphs import Ending, Progress
from tercet.graph._model.definition import Graph, Node
from tercet.graph._model.sameness import began_in_version_1
from tercet.graph._model.stamps import Stamp, is_stamping, stamp_at
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._scheduling.graph_state import (
    GraphState,
    NodeRun,
    Outcome,
    Stage,
    StateChange,
    add_stamp,
)
from tercet.graph._scheduling.independent import Independent
from tercet.graph._scheduling.superstep import Superstep
from tercet.graph._types import (
    START,
    GraphRecursionError,
    Interrupt,
    InvalidUpdateError,
    RetryPolicy,
    Values,
)

#: How the id of a breakpoint's question ends.
BREAKPOINT = "-breakpoint"
INTERRUPT_ID = re.compile("[0-9a-f]{32}")


class NodeRunner(Protocol):
    """Where a graph's nodes run: as the tasks of a run, or directly."""

    #: Whether results are encoded. If so, a task's own options see to its retries and timeout.
    stored: bool
    #: Whether moves are wanted, and whether anything outside may redirect the graph.
    is_thread: bool
    #: `trio` or `anyio`.
    library: Library

    @property
    def is_live(self) -> bool: ...

    def open_group(self) -> Any: ...

    def slots(self, key: str, count: int) -> Any:
        """Something to pass to `execute`, so that only `count` nodes execute at once."""

    def execute(self, node: Node, scope: Scope, slots: Any) -> Awaitable[Outcome]: ...

    def ask(self, question: str, value: Any) -> Awaitable[Any]: ...

    def spawn(
        self, node: Node, updates: list[Values], child: dict[str, Any], progress: Progress
    ) -> Awaitable[Ending]:
        """Run a subgraph as a child run. Only a host that is `stored` is asked to."""

    def continues_subgraphs(self) -> bool:
        """False only where a run is replayed that began its subgraphs afresh at each attempt."""

    def mark_failure(self, name: str, error: Exception, *, refuses_result: bool = False) -> None:
        """The graph has met an error that no node raised. A retry of the run comes back here."""

    def is_retried(self, name: str) -> bool:
        """Whether a retry of the run has come back to the failure with this name."""

    def note(self, path: tuple[int, ...], moves: list[StateChange]) -> None: ...

    def count(self, change: int) -> None:
        """There are this many more branches."""

    def between_steps(self, driver: GraphRunner, outcome: Outcome) -> Awaitable[None] | None:
        """A node has finished, and those that follow are about to start."""


def as_retry(policy: RetryPolicy) -> Retry:
    initial, factor, longest, attempts, jitter, _ = policy
    return Retry(attempts, initial, factor, longest, jitter, policy.covers)


@attrs.define
class _Timeout:
    scope: Any
    seconds: float
    #: How many interrupts and breakpoints are open inside the node.
    questions: int = 0


class GraphRunner:
    def __init__(
        self,
        graph: Graph,
        board: GraphState,
        rules: RunOptions,
        call: GraphCall,
        host: NodeRunner,
        key: str,
        root: int = 0,
        parent: tuple[GraphRunner, NodeRun] | None = None,
    ) -> None:
        """`key` names this graph's run, and `root` the outermost activation that it is inside."""
        self.graph, self.board, self.call, self.host = graph, board, call, host
        self.scheduler = (Superstep if graph.superstep else Independent)(graph, board, rules)
        #: The ids of the activations that lead from the workflow's own graph to this one.
        self.path: tuple[int, ...] = (*parent[0].path, parent[1].id) if parent else ()
        #: The drivers of its subgraphs, by activation.
        self.children: dict[int, GraphRunner] = {}
        #: The progress of its unfinished subgraphs, by activation.
        self.progress: dict[int, Progress] = {}
        #: The route of `START`, if it is known already.
        self.entry: list[str] | None = None
        self.branches = 0
        self._key, self._root, self._parent = key, root, parent
        self._reporter = call.listener and Reporter(
            call.listener, graph, call.namespace, host.stored
        )
        self._ending = Ending()
        self._error: Exception | None = None
        self._group: Any = None
        self._unstarted: collections.deque[NodeRun] = collections.deque()
        #: By activation, the cancel scope of its branch; by question, that of its wait.
        self._scopes: dict[int, CancelScope | None] = {}
        self._asking: dict[str, CancelScope] = {}
        #: By the key of a node's run, its timeout, unless a task's options provide that.
        self._timeouts: dict[str, _Timeout] = {}
        self._set_slots()

    def _set_slots(self) -> None:
        bounds = [self.graph.max_parallel, self.scheduler.rules.get("concurrency")]
        self._slots: Any = self._parent[0]._slots if self._parent else None
        if any(bounds) and (self.graph.max_parallel or not self._parent):
            self._slots = self.host.slots(self._key, min(filter(None, bounds)))

    @classmethod
    def begin(
        cls,
        graph: Graph,
        updates: list[Values],
        rules: RunOptions,
        call: GraphCall,
        host: NodeRunner,
        **place: Any,
    ) -> GraphRunner:
        """A driver for a graph that starts from nothing, with this input."""
        board = GraphState(graph.schema)
        board.log = [] if host.is_thread else None
        board.begin(updates, keep_barriers=False)
        board.checkpoint("input")
        return cls(graph, board, rules, call, host, **place)

    def key_of(self, activation: NodeRun) -> str:
        return f"{self._key}/{activation.id}"

    @property
    def reporter(self) -> Reporter | None:
        return self._reporter if self._reporter and self.host.is_live else None

    async def run(self) -> Ending:
        """Run to the end. The first error cancels the other branches, and is raised bare."""
        started = self._rule(self.scheduler.start)
        async with self.host.open_group() as self._group:
            self.branches = 1
            await self._branch(self.launch(started))
        if self._error is not None:
            reraise(self._error)
        self._ending["values"] = self.board.values
        if self.scheduler.kept is not None:
            self._ending["updates"] = self.scheduler.kept
        return self._ending

    def decide(self, method: Callable[..., Any], *args: Any) -> Any:
        """Call the scheduler, and pass on what it did, even if it then raised."""
        scheduler, log = self.scheduler, self.board.log
        try:
            return method(*args)
        finally:
            if log:
                self.host.note(self.path, log)
                log.clear()
            if scheduler.dropped:
                self._cancel_dropped()
            if self._reporter is not None:
                if (reporter := self.reporter) and scheduler.wrote:
                    reporter.values(self.board.values)
                if reporter and scheduler.halted:
                    reporter.stopped()
                scheduler.wrote = scheduler.halted = False

    def _cancel_dropped(self) -> None:
        for activation in self.scheduler.dropped:
            if scope := self._scopes.get(activation.id):
                scope.cancel()
        self.scheduler.dropped.clear()

    def launch(self, started: list[NodeRun], keep: bool = True) -> NodeRun | None:
        """Give each activation a branch. With `keep`, the first is for the caller's own."""
        if reporter := self._reporter and self.reporter:
            for each in started:
                if each.stage is Stage.RUNNING and each.node != START:
                    reporter.started(each, self.key_of(each))
            if any(each.stage is Stage.HELD for each in started):
                self._report_up(lambda reporter, driver, activation: reporter.stopped(), started[0])
        for each in started[keep:]:
            self.branches += 1
            self.host.count(1)
            self._unstarted.append(each)
            self._group.start_soon(self._new_branch)
        return started[0] if keep and started else None

    def _report_up(
        self, report: Callable[[Reporter, GraphRunner, NodeRun], None], activation: NodeRun
    ) -> None:
        """Tell this graph's stream and those of the graphs around it."""
        if reporter := self.reporter:
            report(reporter, self, activation)
            if self._parent is not None:
                self._parent[0]._report_up(report, self._parent[1])

    async def _new_branch(self) -> None:
        # Outside a machine trio starts tasks in a random order, and nodes should start in theirs.
        await self._branch(self._unstarted.popleft())

    async def _branch(self, activation: NodeRun | None) -> None:
        is_thread = self.host.is_thread
        try:
            with (
                self.host.library.CancelScope() if is_thread else contextlib.nullcontext() as scope
            ):
                while activation is not None and activation.id in self.board.activations:
                    current = activation
                    self._scopes[current.id] = scope
                    try:
                        activation = await self._step(current)
                    except Exception as error:
                        self._fail(current, error)
                        break
                    finally:
                        del self._scopes[current.id]
        finally:
            self.branches -= 1
            # The last branch's place passes back to whatever called the graph.
            if self.branches:
                self.host.count(-1)

    def _fail(self, activation: NodeRun, error: Exception) -> None:
        if self._error is None:
            self._error = error
            live = activation.id in self.board.activations and activation.stage is not Stage.DONE
            if live and activation.spent <= self.scheduler.limit:
                self.decide(self.board.fail, activation, safe_repr(error))
                if reporter := self.reporter:
                    reporter.ended(activation, self.key_of(activation), error=error)
        self._group.cancel_scope.cancel()

    def _rule(self, method: Callable[..., Any], *args: Any) -> Any:
        """`decide`, for a decision that may end the run by one of the graph's own rules."""
        try:
            return self.decide(method, *args)
        except Exception as error:
            is_too_deep = isinstance(error, GraphRecursionError)
            self.host.mark_failure("", error, refuses_result=not is_too_deep)
            # No task is to blame, so a thread goes on in a new turn, which may have other limits.
            self.host.note((), [["stuck"]])
            raise

    async def _step(self, activation: NodeRun) -> NodeRun | None:
        scheduler = self.scheduler
        if activation.stage is Stage.HELD:
            question = self._question(activation, "") + BREAKPOINT
            await self._ask(question, {"breakpoint": activation.node})
            return self.launch(self._rule(scheduler.release, activation))
        if activation.spent > scheduler.limit:
            self._rule(scheduler.check_depth, activation)

        node = self.graph.node(activation.node)
        whole, recorded = None, node.body.callee is not None
        if recorded:
            outcome = await self._converse(node, activation)
        elif activation.node == START:
            outcome = await self._route(node, activation, {}, activation.arg)
        else:
            outcome, whole = await self._subgraph(node, activation)
        # A node that finished in spite of being cancelled may have no place any more.
        if activation.id not in self.board.activations:
            return None
        if "parent" in outcome:
            self._ending["parent"] = outcome["parent"]
            self._group.cancel_scope.cancel()
            return None
        if self._reporter and activation.node != START and (reporter := self.reporter):
            reporter.finished(activation, self.key_of(activation), outcome, whole)
        started = self._rule(scheduler.finish, activation, outcome, recorded)
        if "waited" in outcome:
            self._ending["waited"] = True
        if "finish" in outcome:
            self._group.cancel_scope.cancel()
        if self._error is not None:
            return None
        if started and (pause := self.host.between_steps(self, outcome)) is not None:
            await pause
        return self.launch(started)

    # Running one node.

    async def _converse(
        self,
        node: Node,
        activation: NodeRun,
        updates: list[Values] | None = None,
        stamp: Stamp | None = None,
    ) -> Outcome:
        """Run a node's task, and again after each of its interrupts."""
        answers: list[Any] = []
        outcome: Outcome
        while True:
            scope = Scope(
                node.body,
                self.call,
                self.key_of(activation),
                self._root or activation.id,
                self.board.step + 1,
                activation.state,
                self.host.stored,
                [activation.arg] if activation.batch else None,
                updates,
                answers,
                stamp,
            )
            if (node.retry or node.timeout) and (len(node.retry) > 1 or not self.host.stored):
                outcome = await self._guard(
                    node, scope.key, self.host.execute, node, scope, self._slots
                )
            else:
                outcome = await self.host.execute(node, scope, self._slots)
            if "interrupt" not in outcome or activation.id not in self.board.activations:
                return outcome
            answers += await self._interrupt(activation, outcome["interrupt"][0], len(answers))

    async def _guard(self, node: Node, key: str, attempt: Callable[..., Any], *args: Any) -> Any:
        """Retries and the timeout, where no task's options provide them."""
        library, number = self.host.library, 0
        limit = node.timeout if node.subgraph or not self.host.stored else None
        while True:
            number += 1
            timeout = ""
            try:
                with contextlib.nullcontext() if limit is None else self._timed(key, limit):
                    return await attempt(*args)
                timeout = f"{key} {number}"
                raise timed_out(node.body.name, node.timeout or 0)
            except Exception as error:
                policy = next((each for each in node.retry if each.covers(error)), None)
                delay = (
                    None if policy is None else retry_delay(as_retry(policy), number, error, key)
                )
                if delay is None and timeout:
                    # Its deadline has passed for good, so a retry of the run needs a new one.
                    if self.host.is_retried(timeout):
                        continue
                    self.host.mark_failure(timeout, error)
                if delay is None:
                    raise
            await library.sleep(delay)

    @contextlib.contextmanager
    def _timed(self, key: str, seconds: float) -> Iterator[None]:
        with self.host.library.move_on_after(seconds) as scope:
            self._timeouts[key] = _Timeout(scope, seconds)
            try:
                yield
            finally:
                del self._timeouts[key]

    def _count_question(self, change: int) -> None:
        """Stop the timeouts of the nodes around this graph while it has a question open.

        They start again after the last answer, as that of a plain node does after its interrupt.
        """
        if self._parent is None or began_in_version_1():
            return
        outer, activation = self._parent
        if timeout := outer._timeouts.get(outer.key_of(activation)):
            timeout.questions += change
            seconds = math.inf if timeout.questions else timeout.seconds
            timeout.scope.deadline = self.host.library.current_time() + seconds
        outer._count_question(change)

    async def _route(
        self, node: Node, activation: NodeRun, outcome: Outcome, updates: list[Values]
    ) -> Outcome:
        """Add the route of a node that has no function. Only routers need a task."""
        if self.host.stored:
            add_stamp(outcome, self.graph.schema, updates, self.key_of(activation))
        if activation.node == START and self.entry is not None:
            return {**outcome, "goto": list(self.entry)}
        if not node.body.routers:
            return add_edges(outcome, node.body)
        routed = await self._converse(node, activation, updates, outcome.get("stamp"))
        add_targets(outcome, node.body, targets_of(routed), "is routed", check=False)
        return outcome

    async def _subgraph(self, node: Node, activation: NodeRun) -> tuple[Outcome, Values | None]:
        assert node.subgraph is not None
        key, state = self.key_of(activation), activation.state
        stamp = stamp_at(unix_time(), key) if self.host.stored and is_stamping() else None
        updates = subgraphs.input_for(self.graph, node, activation, state, key, stamp)
        ending: Ending = await self._guard(node, key, self._descend, node, activation, updates)
        stored, nested = self.host.stored, self.scheduler.kept is not None
        del self.progress[activation.id]
        outcome = self._rule(subgraphs.outcome_for, node, ending, state, key, stored, nested)
        whole = None
        if self._reporter and "parent" not in ending:
            output = node.subgraph.graph.schema.result(ending["values"], self.host.stored)
            schema = self.graph.schema
            whole = {key: output[key] for key in output if schema.open or key in schema.fields}
        return await self._route(node, activation, outcome, outcome.get("updates", [])), whole

    async def _descend(self, node: Node, activation: NodeRun, updates: list[Values]) -> Ending:
        assert node.subgraph is not None
        graph, key = node.subgraph.graph, self.key_of(activation)
        call = self.call.within(graph, f"{activation.node}:{task_id(key)}")
        rules = self._rules_for(graph)
        place: dict[str, Any] = {"key": key, "root": self._root or activation.id}
        progress = self.progress.setdefault(activation.id, Progress())
        if node.subgraph.workflow is not None and self.host.stored:
            child = {"place": place, "rules": rules, "namespace": list(call.namespace)}
            return await self.host.spawn(node, updates, child, progress)
        place["parent"] = self, activation
        if progress.board is not None and self.host.continues_subgraphs():
            driver = GraphRunner(graph, progress.board, rules, call, self.host, **place)
            driver.scheduler.renew(rules)
        else:
            driver = GraphRunner.begin(graph, updates, rules, call, self.host, **place)
            progress = self.progress[activation.id] = Progress(driver.board)
        driver.scheduler.kept, driver.progress = progress.kept, progress.inner
        self.children[activation.id] = driver
        try:
            return await driver.run()
        finally:
            del self.children[activation.id]

    def _rules_for(self, graph: Graph) -> RunOptions:
        own = self.scheduler.rules
        config = {"recursion_limit": own.get("limit"), "max_concurrency": own.get("concurrency")}
        return rules_of(graph, config)

    # Pausing, and being redirected from outside.

    def _question(self, activation: NodeRun, number: object) -> str:
        suffix = digest(self.key_of(activation), str(number), size=12)
        return f"{self._root or activation.id:08x}{suffix}"

    async def _ask(self, question: str, value: Any) -> list[Any]:
        """The answer, in a list. Empty if the caller continued the thread without giving one."""
        self._count_question(1)
        try:
            with self.host.library.CancelScope() as self._asking[question]:
                return [await self.host.ask(question, value)]
        finally:
            self._count_question(-1)
            del self._asking[question]
        return []

    async def _interrupt(self, activation: NodeRun, value: Any, number: int) -> list[Any]:
        interrupt = Interrupt(value, self._question(activation, number))

        def report(reporter: Reporter, driver: GraphRunner, each: NodeRun) -> None:
            reporter.interrupted(interrupt, driver.board.values)
            reporter.ended(
                each, driver.key_of(each), interrupts=[attrs.asdict(interrupt, recurse=False)]
            )

        self.decide(self.board.ask, activation, interrupt.id, value)
        self._report_up(report, activation)
        answer = await self._ask(interrupt.id, value)
        self.board.answered(activation)
        self._rule(self.scheduler.wake, activation)
        if reporter := self.reporter:
            reporter.started(activation, self.key_of(activation))
        return answer

    def resume(self, rules: RunOptions, again: bool) -> None:
        """A new call is continuing the thread. With `again`, interrupted nodes run again."""
        old = self.scheduler.rules
        self.scheduler.renew(rules)
        if rules.get("concurrency") != old.get("concurrency"):
            self._set_slots()
        if self._parent is not None and (reporter := self.reporter):
            reporter.values(self.board.values)
        for question, scope in self._asking.items():
            if again and not question.endswith(BREAKPOINT):
                scope.cancel()
        for child in self.children.values():
            child.resume(self._rules_for(child.graph), again)


def root_of(question: str) -> int | None:
    """The activation of the outermost graph that a question comes from, if a graph asked it."""
    return int(question[:8], 16) if INTERRUPT_ID.match(question) else None


def refuse_parent(ending: Ending) -> None:
    if "parent" in ending:
        raise InvalidUpdateError(
            "A node returned Command(graph=Command.PARENT), but its graph is not a subgraph."
        )

"""`invoke` on a thread: choosing between a new turn and the current one, and executing it."""

from __future__ import annotations

import functools
from typing import Any

import attrs

from tercet._engine.extension import RunDetail, TreeStatus
from tercet._errors import RunFinished, RunNotFound, UnknownName, UsageError
from tercet._journal.entries import Kind
from tercet.graph._execution.chunks import Reporter
from tercet.graph._execution.graph_runner import raise_if_drained, root_of
from tercet.graph._execution.node import add_edges, interpret, read_input
from tercet.graph._scheduling.base import RunOptions
from tercet.graph._scheduling.graph_state import GraphState, NodeOutcome
from tercet.graph._scheduling.order import in_order
from tercet.graph._threads import busy
from tercet.graph._threads.checkpoint_stream import stream_checkpoint
from tercet.graph._threads.checkpoints import LAST_ENTRY
from tercet.graph._threads.continuing import (
    check_retry,
    last_asked,
    last_to_run_nodes,
    plan_continuation,
)
from tercet.graph._threads.edits import check_updates
from tercet.graph._threads.interrupts import (
    asked_in,
    by_interrupt_id,
    interrupts_of,
    is_breakpoint,
    match_answers,
    nothing_to_answer,
    unused_answer,
    warn_unused,
)
from tercet.graph._threads.last_state import last_state
from tercet.graph._threads.orphans import Orphan
from tercet.graph._threads.snapshots import current_values
from tercet.graph._threads.stored import Position
from tercet.graph._threads.thread import Thread
from tercet.graph._threads.thread_state import ThreadState
from tercet.graph._threads.turn import Request
from tercet.graph._types import (
    START,
    UNSET,
    Command,
    Interrupt,
    InvalidUpdateError,
    Values,
)
from tercet.stores._protocol import ENDED, RunRow, Status


class ThreadCall:
    """One call of `invoke`, `stream` or `start` on a thread, inside `Thread.executing`."""

    def __init__(
        self, thread: Thread, run_options: RunOptions, durability: str, on_busy: str
    ) -> None:
        self._thread, self._graph = thread, thread.graph
        self._run_options, self._durability, self._on_busy = run_options, durability, on_busy
        listener = self._listener = thread.call.listener
        self._reporter = None
        if listener is not None and listener.has_reader:
            self._reporter = Reporter(listener, thread.graph, (), True)
        #: A resume value whose interrupt has to be raised again before it can be answered. Only
        #: node runs with ids below the number may get it.
        self._early_answer: tuple[Any, int] | None = None
        #: If a new turn continues the thread: the interrupts that such a value may have been for.
        self._last_asked: set[str] | None = None
        self._is_queued = False

    async def run(self, input: Any) -> tuple[Values, list[Interrupt]]:
        """Run until the thread ends or pauses, and return its state and its open interrupts."""
        begun = await self.begin(input)
        if isinstance(begun, Position):
            return begun.thread_state.graph_state.values, []
        return await self.finish(begun, input)

    async def begin(self, input: Any, only: str | None = None) -> RunRow | Position:
        """Store the input, and return its turn. With nothing to do, return the position.

        If the input is for `only` one turn, this raises `RunFinished` once that turn has ended.
        """
        thread = self._thread
        lock = await thread.series.acquire()
        try:
            run = None
            if type(input) is Command and only is None:
                run = await self._answer_in_memory(input)
            while run is None:
                position = await thread.locate()
                if only is not None and only not in [each.id for each in position.live]:
                    raise RunFinished(f"Turn {only!r} has ended, so it takes no answer.")
                if input is not None and not isinstance(input, Command):
                    run = await self._begin(position, input)
                    continue
                command: Command[Any] = input or Command()
                outcome = self._read_command(position, command)
                graph_state = position.thread_state.graph_state
                has_ended = not (position.live or graph_state.node_runs or position.is_fork)
                if has_ended:
                    await self._refuse_unless_repeat(command, outcome, position.thread_state.run)
                if has_ended and not outcome:
                    self._report_start(position.thread_state)
                    return position
                run = await self._continue(position, command, outcome)
            return run
        finally:
            lock.release()

    async def _answer_in_memory(self, command: Command[Any]) -> RunRow | None:
        """Answer the one interrupt of a turn that is still in memory, without reading the thread.

        Returns None if the call needs more than that, or the turn has changed elsewhere.
        """
        thread = self._thread
        does_more = command.update is not None or command.goto or command.graph or command.finish
        if does_more or command.resume is UNSET or self._reporter is not None:
            return None
        if (paused := thread.paused_in_memory()) is None:
            return None
        status, runner = paused
        await thread.keep_stream_of(row := status.rows[0])
        if not self._changes_only_answer(runner.graph_state, runner.scheduler.run_options):
            return None
        try:
            answers = match_answers(command.resume, by_interrupt_id(status))
        except (UnknownName, UsageError):
            return None
        return row if answers and await thread.request(status, None, answers) else None

    async def _start_turn(
        self, position: Position, given: Any = None, **fields: Any
    ) -> RunRow | None:
        """Apply `on_busy`, and start a turn. None means: read the position again."""
        thread = self._thread
        self._is_queued = self._on_busy == "enqueue" and await busy.must_queue(thread, position)
        if self._is_queued:
            assert position.head is not None
            after = position.after if position.is_fork else f"{position.head.id}@{LAST_ENTRY}"
            cleared: Position | None = attrs.evolve(position, after=after)
        else:
            cleared = await busy.make_way(thread, position, self._on_busy)
        if cleared is None:
            return None
        if given is not None and position.live:
            # The state's defaults are written by the first turn. A rollback may make this one the
            # first, and a queued one is not, although the turn before it may not have begun.
            schema, values = self._graph.schema, cleared.thread_state.graph_state.values
            fields["input"] = read_input(schema, given, values, defaults=not self._is_queued)
        turn = thread.turn(cleared, rules=self._run_options, **fields)
        kept = None
        if "input" not in fields:
            if not position.is_fork:
                root = thread.stored.view(cleared.thread_state)
                kept = await thread.series.read(plan_continuation, thread.reader, root, turn)
                self._last_asked = last_asked(root)
            self._report_start(position.thread_state)
        return await thread.start(cleared.head, turn, self._durability, self._is_queued, kept)

    async def _begin(self, position: Position, input: Any) -> RunRow | None:
        graph = self._graph
        updates = read_input(graph.schema, input, position.thread_state.graph_state.values)
        self._thread.check_storable(updates)
        fields: dict[str, Any] = {"input": updates}
        if not (start := graph.nodes[START].spec).routers:
            fields["entry"] = add_edges({}, start).get("goto", [])
        return await self._start_turn(position, input, **fields)

    def _read_command(self, position: Position, command: Command[Any]) -> NodeOutcome:
        graph, graph_state = self._graph, position.thread_state.graph_state
        if command.graph is not None or command.finish:
            raise InvalidUpdateError("Only a node's Command can have `graph` or `finish`.")
        spec = attrs.evolve(graph.nodes[START].spec, name="")
        outcome = interpret(spec, command, {}, None)
        if position.thread_state.checkpoint_info is None and not outcome and not position.live:
            raise InvalidUpdateError(
                f"Thread {self._thread.id!r} has nothing to continue. Start it with a dict of "
                "state keys as the input."
            )
        check_updates(self._thread, spec, outcome, current_values(graph, graph_state))
        for node_run in graph_state.unfinished():
            if node_run.node not in graph.nodes:
                raise UnknownName(graph.lost(node_run.node))
        return outcome

    async def _continue(
        self, position: Position, command: Command[Any], outcome: NodeOutcome
    ) -> RunRow | None:
        thread, current, thread_state = self._thread, position.current, position.thread_state
        if current is not None and not position.is_fork:
            await thread.keep_stream_of(current)
            can_retry = current.status is Status.FAILED and not thread_state.stuck and not outcome
            if current.status is Status.HELD or can_retry:
                if current.status is Status.HELD:
                    status = await thread.series.status(current)
                    match_answers(command.resume, by_interrupt_id(status))
                    if not status.questions:
                        await self._refuse_unless_repeat(command, outcome, current.id)
                else:
                    await self._refuse_unless_repeat(command, outcome, current.id)
                    await self._check_retry(position)
                if await thread.series.retry(current):
                    return None
            elif position.live:
                if RunDetail.of(current).needs_caller == "left":
                    await self._check_retry(position)
                return await self._resume(current, thread_state, command, outcome)
        resume = await self._answer_for_new_turn(position, command, outcome)
        self._keep_early_answer(resume, thread_state)
        return await self._start_turn(position, fork=position.is_fork, command=outcome)

    async def _check_retry(self, position: Position) -> None:
        thread = self._thread
        root = thread.stored.view(position.thread_state)
        await thread.series.read(check_retry, thread.reader, root, position.after)

    async def _resume(
        self, head: RunRow, thread_state: ThreadState, command: Command[Any], outcome: NodeOutcome
    ) -> RunRow | None:
        thread = self._thread
        status = await thread.series.status_as_of(head)
        if len(status.rows) > 1:
            status = await thread.series.retry_held_children(status)
        if status.rows[0].status in ENDED:
            return None
        stops = [each for each in status.questions if is_breakpoint(each)]
        only_stops = stops and len(stops) == len(status.questions)
        if only_stops or (command.resume is not UNSET and await self._is_new_fork(status)):
            answers = {}
            self._keep_early_answer(command.resume, thread_state)
        else:
            answers = match_answers(command.resume, by_interrupt_id(status))
            if command.resume is not UNSET and not answers:
                later, is_busy = await busy.read_status(thread, head)
                if later.questions or later.rows[0].status in ENDED:
                    return None
                if is_busy:
                    raise nothing_to_answer(thread.id, head.id)
                status = later
                await self._refuse_unless_repeat(command, outcome, head.id)
        request = Request(rules=self._run_options, again=command.resume is UNSET)
        if outcome:
            request["command"] = outcome
        is_plain = answers and not (outcome or stops) and status.idle and status.rows[0] == head
        needed = None if is_plain and self._needs_only_answer(thread_state) else request
        if not await thread.request(status, needed, dict.fromkeys(stops) | answers):
            return None
        self._report_start(thread_state)
        return head

    async def _refuse_unless_repeat(
        self, command: Command[Any], outcome: NodeOutcome, turn: str | None
    ) -> None:
        """No interrupt is open, so only a mere repeat of the turn's last answer loses nothing."""
        if command.resume is UNSET:
            return
        match_answers(command.resume, {})
        series = self._thread.series
        data = series.dump(command.resume, "the resume value")
        asked = await series.read(asked_in, series.store, turn) if turn and not outcome else None
        if asked is None or asked.last_answer != [data]:
            raise unused_answer(self._thread.id)

    async def _answer_for_new_turn(
        self, position: Position, command: Command[Any], outcome: NodeOutcome
    ) -> Any:
        """The resume value to give once a new turn has asked again, or `UNSET` for a repeat."""
        thread, series = self._thread, self._thread.series
        if command.resume is UNSET or position.is_fork:
            return command.resume
        if position.head is not None and position.head.status is Status.CANCELLED:
            raise unused_answer(thread.id)
        if turn := await series.read(last_to_run_nodes, thread.reader, position.after):
            asked = await series.read(asked_in, series.store, turn)
            if asked.last_answer and not asked.has_unanswered:
                await self._refuse_unless_repeat(command, outcome, turn)
                return UNSET
        return command.resume

    def _needs_only_answer(self, thread_state: ThreadState) -> bool:
        """Whether this call's `Request` would do nothing to a paused turn that its answers do not.

        A request sets the run options, and counts each branch's steps afresh. An answer does the
        latter for its own branch.
        """
        rules = thread_state.rules
        if not thread_state.is_renewed:
            return self._changes_only_answer(thread_state.graph_state, rules)
        # A subgraph also reports its state to the stream.
        is_reported = thread_state.inner and self._listener
        return rules == self._run_options and not (is_reported or self._thread.has_new_record)

    def _changes_only_answer(self, graph_state: GraphState, rules: RunOptions | None) -> bool:
        """Whether the graph is at one interrupt, and this call has the same options as the last."""
        if rules != self._run_options or self._thread.has_new_record:
            return False
        node_runs = list(graph_state.node_runs.values())
        is_one_question = len(node_runs) == 1 and node_runs[0].question is not None
        return is_one_question and not self._graph.superstep

    async def _is_new_fork(self, status: TreeStatus) -> bool:
        """Whether a turn is a fork that has yet to open the questions that its source had open."""
        run = self._thread.series.run(status.rows[0])
        return not status.questions and (await run.history())[-1].kind is Kind.FORKED

    def _keep_early_answer(self, resume: Any, thread_state: ThreadState) -> None:
        if resume is not UNSET:
            self._early_answer = resume, thread_state.graph_state.next_id
            if self._listener is not None:
                self._listener.has_answer = True

    def _report_start(self, thread_state: ThreadState) -> None:
        if self._reporter is None:
            return
        graph, graph_state = self._graph, thread_state.graph_state
        self._reporter.values(
            graph_state.values if graph.superstep else current_values(graph, graph_state)
        )
        thread = self._thread
        stream_checkpoint(thread.call, thread.stored.view(thread_state))
        for node_run in in_order(graph, graph_state.finished()) if graph.superstep else ():
            self._reporter.cached(node_run)

    async def finish(self, run: RunRow, input: Any) -> tuple[Values, list[Interrupt]]:
        """Execute the turn that `begin` gave for this input, until it ends or pauses."""
        thread = self._thread
        try:
            if self._is_queued:
                await busy.wait_in_queue(thread, run)
            result = await self._finish(run)
        except RunNotFound:
            await thread.explain_deletion(run.id)
            raise
        if input is not None and not isinstance(input, Command):
            return result
        # A call that continues a thread also executes the queued turns whose callers have gone.
        while not result[1] and (live := (await thread.turns())[1]) and live[0].owner is None:
            if not (detail := RunDetail.of(live[0])).queued:
                break
            if input is not None and detail.needs_caller:
                break
            if input is None and await thread.may_lend_to(live[0]):
                await thread.keep_stream_of(live[0])
            else:
                await Orphan(thread, live[0]).finish()
            if input is None:
                result = await self._finish(live[0])
        return result

    async def _finish(self, run: RunRow) -> tuple[Values, list[Interrupt]]:
        thread, listener = self._thread, self._listener
        if listener is not None:
            listener.flushed = functools.partial(thread.series.flushed, run)
        try:
            status = await thread.series.wait_settled(run)
            while self._early_answer is not None and await self._give_early_answer(status):
                status = await thread.series.wait_settled(run)
        finally:
            if listener is not None:
                listener.flushed, listener.has_answer = None, False
        await thread.raise_failure(status)
        raise_if_drained(thread.call, [each.id for each in status.questions])
        if status.completed_here and thread.call.runners and self._reporter is None:
            runner, row = thread.call.runners[0], status.rows[0]
            if (last := last_state(runner, *status.completed_here)) is not None:
                thread.reader.keep(row, last)
            return current_values(self._graph, runner.graph_state), []
        if status.paused_here and thread.call.runners and self._reporter is None:
            graph_state = thread.call.runners[0].graph_state
            if not graph_state.finished():
                return graph_state.values, interrupts_of(status)
        _, thread_state = await thread.series.glance(thread.reader.as_of, status.rows[0])
        graph_state, interrupts = thread_state.graph_state, interrupts_of(status)
        values = current_values(self._graph, graph_state)
        if self._reporter is not None:
            self._reporter.paused(graph_state, values, interrupts)
        return values, interrupts

    async def _give_early_answer(self, status: TreeStatus) -> bool:
        assert self._early_answer is not None
        (resume, newer), self._early_answer = self._early_answer, None
        if self._listener is not None:
            self._listener.has_answer = False
        asked = {
            id: each for id, each in by_interrupt_id(status).items() if (root_of(id) or 0) < newer
        }
        if (last := self._last_asked) is not None:
            # A node that now asks something else must not get the answer to its earlier question.
            roots = {None, *map(root_of, last)}
            asked = {id: it for id, it in asked.items() if id in last or root_of(id) not in roots}
        answers = match_answers(resume, asked)
        if not answers and status.questions and last is not None:
            warn_unused(self._thread.id)
        request = Request(rules=self._run_options, again=False)
        return bool(answers) and await self._thread.request(status, request, answers)

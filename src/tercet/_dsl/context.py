"""The context of the running code, which carries out its durable calls.

In workflow code the context passes a call to the workflow's machine. In a task's body it passes the
call to the task's attempt. `CURRENT` holds the context.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import random
from collections.abc import Awaitable, Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, Protocol, TypeAlias, TypeVar

import attrs
import sniffio

from tercet._errors import CodecError, NondeterminismError, UsageError
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import Ask, Command
from tercet._journal.entries import FORMAT, Entry, Kind, failure_note
from tercet._journal.payloads import PUBLISHED, Publication
from tercet._machine import Machine
from tercet._machine.runner import forget_trio_run

T = TypeVar("T")

#: A run publishes at most this many of the channels that its code has created, the latest ones, so
#: that senders can check their messages.
_MOST_DECLARED = 100


@attrs.frozen
class Info:
    """Facts about the current run and task. `info` returns one.

    Attributes:
        run_id: The run's id.
        replaying: Whether this code has run before, and is being given recorded results.
        position: In a workflow, the `seq` of the journal entry that the code is reacting to.
        attempt: In a task, the number of this attempt, counting from 1.
        idempotency_key: In a task, 32 hex digits that are the same for every attempt of this call,
            even after a crash. Pass it to a service so that it can recognise a repeat.
        waits: In a task, how many durable waits this attempt has finished.
        scheduled_at: If a schedule started the run or one of its ancestors, the time that the run
            is for, in UTC. The run may have begun later, as in a backfill.
    """

    run_id: str
    replaying: bool
    position: int | None = None
    attempt: int | None = None
    idempotency_key: str | None = None
    waits: int = 0
    scheduled_at: datetime | None = None


@attrs.frozen
class Emit:
    value: Json


@attrs.frozen
class Close:
    channel: str


@attrs.frozen
class Publish:
    change: Publication


Notice: TypeAlias = Emit | Close | Publish


@attrs.frozen
class Handler:
    """An open RPC handler. `answer` runs a query; an update has none."""

    function: Callable[..., Any]
    answer: Callable[[Callable[[], Any], float], Any] | None


#: Takes the run's `Shared`, its last entry's number, and by call id the entries of each nested
#: workflow that is under way. It may return the arguments to restart with, the scopes of the task
#: bodies that will run again, and the ids of the workflows whose entries are not to be kept.
RestartPlanner: TypeAlias = Callable[
    ["Shared", int, dict[str, list[Entry]]], tuple[list[Any], list[str], set[str]] | None
]


@attrs.define
class Shared:
    """The state that the workflow code and the task bodies of one run share.

    Anyone may read its fields. `dependants` and `retried` belong to the run's `CallRecords`, and
    the rest change only through the methods here.
    """

    run_id: str
    #: Whether the run's store may hold secrets, and which state keys its graphs hide.
    secrecy: codec.Secrecy = codec.UNENCRYPTED
    #: For each child that has ended: the kind and data of its last entry, and when that arrived.
    children: dict[str, tuple[str, Json, float]] = attrs.Factory(dict)
    #: The children that are to be cancelled if the run ends or restarts. A replay may see other
    #: contents than the first execution did, so code may use this only for a choice that is then
    #: journaled.
    dependants: set[str] = attrs.Factory(set)
    #: The names of the failures that a retry has rewound. As with `dependants`, a replay may see
    #: other contents.
    retried: set[str] = attrs.Factory(set)
    #: Whether a restart would lose what the body with this scope has done, or the outcomes that a
    #: retry has yet to give back. As with `dependants`, a replay may get another answer.
    has_records: Callable[[str], bool] = lambda scope: False
    #: For each child that was spawned on an executor: its workflow, and the executor.
    placed: dict[str, tuple[Any, Any]] = attrs.Factory(dict)
    handlers: dict[str, Handler] = attrs.Factory(dict)
    #: The `Channel` that a bare name stands for.
    channels: dict[str, Any] = attrs.Factory(dict)
    #: The capacity and the shape of each channel that the run's first entry does not list. Any
    #: thread may replace the dict, so never change it in place. A replay may see other contents, so
    #: workflow code must not depend on it.
    declared: dict[str, Json] = attrs.Factory(dict)
    #: Whether nothing is journaled, so that a task's attempts run in its caller, on live arguments.
    bare: bool = False
    #: The versions of the formats in which the run's journal began.
    versions: dict[str, int] = FORMAT
    scheduled_at: datetime | None = None
    #: The long lists that tasks have lately been given.
    lists: codec.ListCache = attrs.Factory(codec.ListCache)
    #: Set by code that can restart as its run is loaded. See `_engine/state/kept_records.py`.
    restart_at_load: RestartPlanner | None = None
    #: Each gives stored notes to journal when the run goes idle or stops. They are not replayed.
    notes_at_rest: dict[str, Callable[[Shared], list[Json]]] = attrs.Factory(dict)
    #: The notes of that kind that the journal had when it was loaded.
    noted: list[Json] = attrs.Factory(list)
    #: The `GraphCall` that the run's tasks are part of, when no caller lends them one.
    graph_call: Any = None

    def set_graph_call(self, call: Any) -> None:
        self.graph_call = call

    def recall_notes(self, notes: Iterable[Json]) -> None:
        self.noted += notes

    def offer_notes(self, notes_at_rest: Callable[[Shared], list[Json]], name: str = "") -> None:
        self.notes_at_rest[name] = notes_at_rest

    def withdraw_notes(self, name: str) -> None:
        self.notes_at_rest.pop(name, None)

    def offer_restart(self, planner: RestartPlanner) -> None:
        self.restart_at_load = planner

    def add_channels(self, by_name: dict[str, Any]) -> None:
        """Let bare names stand for these channels. A name that is known keeps its channel."""
        self.channels = by_name | self.channels

    def hide_keys(self, keys: Iterable[codec.HiddenKey]) -> None:
        """Mark these dict keys as hidden in all that the run dumps from now on."""
        self.secrecy = self.secrecy.hiding(keys)

    def declare(self, channel: str, described: Json) -> None:
        """Record the capacity and the shape of a channel that the code has created."""
        others = [each for each in self.declared.items() if each[0] != channel]
        self.declared = dict([*others[1 - _MOST_DECLARED :], (channel, described)])

    def place_child(self, child: str, workflow: Any, executor: Any) -> None:
        self.placed[child] = workflow, executor

    def child_ended(self, child: str, kind: str, data: Json, at: float) -> None:
        self.children[child] = kind, data, at

    @contextlib.contextmanager
    def serving(self, handlers: dict[str, Handler]) -> Iterator[None]:
        """Have these RPC handlers open for the length of the block."""
        self.handlers.update(handlers)
        try:
            yield
        finally:
            for name in handlers:
                del self.handlers[name]

    def borrow_run(self, other: Shared) -> None:
        """For code that is in no run: take the id, and follow the children, of this one."""
        self.run_id, self.children = other.run_id, other.children


class Context(Protocol):
    @property
    def shared(self) -> Shared: ...

    @property
    def task_name(self) -> str | None:
        """The task whose body the code is in."""

    async def call(self, command: Command) -> Entry:
        """Have the command carried out, and return the entry with its outcome."""

    def notify(self, notice: Notice) -> None:
        """Ask for something that has no outcome. Does nothing in a replay."""

    async def fail(self, error: Exception) -> None:
        """Hold the run because of this error. Never returns."""

    def inspect(self, query: Callable[[], T], now: float) -> T:
        """Call a function that reads this code's variables, on behalf of the engine."""

    def info(self) -> Info: ...

    def time(self) -> float: ...

    def random(self) -> random.Random: ...


_run_variables: list[contextvars.ContextVar[Any]] = []


def run_variable(name: str) -> contextvars.ContextVar[Any]:
    """A context variable that ties code to its run. It is None in a process that the code forks."""
    _run_variables.append(contextvars.ContextVar(name, default=None))
    return _run_variables[-1]


CURRENT: contextvars.ContextVar[Context | None] = run_variable("tercet")
#: In the thread of a `def` task: runs an async function for it, and blocks until that is done.
BRIDGE: contextvars.ContextVar[Callable[[Callable[[], Awaitable[Any]]], Any] | None] = run_variable(
    "tercet bridge"
)
#: Whether this durable call comes from a thread that a `def` task has started.
IN_SIDE_THREAD = contextvars.ContextVar("tercet side thread", default=False)
#: Whether this code reports the outcome of a task's durable call. A rerun of the task will not do
#: that again, so these emits belong to the run and are not taken back with the task's own.
IS_REPORTING = contextvars.ContextVar("tercet reporting", default=False)
#: Whether this code is in a process that a task or a node has forked.
FORKED = contextvars.ContextVar("tercet forked", default=False)


def _leave_run_after_fork() -> None:
    """The engine stays in the parent, so a durable call from the child would wait for ever."""
    if CURRENT.get() is None and BRIDGE.get() is None:
        return
    FORKED.set(True)
    for variable in _run_variables:
        variable.set(None)
    # An async task forks on its loop's thread. Forget that loop, so that the child can start one.
    forget_trio_run()
    sniffio.thread_local.name = None
    sniffio.current_async_library_cvar.set(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_run_after_fork)


def refuse_if_forked(what: str, advice: str = "Make the call in the task that forked it.") -> None:
    if FORKED.get():
        raise UsageError(
            f"{what} was called in a forked process, which is not part of the run. {advice}"
        )


def current(what: str) -> Context:
    if (context := CURRENT.get()) is None:
        refuse_if_forked(what)
        raise UsageError(
            f"{what} works only inside a run, in a workflow or a task. Start one with "
            "`tercet.run(workflow, ...)` or `await engine.start(workflow, ...)`."
        )
    return context


async def perform(context: Context, command: Command, hint: Any = Any) -> Any:
    """Make a durable call, and return its value or raise its error."""
    entry = await context.call(command)
    try:
        if entry.kind is not Kind.RAISED:
            return codec.load(entry.data, hint, exact=True)
        command.read_failure_note(failure_note(entry))
        raised = codec.load_error(entry.data, exact=True)
    except CodecError as error:
        problem = error
    else:
        raise raised
    await unreadable(context, f"{command.kind} {command.name}", entry, problem)


async def unreadable(context: Context, what: str, entry: Entry | None, error: CodecError) -> None:
    await context.fail(cannot_read(context, what, entry, error))


def cannot_read(context: Context, what: str, entry: Entry | None, error: CodecError) -> Exception:
    where = "" if entry is None else f" at entry {entry.seq}"
    return NondeterminismError(
        f"Run {context.shared.run_id!r} cannot read what {what} gave{where}: "
        f"{error}\nA type has changed or moved since then. Put it back, and the run goes on."
    )


class WorkflowContext:
    """The context of workflow code, which owns its machine."""

    task_name = None

    def __init__(
        self,
        main: Callable[[], Awaitable[object]],
        shared: Shared,
        scope: str,
        seed: str,
        code: Callable[[], str] = str,
    ) -> None:
        # Workflow code starts with no context variables, because the engine's could differ in a
        # replay.
        variables = contextvars.Context()
        variables.run(CURRENT.set, self)
        self.shared = shared
        self.machine = Machine(
            main, shared.run_id, scope, variables, seed, shared.versions["machine"], code
        )
        self._seed = seed
        self._random: random.Random | None = None

    def call(self, command: Command) -> Any:
        if type(command) is Ask and command.question_id is not None:
            self.machine.show(command.question_id)
        return self.machine.call(command)

    def notify(self, notice: Notice) -> None:
        self._refuse_in_query()
        if isinstance(notice, Publish):
            if self.machine.is_live:
                self.machine.entry.notes.append({PUBLISHED: notice.change})
            return
        if isinstance(notice, Emit):
            self.machine.show(notice.value)
        self.machine.notify(notice)

    async def fail(self, error: Exception) -> None:
        await self.machine.fail(error)

    def inspect(self, query: Callable[[], T], now: float) -> T:
        return self.machine.inspect(query, now)

    def info(self) -> Info:
        shared, machine = self.shared, self.machine
        return Info(
            shared.run_id, not machine.is_live, machine.entry.seq, scheduled_at=shared.scheduled_at
        )

    def time(self) -> float:
        return self.machine.clock.now

    def random(self) -> random.Random:
        self._refuse_in_query()
        if self._random is None:
            self._random = self.machine.ambient.new_generator(self._seed)
        return self._random

    def reseed(self, seed: str) -> None:
        self._seed = seed
        self.machine.ambient.reseed(seed)
        if self._random is not None:
            self._random.seed(seed)

    def _refuse_in_query(self) -> None:
        if self.machine.inspecting:
            raise UsageError(
                "A query only reads. Make the handler an `async def` to change things."
            )

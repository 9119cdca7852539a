"""The machine: one workflow on its own trio runner, as a synchronous and pure object.

The contract for its caller, which in the engine is `Stepper`:

- Give it entries in order: `replay` for those from the journal, `advance` for new ones. It runs
  until it blocks after each, and the same entries always lead to the same state.
- After `advance`, carry out `take_commands()`. After `replay`, carry out what is in `open`.
- Before an entry that happened after `deadline`, give it a `TIME` entry.
- If either method raises, the machine is broken and the entry counts as not applied. That is how a
  broken rule ends too, whatever the workflow's code did about it.
- Always `close` it. Left to the garbage collector, it would unwind in the host's loop.
"""

from __future__ import annotations

import contextlib
import contextvars
import logging
import math
import secrets
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from types import AsyncGeneratorType, FrameType
from typing import Any, TypeVar

import attrs
import outcome
import trio
from trio.lowlevel import Abort, Task, wait_task_rescheduled

from tercet._errors import (
    LimitExceeded,
    NondeterminismError,
    NotDurableError,
    TercetError,
    involves,
)
from tercet._journal.codec import Json, safe_repr
from tercet._journal.commands import Command, Shown, Wait
from tercet._journal.entries import SIGNALS, Call, Entry, Kind, failure_note
from tercet._journal.payloads import Received
from tercet._limits import limits
from tercet._machine import cleanup, watchdog
from tercet._machine.ambient import Ambient
from tercet._machine.divergence import diverged, other_draws
from tercet._machine.environment import facts_in
from tercet._machine.frames import explain_sharing, location, running_at, user_frames
from tercet._machine.runner import Scheduler, is_cancelled, never_abort, running_task
from tercet._machine.sandbox import Sandbox
from tercet._records import frozen

T = TypeVar("T")
_log = logging.getLogger("tercet")
_UNWINDING_ROUNDS = 200
#: The name of the marker that holds `Ambient.draws`, in each entry during which that grew.
_DRAWS = "$draws"
#: Machines that would not unwind. They are kept, so that the collector never finalizes them.
_undead: list[Machine] = []


class Unloaded(BaseException):
    """Unwinds code whose run is leaving this process. The run itself is not ending."""


@frozen
class Ending:
    """How `main` ended: `COMPLETED` with a value, `FAILED` with an exception, or `CANCELLED`."""

    kind: Kind
    value: Any = None


@attrs.define
class _Branch:
    path: str
    calls: int = 0
    children: int = 0

    def new_child(self) -> _Branch:
        self.children += 1
        return _Branch(f"{self.path}.{self.children - 1}")


@attrs.define(eq=False)
class OpenCall:
    id: str
    command: Command
    #: The entry during which the call was made.
    since: Entry
    task: Task
    abortable: bool
    #: Set once the caller is cancelled and waits only to learn how the call ended.
    raise_cancel: Callable[[], Any] | None = None
    #: With that, the number of the entry during which the caller was cancelled.
    cancelled_in: int | None = None


@attrs.define
class _Listener:
    branch: _Branch
    callback: Callable[[Entry], bool]
    call: OpenCall


@attrs.define
class Commands:
    opened: list[OpenCall]
    withdrawn: list[str]
    #: Things to do that have no outcome, as given to `notify`.
    notices: list[Any]


class Machine:
    def __init__(
        self,
        main: Callable[[], Awaitable[object]],
        run_id: str,
        scope: str,
        context: contextvars.Context,
        seed: str,
        version: int,
        code: Callable[[], str] = str,
    ) -> None:
        """`version` is that of the machine's rules when the run's journal began.

        `code` gives a digest of the workflow's code, or an empty string if that is not known.
        """
        self.scope = scope
        self.version = version
        self.open: dict[str, OpenCall] = {}
        self.ending: Ending | None = None
        self.replaying = False
        #: When its next timer is due.
        self.deadline = math.inf
        #: The entry being applied, or the last one.
        self.entry: Entry = None  # type: ignore[assignment]
        self._main = main
        self._run_id = run_id
        self._context = context
        self._prefix = f"{scope}/" if scope else ""
        self._commands = Commands([], [], [])
        self._branches: dict[Task, _Branch] = {}
        self._generators: list[AsyncGeneratorType[Any, Any]] = []
        self._prune_at = 64
        self._code = code
        #: The emits and question ids that the code has passed to `show` during this entry.
        self._shown: list[Json] = []
        #: By digest of the code, the error for the first entry whose replay differed in `_shown`.
        #: It is raised only if the code is unchanged, since an edit may change what is emitted.
        self._shown_otherwise: dict[str, NondeterminismError] = {}
        self._patches: dict[str, bool] = {}
        #: For each patch that the replayed entries have a marker of, the number of that entry.
        self._recorded_patches: dict[str, int] = {}
        #: The patches that the code asked about and that had no marker, with the entry's number.
        self.missed_patches: list[tuple[str, int]] = []
        #: By name, the latest fingerprints of what the code has read from its environment.
        self._facts: dict[str, str] = {}
        self._predicates: dict[Task, Callable[[], object]] = {}
        self._listener: _Listener | None = None
        self._fault: BaseException | None = None
        self._closing = self._clock_was_read = False
        self._dropped: list[cleanup.Dropped | cleanup.CutShort] = []
        #: Whether the code that is running is a query, which is never replayed.
        self.inspecting = False
        self._root = trio.CancelScope()
        self._scheduler = Scheduler(self._run_main, context, self._spawned)
        self.ambient = Ambient(self, self._now, seed)
        self._sandbox = Sandbox(self._scheduler.run_context, self._hold_generator, self.ambient)
        self.clock = self._scheduler.clock

    # What the engine calls.

    def advance(self, entry: Entry) -> None:
        """Apply a new entry, and record in it the calls that it led to."""
        draws = self.ambient.draws
        self._sandbox.run(self._apply, entry)
        if self.ambient.draws != draws:
            entry.calls.append(Call("", "patch", _DRAWS, str(self.ambient.draws)))
        if self._shown and (code := self._code()):
            entry.calls.append(Shown(code, self._shown).record(""))
        for call in self._commands.opened:
            entry.calls.append(call.command.record(call.id))
        if errors := self._scheduler.errors:
            self._dropped += cleanup.cut_short(errors, besides=Machine.call.__code__)
            errors.clear()
        if self._dropped:
            entry.notes.extend(cleanup.report(self._run_id, self._dropped))
            self._dropped.clear()

    def take_commands(self) -> Commands:
        commands, self._commands = self._commands, Commands([], [], [])
        # trio cancels tasks in the order of a set, which differs from one process to the next.
        commands.withdrawn.sort()
        return commands

    def replay(self, entries: Iterable[Entry]) -> None:
        """Apply recorded entries, or raise `NondeterminismError`."""
        self.replaying = True
        try:
            self._sandbox.run(self._replay, entries, muted=True)
        finally:
            self.replaying = False
        # This is outside the sandbox, because finding the code's digest reads files.
        if self._shown_otherwise and (error := self._shown_otherwise.get(self._code())):
            raise error

    def inspect(self, query: Callable[[], T], now: float) -> T:
        """Call a function that reads the workflow's variables. Its clocks give `now`."""
        # A query is not replayed, so it must not use up the workflow's random numbers.
        ambient = Ambient(self, lambda: now, secrets.token_hex())
        variables = self._context.copy()
        self.inspecting = True
        try:
            return self._sandbox.run(lambda: ambient.call(lambda: variables.run(query)))
        finally:
            self.inspecting = False

    def frames(self) -> dict[str, list[tuple[FrameType, int]]]:
        """The user's frames in each live branch."""
        tasks = self._scheduler.tasks
        return {self._branches[task].path: user_frames(task) for task in tasks}

    def ignored_patches(self) -> list[tuple[str, int]]:
        """The patches that the run has taken and that this code has not, with their entries."""
        recorded = self._recorded_patches.items()
        return [(name, seq) for name, seq in recorded if not self._patches.get(name)]

    def where(self) -> str:
        tasks = self._scheduler.tasks
        return location(tasks[-1]) if tasks else "the end of the workflow"

    def close(self) -> None:
        """Unwind whatever is left, discarding everything that the unwinding asks for."""
        if self._closing:
            return
        self._closing = True
        if self._scheduler.live:
            try:
                self._sandbox.run(self._unwind, muted=True)
            except (trio.TrioInternalError, watchdog.Stuck):
                _log.debug("Unloading run %r went wrong", self._run_id, exc_info=True)
        if self._scheduler.live:
            _undead.append(self)
            _log.error(
                "Run %r would not unwind, so its memory is lost until this process ends. Does it "
                "catch BaseException in a loop, at %s?",
                self._run_id,
                self.where(),
            )
        self.open.clear()
        self._branches.clear()
        self._scheduler.errors.clear()

    # What workflow code calls.

    async def call(self, command: Command) -> Entry:
        """Ask for something durable, and wait for the entry that tells how it went."""
        if self._closing:
            raise Unloaded
        task = running_task()
        if is_cancelled(task):
            if self.is_live:
                self._dropped.append(cleanup.Dropped.here(command, task))
            await trio.lowlevel.checkpoint()
        call = self._open(command, task, self._branches[task])

        def abort(raise_cancel: Callable[[], Any]) -> Abort:
            self._commands.withdrawn.append(call.id)
            if call.abortable:
                del self.open[call.id]
                return Abort.SUCCEEDED
            call.raise_cancel, call.cancelled_in = raise_cancel, self.entry.seq
            return Abort.FAILED

        entry: Entry = await wait_task_rescheduled(abort)
        return entry

    def _open(self, command: Command, task: Task, branch: _Branch) -> OpenCall:
        call_id = f"{self._prefix}{branch.path}:{branch.calls}"
        branch.calls += 1
        call = self.open[call_id] = OpenCall(call_id, command, self.entry, task, command.abortable)
        self._commands.opened.append(call)
        return call

    @contextlib.contextmanager
    def listening(self, command: Wait, callback: Callable[[Entry], bool]) -> Iterator[None]:
        """Repeat a wait until `callback` gives False, the block ends or the workflow is cancelled.

        The journal is that of a child task which passes each outcome to `callback`, but such a task
        and its nursery would be a tenth of the cost of a short run. Blocks cannot be nested.
        """
        task = running_task()
        branch = self._branches[task].new_child()
        self._listener = _Listener(branch, callback, self._open(command, task, branch))
        try:
            yield
        finally:
            self._stop_listening()

    def _stop_listening(self) -> None:
        listener, self._listener = self._listener, None
        if listener is not None and self.open.pop(listener.call.id, None) is not None:
            self._commands.withdrawn.append(listener.call.id)

    @property
    def is_live(self) -> bool:
        """Whether what the code does now is happening for the first time."""
        return not (self.replaying or self._closing) and self._fault is None

    def notify(self, notice: object) -> None:
        if self.is_live:
            self._commands.notices.append(notice)

    def show(self, value: Json) -> None:
        """People see this value, so a replay with the same code must come to it too."""
        self._shown.append(value)

    def patched(self, name: str) -> bool:
        """`marked`, for the user's own patches. tercet asks about its own only now and then."""
        if name not in self._patches and not self.marked(name):
            self.missed_patches.append((name, self.entry.seq))
        return self._patches[name]

    def marked(self, name: str) -> bool:
        """True the first time that code gets here, and in a replay of an entry for which it was."""
        if name not in self._patches:
            marker = Call("", "patch", name)
            if self.is_live:
                self.entry.calls.append(marker)
            self._patches[name] = marker in self.entry.calls
        return self._patches[name]

    async def wait_until(self, predicate: Callable[[], object]) -> None:
        await trio.lowlevel.checkpoint()
        task = running_task()

        def abort(raise_cancel: object) -> Abort:
            del self._predicates[task]
            return Abort.SUCCEEDED

        # Another branch may run between the wake-up and here, so look again.
        while not self._holds(predicate):
            self._predicates[task] = predicate
            await wait_task_rescheduled(abort)

    def _holds(self, predicate: Callable[[], object]) -> bool:
        self._clock_was_read = False
        if predicate():
            return True
        if self._clock_was_read and not self.tolerates:
            raise self.stop(
                NotDurableError(
                    "A predicate of `tercet.wait_until` read the clock, but time passing does not "
                    f"wake it, so it could wait for ever.\n  at {running_at()}\n"
                    "Put the wait inside `trio.move_on_after`, or use `tercet.sleep_until`."
                )
            )
        return False

    async def fail(self, error: BaseException) -> None:
        """Break the machine without showing the workflow an exception that it might act on."""
        self._fault = self._fault or error
        await wait_task_rescheduled(never_abort)

    # What its ambient calls.

    def _now(self) -> float:
        self._clock_was_read = True
        return self.clock.now

    @property
    def tolerates(self) -> bool:
        # Version 1 let code use files, so its journals may need them.
        return self.inspecting or (self.replaying and self.version == 1)

    def recorded(self, name: str) -> str | None:
        return None if self.inspecting else self._facts.get(name)

    def record(self, name: str, fingerprint: Callable[[], str]) -> None:
        if self.is_live and not self.inspecting and name not in self._facts:
            self._facts[name] = fingerprint()
            self.entry.calls.append(Call("", "patch", name, self._facts[name]))

    def stop(self, error: Exception) -> BaseException:
        """Break the machine, and return an exception that `except Exception` lets through."""
        # Version 1 raised the error in the workflow, so its journals may hold a reaction to it.
        if self.tolerates and isinstance(error, NotDurableError):
            return error
        self._fault = self._fault or error
        self._sandbox.mute()
        return Unloaded()

    # Applying entries. All of this runs in the sandbox.

    def _replay(self, entries: Iterable[Entry]) -> None:
        ident = threading.get_ident()
        commands = self._commands
        for entry in entries:
            watchdog.begin(ident)
            if entry.calls and not entry.calls[0].id:
                self._facts.update(facts_in(entry))
            self._apply(entry)
            opened = commands.opened
            if len(opened) != len(entry.calls) or not all(map(_is_same, opened, entry.calls)):
                self._compare(entry)
            opened.clear()
            commands.withdrawn.clear()
            self._scheduler.errors.clear()

    def _compare(self, entry: Entry) -> None:
        made = {call.id: call for call in self._commands.opened}
        drew_otherwise = False
        for recorded in entry.calls:
            if not recorded.id:
                if recorded.kind == "shown":
                    self._compare_shown(recorded)
                elif recorded.name == _DRAWS and recorded.fingerprint != str(self.ambient.draws):
                    # A changed call says more about the cause, so look at the calls first.
                    drew_otherwise = True
                elif recorded.kind == "patch" and not recorded.fingerprint:
                    self._recorded_patches[recorded.name] = entry.seq
                continue
            call = made.pop(recorded.id, None)
            if call is None:
                other = next(iter(made.values()), None)
                raise self._diverged(recorded, other)
            if not call.command.matches(recorded):
                raise self._diverged(recorded, call)
        for call in made.values():
            raise self._diverged("no call", call)
        if drew_otherwise:
            raise other_draws(self._run_id, entry.seq, self.where())

    def _compare_shown(self, recorded: Call) -> None:
        shown = Shown(recorded.name, self._shown)
        if recorded.name not in self._shown_otherwise and not shown.matches(recorded):
            error = diverged(self._run_id, self.entry.seq, recorded, shown, "", self.where())
            self._shown_otherwise[recorded.name] = error

    def _diverged(self, recorded: Call | str, call: OpenCall | None) -> NondeterminismError:
        if call is None:
            return self.mismatch(recorded)
        call_id = call.id if isinstance(recorded, str) else recorded.id
        where = location(call.task)
        return diverged(self._run_id, self.entry.seq, recorded, call.command, call_id, where)

    def mismatch(self, recorded: Call | str) -> NondeterminismError:
        """The error for a machine that has not done what was recorded."""
        match self.ending:
            case None:
                did = "nothing, it waits"
            case Ending(Kind.FAILED, error):
                did = f"nothing, the workflow raised {safe_repr(error)}"
            case _:
                did = "nothing, the workflow ended"
        call_id = "" if isinstance(recorded, str) else recorded.id
        error = diverged(self._run_id, self.entry.seq, recorded, did, call_id, self.where())
        if self.ending is not None and self.ending.kind is Kind.FAILED:
            error.__cause__ = self.ending.value
        return error

    def _apply(self, entry: Entry) -> None:
        self.entry = entry
        self._shown.clear()
        scheduler, clock, kind = self._scheduler, self.clock, entry.kind
        budget = limits.switches
        if entry.now > clock.now:
            clock.now = entry.now
        while self.deadline <= entry.at:
            clock.due = max(clock.due, self.deadline)
            budget = self._settle(budget)
        if entry.at > clock.due:
            clock.due = entry.at if entry.at < clock.now else clock.now

        if kind not in SIGNALS:
            self._deliver(entry)
        elif kind is Kind.STARTED:
            scheduler.start()
        elif kind is not Kind.TIME:
            self._stop_listening()
            self._root.cancel()
        self._settle(budget)

    def _deliver(self, entry: Entry) -> None:
        call = self.open.pop(entry.call, None)
        withdrawn = entry.kind is Kind.WITHDRAWN
        if call is None or (withdrawn and call.raise_cancel is None):
            raise self.mismatch(f"call {entry.call} {entry.kind}")
        if withdrawn:
            assert call.raise_cancel is not None
            call.command.read_failure_note(failure_note(entry))
            self._scheduler.wake(call.task, outcome.capture(call.raise_cancel))
            return
        if entry.kind is Kind.RECEIVED:
            # A message that has been read was sent, even if its reader now cancels the sender.
            for sender in Received(*entry.data).senders:
                if sender in self.open:
                    self.open[sender].abortable = False
        if (listener := self._listener) is None or listener.call is not call:
            self._scheduler.wake(call.task, outcome.Value(entry))
            return
        # `_settle` raises the cause of either.
        with contextlib.suppress(Unloaded, watchdog.Stuck):
            if call.task.context.run(listener.callback, entry):
                listener.call = self._open(call.command, call.task, listener.branch)

    def _settle(self, budget: int) -> int:
        """Run until every branch is blocked."""
        while True:
            try:
                budget = self._scheduler.run(budget)
            except (trio.TrioInternalError, watchdog.Stuck):
                if not watchdog.struck:
                    raise
            if watchdog.struck and (where := watchdog.struck.get(threading.get_ident())):
                raise LimitExceeded(
                    f"Run {self._run_id!r} computed for {limits.blocked_seconds:g} s without an "
                    f"await (limits.blocked_seconds), at {where}\nMove long work into a @task."
                )
            if self._fault is not None:
                raise self._fault
            if budget <= 0:
                raise LimitExceeded(
                    f"Run {self._run_id!r} made {limits.switches} task switches without waiting "
                    f"for anything durable (limits.switches), at {self.where()}\n"
                    "A loop that polls should use `tercet.wait_until` or a longer sleep."
                )
            if not self._predicates or not self._wake_a_predicate():
                self.deadline = math.inf if self.ending else self._scheduler.next_deadline()
                return budget

    def _wake_a_predicate(self) -> bool:
        for task, predicate in self._predicates.items():
            result = outcome.capture(task.context.run, predicate)
            if isinstance(result, outcome.Error) or result.value:
                del self._predicates[task]
                self._scheduler.wake(task, result)
                return True
        return False

    async def _run_main(self) -> None:
        try:
            with self._root:
                try:
                    value = await self._main()
                finally:
                    while self._generators:
                        await self._generators.pop().aclose()
            caught = self._root.cancelled_caught
            self.ending = Ending(Kind.CANCELLED) if caught else Ending(Kind.COMPLETED, value)
        except BaseException as error:
            if involves(error, watchdog.Stuck):
                self._fault = TercetError(f"Run {self._run_id!r} was interrupted")
            explain_sharing(error)
            self.ending = Ending(Kind.FAILED, error)
        # Tasks may be left in a nursery that was never exited. trio wants this one to end last.
        while len(self._scheduler.live) > 1:
            with trio.CancelScope():
                try:
                    await wait_task_rescheduled(never_abort)
                except Unloaded:
                    continue

    def _spawned(self, task: Task) -> None:
        nursery = task.parent_nursery
        if nursery is None:
            self._branches[task] = _Branch("0")
            return
        self._branches[task] = self._branches[nursery.parent_task].new_child()
        live = self._scheduler.live
        if len(self._branches) > 2 * len(live) + 64:
            self._branches = {each: self._branches[each] for each in live}

    def _hold_generator(self, generator: AsyncGeneratorType[Any, Any]) -> None:
        # Held, or else the collector would finalize an abandoned one at a time of its choosing.
        if len(self._generators) >= self._prune_at:
            self._generators = [each for each in self._generators if each.ag_frame is not None]
            self._prune_at = 2 * len(self._generators) + 64
        self._generators.append(generator)

    def _unwind(self) -> None:
        scheduler = self._scheduler
        self._root.cancel()
        for _ in range(_UNWINDING_ROUNDS):
            # The first round is cancellation alone, which is all that most code needs.
            scheduler.run(100 * len(scheduler.live) + 1000)
            if not scheduler.live:
                return
            scheduler.interrupt(Unloaded)


def _is_same(call: OpenCall, recorded: Call) -> bool:
    return call.id == recorded.id and call.command.matches(recorded)

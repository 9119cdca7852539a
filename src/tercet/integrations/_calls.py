"""Journaling what an agent does, for any library.

The library's own loop runs as the body of a task, on asyncio: see `run_agent`. Each model call and
each tool call is a task that this body calls. After a crash the loop runs again from its start, and
the calls that had finished return their recorded results.

A call is recognised by its name, its *identity* and its occurrence. The identity is a short list of
plain values that are the same each time the loop runs. It is all that the journal has of the call's
input, so storage is linear in the conversation. The work itself is a closure, the call's *body*,
and what that returns must be a value that can be stored.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import anyio
import attrs
import sniffio

from tercet._dsl.concurrency import gather, in_trio
from tercet._dsl.context import CURRENT, perform
from tercet._dsl.runtime import emit, info
from tercet._dsl.signatures import dump
from tercet._dsl.tasks import Task
from tercet._dsl.waits import ask
from tercet._engine.aio.idle_probe import WAITS_IF_BLOCKED
from tercet._engine.extension import on_asyncio
from tercet._engine.tasks.nested_calls import TaskContext
from tercet._engine.tasks.task_state import TaskState
from tercet._errors import UsageError
from tercet._journal.codec import Json
from tercet._journal.commands import RunTask
from tercet._journal.payloads import REPLY, USAGE
from tercet._machine import Unloaded
from tercet.graph._execution.node_context import NODE_CONTEXT, interrupt
from tercet.integrations._connections import take_turn
from tercet.integrations._options import CallOptions
from tercet.integrations._threads import ABANDONS, with_thread

T = TypeVar("T")
Body: TypeAlias = Callable[[], Awaitable[T]]

#: Whether the agent's events are kept out of the run's stream.
SILENT = contextvars.ContextVar("silent", default=False)
#: In the task of a tool call: its options. The tasks that it calls do not inherit this.
TOOL_OPTIONS: contextvars.ContextVar[CallOptions] = contextvars.ContextVar("tercet tool options")
#: In a library's loop: cancels that loop, unless it has been cancelled already.
_CANCEL_LOOP: contextvars.ContextVar[Callable[[], object]] = contextvars.ContextVar("tercet cancel")


class Usage(NamedTuple):
    """The tokens of one model call."""

    model: str
    input_tokens: int
    output_tokens: int


class FailureNotes(NamedTuple):
    """What a call does for `Command.write_failure_note` and `Command.read_failure_note`."""

    write: Callable[[TaskState], Json]
    read: Callable[[Json], None]


#: For the call that this code is about to make. Its body does not inherit this.
FAILURE_NOTES = contextvars.ContextVar[FailureNotes | None]("tercet failure notes", default=None)


@attrs.frozen(kw_only=True)
class _Call(RunTask):
    #: Whether it has arguments besides its identity, which may be live objects. If concurrent
    #: branches of a task's body make calls with one identity, the engine tells them apart by those
    #: arguments, as it does for a task with `check_args=False`.
    has_live_arguments: bool
    notes: FailureNotes | None

    @property
    def is_unchecked(self) -> bool:
        return self.has_live_arguments

    def write_failure_note(self, task_call: TaskState) -> Json:
        return None if self.notes is None else self.notes.write(task_call)

    def read_failure_note(self, note: Json) -> None:
        if self.notes is not None and note is not None:
            self.notes.read(note)


async def run_agent(name: str, identity: Sequence[object], body: Body[T], /, **live: object) -> T:
    """Run a library's loop as a task, from a workflow, a task or a node.

    `live` has whatever else the user has passed to the agent, which may be live objects.
    """
    return await _call(name, identity, body, {"unload": True}, live, bool(live))


async def new_key(name: str, identity: Sequence[object], /, **live: object) -> str:
    """A recorded key for one use of an agent. The arguments are those of `run_agent`."""

    async def own_key() -> str:
        return (CURRENT.get() and info().idempotency_key) or ""

    return await run_agent(name, identity, own_key, **live)


async def call_model(
    name: str,
    identity: Sequence[object],
    body: Body[tuple[T, Usage]],
    options: CallOptions,
    model: object = None,
) -> T:
    """Make one model call. `body` passes each token to `emit`, and returns the whole reply.

    `model` is an object that refers to the model's client, if the integration has one.
    """

    async def with_usage() -> dict[str, Any]:
        end_turn = await take_turn(model)
        try:
            reply, usage = await body()
        finally:
            end_turn()
        publish({"type": "usage", **usage._asdict()})
        return {REPLY: reply, USAGE: usage._asdict()}

    reply: T = (await _call(name, identity, with_usage, options, {}))[REPLY]
    return reply


async def call_tool(
    name: str,
    call_id: str,
    arguments: Mapping[str, Any],
    body: Body[T],
    options: CallOptions,
    describe: Callable[[T], str] = str,
    is_plain: bool = False,
) -> T:
    """Make one tool call.

    `call_id` and `arguments` are as the model sent them, so they come from a recorded reply.
    `describe` gives the text of the `tool_result` event. `is_plain` says that the tool is a plain
    function, which the library runs in a thread.
    """

    async def with_events() -> T:
        about = {"tool": name, "id": call_id}
        publish({"type": "tool_call", **about, "arguments": dict(arguments)})
        token = TOOL_OPTIONS.set(options)
        try:
            result = await (with_thread(body) if is_plain else body())
        finally:
            TOOL_OPTIONS.reset(token)
        publish({"type": "tool_result", **about, "result": describe(result)})
        return result

    return await _call(name, [dict(arguments), call_id], with_events, options, arguments)


async def call_step(
    name: str,
    identity: Sequence[object],
    body: Body[T],
    keywords: Mapping[str, object] | None = None,
    **options: Any,
) -> T:
    """Journal any other piece of the user's code that the library calls, such as a guardrail."""
    return await _call(name, identity, body, cast(CallOptions, options), keywords or {})


def may_repeat() -> bool:
    """Whether this is the body of a journaled task that runs again if a crash cuts it short."""
    context = CURRENT.get()
    return isinstance(context, TaskContext) and not context.task_call.task.at_most_once


def plain_agent_error(cure: str) -> UsageError:
    context = CURRENT.get()
    assert isinstance(context, TaskContext)
    return UsageError(
        f"{context.task_call.name!r} runs an agent that is not durable, whose finished model calls "
        f"and tool calls would be repeated after a crash. Call {cure}. If repeating them does no "
        "harm, you may instead run that agent in a `@tercet.task`."
    )


def publish(event: object) -> None:
    if not SILENT.get():
        emit(event)


async def ask_approvals(requests: Sequence[dict[str, Any]]) -> list[bool]:
    """Ask a person about each request: with interrupts in a graph's node, and else questions."""
    if NODE_CONTEXT.get() is None:
        return await gather(*(ask(request, bool) for request in requests))
    answers = []
    for request in requests:
        answer = interrupt(request)
        # An interrupt takes any value, and one such as "no" must not count as approval.
        while not isinstance(answer, bool):
            answer = interrupt(request | {"error": f"Answer True or False, not {answer!r}."})
        answers.append(answer)
    return answers


async def cancelling_once(loop: Coroutine[Any, Any, T], *, waits_if_blocked: bool) -> T:
    """Await a library's loop, and if cancelled, cancel it once and let it clean up.

    The engine cancels every await, as trio does. Code written for asyncio expects that to happen
    once, and would otherwise leave its tasks and its MCP servers running.
    """
    context = contextvars.copy_context()
    context.run(WAITS_IF_BLOCKED.set, waits_if_blocked)
    cancel = functools.cache(lambda: task.cancel())
    context.run(_CANCEL_LOOP.set, cancel)
    task: asyncio.Task[T] = asyncio.create_task(loop, context=context)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(task, return_exceptions=True)
        raise
    return task.result()


async def _call(
    name: str,
    identity: Sequence[object],
    body: Body[T],
    options: CallOptions,
    keywords: Mapping[str, object],
    has_live_arguments: bool = False,
) -> T:
    """Run `body` as a task on asyncio. The key function of its `Limit` is given `keywords`."""
    # Libraries keep their state in context variables, which a task does not get from its caller.
    variables = [
        (variable, value)
        for variable, value in contextvars.copy_context().items()
        if variable is not sniffio.current_async_library_cvar
        and not variable.name.startswith("tercet")
    ]

    async def function(**_: object) -> Any:
        tokens = [variable.set(value) for variable, value in variables]
        try:
            return await body()
        finally:
            for token in tokens:
                token.var.reset(token)

    task: Task[..., T] = Task(function, name=name, backend="asyncio", **options)
    result: T
    if (context := CURRENT.get()) is None or context.shared.bare:
        is_plain = context is None or not options.keys() & {"retry", "timeout"}
        token = ABANDONS.set(is_plain or task.abandon_on_cancel)
        try:
            result = await on_asyncio(function if is_plain else task)
        finally:
            ABANDONS.reset(token)
        return result
    arguments = dump([list(identity), {}], Any, f"the input of {name!r}")
    live, notes = ((), dict(keywords)), FAILURE_NOTES.get()
    call = _Call(name, arguments, task, live, has_live_arguments=has_live_arguments, notes=notes)
    try:
        result = await perform(context, call)
    except Unloaded:
        # The loop's cancellation is on its way. If that came while the loop was cleaning up after
        # this error, it would break off the closing of an MCP session, which never opens again.
        if (cancel := _CANCEL_LOOP.get(None)) and not in_trio():
            cancel()
            await asyncio.sleep(0)
        raise
    return result

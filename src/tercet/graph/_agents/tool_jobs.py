"""Running one tool call as a task, and again after each of its interrupts.

With `wrap_tool_call`, the wrapper is that task, and each call of its handler is another task inside
it. So a wrapper that interrupts or fails after its handler has returned does not repeat the tool.
"""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import functools
import itertools
import json
import sys
import weakref
from collections.abc import Awaitable, Callable, Iterator, Mapping, MutableMapping
from typing import Any, ClassVar

import attrs

from tercet._dsl.concurrency import reraise
from tercet._dsl.tasks import Task, from_thread
from tercet._engine.extension import on_asyncio
from tercet._errors import InvalidArgument
from tercet._journal.commands import digest
from tercet.graph._agents import calling
from tercet.graph._agents.approval import Decision, Predicate, ask_for_approval
from tercet.graph._agents.tool_calls import ToolCall, ToolCallRequest
from tercet.graph._agents.tool_results import Part, add_note, is_ready_made, parts_of, restored
from tercet.graph._agents.tools import Tool
from tercet.graph._execution.langchain import inherited_config
from tercet.graph._execution.node import only
from tercet.graph._execution.node_context import (
    NODE_CONTEXT,
    NodeContext,
    current_node_context,
    interrupt,
    write_tool_event,
)
from tercet.graph._execution.task_calls import recorded_calls
from tercet.graph._model.definition import Callee
from tercet.graph._types import GraphInterrupt, InvalidUpdateError, ParentCommand

#: What a call's task returns: `{"parts": [...]}` once the call has ended, `{"pause": value}` for an
#: interrupt, or `{"approval": True}` if a person must be asked first.
Record = dict[str, Any]


@attrs.frozen
class Toolbox:
    """The settings of a `ToolNode` that its calls need."""

    tools: Mapping[str, Tool]
    #: The state key that holds the messages.
    key: str
    #: The exception classes that become replies, and the function that words them.
    handled: tuple[type, ...]
    word: Callable[[Exception], Any]
    needs_approval: Predicate

    def tool_for(self, request: ToolCallRequest) -> Tool | None:
        """A wrapper may supply a tool that the node does not have."""
        if request.tool is None:
            return None
        known = self.tools.get(request.tool_call["name"])
        return known if known is not None and known.is_same(request.tool) else Tool(request.tool)


class Unjournaled:
    """Where there is no journal, keeps a node run's finished calls for its later attempts."""

    _records: ClassVar[MutableMapping[NodeContext, dict[str, tuple[int, Record]]]] = (
        weakref.WeakKeyDictionary()
    )

    def __init__(self, node_context: NodeContext | None) -> None:
        self._attempt = node_context.attempt if node_context else 0
        self._kept = (
            None
            if node_context is None or node_context.stored
            else self._records.setdefault(node_context, {})
        )

    async def once(self, mark: str, call: Callable[[], Awaitable[Record]]) -> Record:
        if self._kept is None:
            return await call()
        attempt, record = self._kept.get(mark, (self._attempt, {}))
        if attempt == self._attempt:
            record = await call()
            self._kept[mark] = self._attempt, record
        return record


@attrs.define
class Job(abc.ABC):
    box: Toolbox
    #: Tells this call from others in the same node run that have the same id and arguments.
    place: str
    call: ToolCall
    request: ToolCallRequest
    unjournaled: Unjournaled
    answers: list[Any] = attrs.Factory(list)
    record: Record = attrs.Factory(dict)
    error: Exception | None = None

    @property
    def mark(self) -> str:
        """The arguments are in the task's name, so a call that a person has edited is a new one."""
        return digest(self.place, str(self.call.id), self.call.name, _canonical(self.call), size=6)

    @abc.abstractmethod
    def _task(self, **options: Any) -> Task[..., Any]:
        """The task that makes the call. It takes a `NodeContext`, and returns a `Record`."""

    async def run(self) -> None:
        """Call the task once. An error is kept for `check`."""
        mark, outer = self.mark, NODE_CONTEXT.get()
        node_context = outer and attrs.evolve(
            outer, key=f"{outer.key}/{mark}", answers=self.answers, asked=0
        )
        if node_context is not None and outer is not None:
            node_context._config = outer.config
        task = self._task(name=f"{self.call.name:.60}#{mark}", key=mark, check_args=False)
        try:
            self.record = await self.unjournaled.once(mark, functools.partial(task, node_context))
        except Exception as error:
            self.error = self.error or error

    def take_imported_answers(self, node_context: NodeContext) -> None:
        """Begin with the node's answers to questions that no call here has asked.

        Those were asked on LangGraph. Without them, the tool would run once more for each.
        """
        if node_context.answers and node_context.stored:
            recorded = {each.name for each in recorded_calls()}
            while (
                node_context.asked < len(node_context.answers)
                and f"question#{node_context.asked}" not in recorded
            ):
                self.answers.append(node_context.answers[node_context.asked])
                node_context.asked += 1

    def check(self) -> None:
        if self.error is not None:
            reraise(self.error)

    async def finish(self) -> list[Part]:
        """After `run`: put the call's questions to the caller, until the call has ended."""
        self.check()
        while "parts" not in self.record:
            await self._ask()
            await self.run()
            self.check()
        parts: list[Part] = self.record["parts"]
        return parts

    async def _ask(self) -> None:
        self.answers.append(await self._interrupt(self.record["pause"]))

    async def _interrupt(self, value: Any) -> Any:
        """Like `interrupt`, but pass over any answer that was given to another call.

        A node's answers are matched by position, and a person may remove a call between them.
        """
        own = [self.call.id, self.call.name]

        async def first_asker() -> Any:
            return own

        while True:
            number = current_node_context("A tool that interrupts or needs approval").asked
            asker: list[Any] = await Task(first_asker, name=f"question#{number}")()
            answer = interrupt(value)
            if asker == own:
                return answer

    def _parts(self, result: Any) -> list[Part]:
        return parts_of(result, self.call, self.box.key)

    def _blame(self, error: Exception) -> Exception:
        return error

    @contextlib.contextmanager
    def _recording(self, node_context: Any) -> Iterator[Record]:
        record: Record = {}
        token = NODE_CONTEXT.set(node_context)
        try:
            with inherited_config(node_context):
                yield record
        except BaseException as raised:
            if pause := only(raised, GraphInterrupt):
                record["pause"] = pause.args[0][0]._stored
            elif handoff := only(raised, ParentCommand):
                record["parts"] = self._parts([handoff.args[0]])
            elif not isinstance(raised, Exception):
                raise
            elif isinstance(error := self._blame(raised), self.box.handled):
                record["parts"] = [{"reply": self.call.reply(self.box.word(error), "error")}]
            else:
                # The caller gets this very exception, and not the journal's copy.
                self.error = error
                reraise(error)
        finally:
            NODE_CONTEXT.reset(token)


async def _end_tasks(node_context: Any, error: BaseException | None) -> None:
    """Wait for the `tercet.func` tasks that a tool has started, or after a failure cancel them."""
    if node_context is not None and node_context.futures is not None:
        await node_context.futures.close(cancel=not isinstance(error, GraphInterrupt | None))


@attrs.define
class ToolJob(Job):
    """Runs the request's tool, once it has any approval that it needs."""

    tool: Tool | None = None
    decision: Decision | None = None

    async def run(self) -> None:
        self.tool = self.box.tool_for(self.request)
        if self.tool is None:
            self._refuse(self.call.unknown_among(self.box.tools))
        elif self.decision is not None and not self.decision.approve:
            self._refuse(self.decision.note())
        else:
            await super().run()

    def _refuse(self, text: str) -> None:
        self.record = {"parts": [{"reply": self.call.reply(text, "error")}]}

    async def _ask(self) -> None:
        if "approval" not in self.record:
            await super()._ask()
            return
        self.decision = await ask_for_approval(self.call, self._interrupt)
        if self.decision.args is not None:
            self.call = attrs.evolve(self.call, args=self.decision.args)

    def _task(self, **options: Any) -> Task[..., Any]:
        assert self.tool is not None
        return ToolTask(self, self.tool, **options)

    def _in_thread(self, tool: Tool, node_context: Any) -> Any:
        if (run := self._bind(tool)) is None:
            return {"approval": True}
        with (
            self._recording(node_context) as record,
            self._streaming(tool, node_context) as finished,
        ):
            try:
                record["parts"] = self._parts(finished(run()))
            finally:
                if node_context is not None and node_context.futures is not None:
                    from_thread(_end_tasks, node_context, sys.exception())
        return self._with_note(record)

    async def _on_loop(self, tool: Tool, node_context: Any) -> Any:
        if (run := self._bind(tool)) is None:
            return {"approval": True}
        with (
            self._recording(node_context) as record,
            self._streaming(tool, node_context) as finished,
        ):
            try:
                result = await (on_asyncio(run) if tool.uses_langchain(self.call) else run())
            finally:
                await _end_tasks(node_context, sys.exception())
            record["parts"] = self._parts(finished(result))
        return self._with_note(record)

    @contextlib.contextmanager
    def _streaming(self, tool: Tool, node_context: Any) -> Iterator[Callable[[Any], Any]]:
        """Write to the `tools` stream. For a call through langchain-core, a handler does that."""
        if node_context is None or tool.uses_langchain(self.call):
            yield lambda output: output
            return

        def finished(output: Any) -> Any:
            write_tool_event(node_context, "finished", self.call.id, output=output)
            return output

        write_tool_event(
            node_context, "started", self.call.id, tool_name=tool.name, input=self.call.args
        )
        try:
            yield finished
        except Exception as error:
            write_tool_event(node_context, "error", self.call.id, message=str(error))
            raise

    def _bind(self, tool: Tool) -> Callable[[], Any] | None:
        """None if a person must be asked first. An error here is the program's, not the model's."""
        try:
            if self.decision is None and self.box.needs_approval(self.request):
                return None
            return tool.bind(self.call, self.request.runtime, self.box.key)
        except Exception as error:
            self.error = error
            raise

    def _blame(self, error: Exception) -> Exception:
        assert self.tool is not None
        return self.tool.blame(self.call, error)

    def _with_note(self, record: Record) -> Record:
        """The history shows the model's own arguments, so the reply must say if others ran."""
        if self.decision is not None and (note := self.decision.note()):
            add_note(record.get("parts", []), note, self.call, self.box.key)
        return record


class ToolTask(Task[..., Any]):
    """The task of a `ToolJob`. A test's stand-in replaces only the tool's own function."""

    def __init__(self, job: ToolJob, tool: Tool, **options: Any) -> None:
        body = job._on_loop if tool.is_async else job._in_thread
        super().__init__(functools.partial(body, tool), **options)
        self._job, self.tool = job, tool

    def body_with(self, stand_in: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(self._job._in_thread, self.tool.with_stand_in(stand_in))


@attrs.define
class WrapperJob(Job):
    """Runs `wrap_tool_call` or `awrap_tool_call`."""

    wrapper: Callee = attrs.field(kw_only=True)
    #: The handler's calls that are under way or have succeeded, in this run of the wrapper.
    _taken: set[tuple[int, str, str]] = attrs.field(factory=set, init=False)

    def _task(self, **options: Any) -> Task[..., Any]:
        return Task(self._wrap, **options)

    async def _wrap(self, node_context: Any) -> Any:
        self._taken.clear()
        # The wrapper may change its request in place, and runs again after an interrupt.
        request = dataclasses.replace(self.request, tool_call=self.call.as_dict())
        handler = self._handle
        with self._recording(node_context) as record:
            if not self.wrapper.is_async:
                handler = functools.partial(from_thread, handler)
            result = await calling.call(self.wrapper, request, handler)
            if not is_ready_made(result, self.call):
                raise InvalidUpdateError(
                    f"The wrapper of tool {self.call.name!r} must return a tool message or a "
                    f"Command, as its handler does; got a value of type {type(result).__name__}."
                )
            record["parts"] = self._parts(result)
        return record

    async def _handle(self, request: ToolCallRequest) -> Any:
        if not hasattr(request, "tool_call"):
            raise InvalidArgument(f"A wrapper's handler takes a ToolCallRequest; got {request!r}.")
        call = ToolCall.read(request.tool_call, self.call.is_plain)
        same = (call.name, _canonical(call))
        number = next(n for n in itertools.count() if (n, *same) not in self._taken)
        self._taken.add((number, *same))
        job = ToolJob(self.box, f"{self.mark}.{number}", call, request, self.unjournaled)
        try:
            await job.run()
            results = restored(await job.finish())
        except Exception:
            # A retry takes the failed call's place, so a later run of the wrapper finds its result.
            self._taken.remove((number, *same))
            raise
        return results[0] if len(results) == 1 else results


def _canonical(call: ToolCall) -> str:
    return json.dumps(call.args, sort_keys=True, default=repr)

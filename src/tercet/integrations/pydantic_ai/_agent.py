"""`durable`: running a pydantic-ai agent as a task, and storing its result."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from pydantic_ai import (
    AgentRun,
    AgentRunResult,
    ModelMessage,
    ModelMessagesTypeAdapter,
    RunUsage,
    UserContent,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.exceptions import RunCancelled
from pydantic_ai.result import StreamedRunResult
from pydantic_core import to_jsonable_python

from tercet._dsl.concurrency import in_trio
from tercet._dsl.tasks import from_thread
from tercet._engine.aio.idle_probe import WAITS_IF_BLOCKED
from tercet._errors import InvalidArgument, UsageError
from tercet._journal.codec import Json, register_type
from tercet._journal.commands import digest
from tercet.integrations._approvals import Stop, run_to_end
from tercet.integrations._calls import new_key
from tercet.integrations._changes import in_own_sequence
from tercet.integrations._delegation import called_by
from tercet.integrations._options import AgentOptions, CallOptions
from tercet.integrations.pydantic_ai._capability import Journaling, counting_apart, questions_in
from tercet.integrations.pydantic_ai._captured import claim_capture, messages_of, noting_in_errors
from tercet.integrations.pydantic_ai._plain_agents import as_durable_agent

Deps = TypeVar("Deps")
Output = TypeVar("Output")

#: A result is stored in pydantic-ai's own JSON form, which its later versions can read.
_RESULT: TypeAdapter[AgentRunResult[None]] = TypeAdapter(AgentRunResult[None])
_USAGE = TypeAdapter(RunUsage)
#: The attributes of the agent that make no model call, and so need nothing from tercet.
_PASSED_ON = {"name", "tool", "tool_plain", "toolset", "instructions", "system_prompt"}
_PASSED_ON |= {"output_validator", "override", "is_user_prompt_node", "is_model_request_node"}
_PASSED_ON |= {"is_call_tools_node", "is_end_node"}


def durable(
    agent: AbstractAgent[Deps, Output],
    *,
    model: CallOptions | None = None,
    tools: Mapping[str, CallOptions] | None = None,
    stream: bool = True,
) -> DurableAgent[Deps, Output]:
    """Return a version of a pydantic-ai agent whose model calls and tool calls are journaled.

    Args:
        agent: The agent, which must have a `name`. It is not changed.
        model: The `CallOptions` for each model call. By default a call is made up to five times
            if its errors are transient.
        tools: The `CallOptions` for each tool, by its name. Those under `"*"` apply to every tool.
            By default a tool is called once.
        stream: Whether to ask the model for a stream, and emit its tokens as they come. Pass False
            for a server that cannot stream, or that does not say why a stream has ended.

    Raises:
        InvalidArgument: The agent has no name, or an option is wrong.
    """
    if not isinstance(agent, AbstractAgent):
        raise InvalidArgument(f"durable takes a pydantic-ai Agent; got {agent!r}")
    if not agent.name:
        raise InvalidArgument(
            "The journal knows an agent by its name. Give this one a name: Agent(..., name=...)."
        )
    return DurableAgent(agent, agent.name, AgentOptions(model, tools), stream)


class DurableAgent(Generic[Deps, Output]):
    """What `durable` returns. It also has the agent's decorators, such as `tool`, and `override`.

    Attributes:
        wrapped: The agent itself.
    """

    def __init__(
        self, agent: AbstractAgent[Deps, Output], name: str, options: AgentOptions, stream: bool
    ) -> None:
        self.wrapped = agent
        self._name = name
        self._options = options
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        if name not in _PASSED_ON:
            raise AttributeError(
                f"A durable agent has no {name!r}. Write `result = await agent.run(...)`, or use "
                "`run_sync`, `run_stream` or `iter`. To get its events, pass `run` an "
                "`event_stream_handler=`, or read its tokens and tool calls with `async for event "
                "in run.stream()`. The agent itself, which is not durable, is `.wrapped`."
            )
        return getattr(self.wrapped, name)

    async def run(
        self, user_prompt: str | Sequence[UserContent] | None = None, **options: Any
    ) -> AgentRunResult[Output]:
        """Run the agent from a workflow, a task or a node, and return its result.

        When a tool needs approval, this asks a question and waits for `True` or `False`. In a
        graph's node it calls `interrupt` instead.

        Args:
            user_prompt: As for `Agent.run`.
            **options: The other arguments of `Agent.run`, such as `deps` and `message_history`.
        """
        options = {name: value for name, value in options.items() if value is not None}
        messages, identity, live = _described(user_prompt, options)
        spent, captured = RunUsage(), claim_capture()

        async def proceed(start: Stop, answers: list[bool]) -> Stop:
            with noting_in_errors(captured is not None):
                if "usage" not in options:
                    return await self._proceed(user_prompt, options, start, answers)
                with counting_apart(options["usage"], spent) as own:
                    return await self._proceed(
                        user_prompt, options | {"usage": own}, start, answers
                    )

        state, changeable = {"messages": messages}, [options.get("deps"), spent]
        try:
            end = await run_to_end(self._name, identity, state, proceed, changeable, live)
        except Exception as error:
            if captured is not None:
                captured += messages_of(error)
            raise
        if "usage" in options:
            options["usage"].incr(spent)
        result: AgentRunResult[Output] = _load_result(end.state, end.value)
        if captured is not None:
            captured += result.all_messages()
        return result

    def run_sync(
        self, user_prompt: str | Sequence[UserContent] | None = None, **options: Any
    ) -> AgentRunResult[Output]:
        """Do what `run` does, from a task or a node that is a `def` function."""
        return from_thread(functools.partial(self.run, user_prompt, **options))

    @contextlib.asynccontextmanager
    async def run_stream(
        self, user_prompt: str | Sequence[UserContent] | None = None, **options: Any
    ) -> AsyncIterator[StreamedRunResult[Deps, Output]]:
        """Take the place of `Agent.run_stream`. The arguments are those of `run`.

        It runs the agent to its end, so `stream_text` and `stream_output` give the output in one
        piece, as a replay does. The tokens go to the run's stream as they arrive.
        """
        result = await self.run(user_prompt, **options)
        messages = result.all_messages()
        first_new = len(messages) - len(result.new_messages())
        yield StreamedRunResult(messages, first_new, run_result=result)

    @contextlib.asynccontextmanager
    async def iter(
        self, user_prompt: str | Sequence[UserContent] | None = None, **options: Any
    ) -> AsyncIterator[AgentRun[Deps, Output]]:
        """Do what `Agent.iter` does, from an `async def` task or node that runs on asyncio.

        Each model call and each tool call is journaled. If the task or the node runs again, it gets
        the same nodes, and no finished call is repeated. The arguments are those of `run`.

        Raises:
            UsageError: It was called from workflow code, or under trio.
        """
        if in_trio():
            raise UsageError(
                "With `iter`, your code drives pydantic-ai's loop, which needs asyncio. Call it "
                'in a `@tercet.task(backend="asyncio")`, or in a node of a graph that is compiled '
                'with `backend="asyncio"`. Elsewhere, pass `event_stream_handler=` to `run`.'
            )
        _, identity, live = _described(user_prompt, options)
        key = await new_key(f"{self._name}.start", identity, **live)
        journaling = Journaling(self._name, self._options, self._stream, key)
        options["capabilities"] = [*(options.get("capabilities") or ()), journaling]
        with called_by(None), contextlib.ExitStack() as stack:
            stack.enter_context(in_own_sequence(options.get("deps"), key))
            stack.enter_context(as_durable_agent())
            # When a tool waits for a person, the loop and its MCP sessions have nothing else to do.
            stack.callback(WAITS_IF_BLOCKED.reset, WAITS_IF_BLOCKED.set(True))
            async with self.wrapped.iter(user_prompt, **options) as run:
                yield run

    async def _proceed(
        self,
        prompt: str | Sequence[UserContent] | None,
        options: dict[str, Any],
        start: Stop,
        answers: list[bool],
    ) -> Stop:
        journaling = Journaling(self._name, self._options, self._stream)
        options = options | {"capabilities": [*options.get("capabilities", ()), journaling]}
        if start.requests:
            paused, prompt = _load_result(start.state), None
            approvals = dict(zip((each["id"] for each in start.requests), answers, strict=True))
            options |= {
                "message_history": paused.all_messages(),
                "deferred_tool_results": start.value.build_results(approvals=approvals),
                "usage": options.get("usage") or paused.usage,
                "conversation_id": paused.conversation_id,
                "conversation": None,
                "run_id": None,
            }
        try:
            result = await self.wrapped.run(prompt, **options)
        except RunCancelled as cancelled:
            if journaling.pending is None:
                raise
            stop = Stop(_state_of(cancelled), journaling.pending, questions_in(journaling.pending))
        else:
            output, result.output = result.output, None
            stop = Stop(json.loads(_RESULT.dump_json(result)), output)
        if start.requests:
            # What came before the pause is new to the caller too.
            stop.state["new_message_index"] = start.state["new_message_index"]
        return stop


def _described(
    prompt: object, options: dict[str, Any]
) -> tuple[list[Json], list[object], dict[str, Any]]:
    """A run's history, and then its identity and its live arguments, as `run_agent` takes them."""
    conversation = options.get("conversation")
    history = conversation.messages if conversation else options.get("message_history")
    messages = _dump_messages(history or ())
    # The messages' timestamps and ids may differ each time the caller builds them.
    texts = (part.get("content") for message in messages for part in message["parts"])
    said = [digest(*(each for each in texts if type(each) is str))] if messages else []
    apart = ("conversation", "message_history", "usage")
    return messages, [prompt, *said], {key: options[key] for key in options if key not in apart}


def _dump_messages(messages: Sequence[ModelMessage]) -> list[Json]:
    return list(json.loads(ModelMessagesTypeAdapter.dump_json(list(messages))))


def _state_of(run: AgentRunResult[Any] | RunCancelled) -> dict[str, Any]:
    messages = run.all_messages()
    return {
        "messages": _dump_messages(messages),
        "new_message_index": len(messages) - len(run.new_messages()),
        "usage": json.loads(_USAGE.dump_json(run.usage)),
        "conversation_id": run.conversation_id,
    }


def _dump_result(result: AgentRunResult[Any]) -> list[Any]:
    """`_RESULT` would draw random ids as it dumps, which workflow code may not do."""
    about = {"run_id": result.run_id, "metadata": to_jsonable_python(result.metadata)}
    return [_state_of(result) | about, result.output]


def _load_result(state: Json, output: Any = None) -> AgentRunResult[Any]:
    result: AgentRunResult[Any] = _RESULT.validate_json(json.dumps(state | {"output": None}))
    result.output = output
    return result


# So a task or a workflow can return a result whole.
register_type(AgentRunResult, _dump_result, lambda pair: _load_result(*pair))

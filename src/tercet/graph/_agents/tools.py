"""One tool call: check the model's arguments, fill in the injected ones, and word the reply.

A call and its reply take the kind of the message that asked: langchain-core's, or a plain dict.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tercet._dsl.signatures import Signature, is_async, name_of
from tercet._dsl.tasks import Task, from_thread
from tercet._errors import CodecError, InvalidArgument
from tercet._journal import codec
from tercet.graph._agents.injection import (
    Injection,
    injected_values,
    injections_of_function,
    injections_of_tool,
    warn_if_shown,
)
from tercet.graph._execution.langchain import reach
from tercet.graph._model.messages import Message
from tercet.graph._model.runnables import is_runnable


class ToolInvocationError(ValueError):
    """A model called a tool with arguments that it does not take."""


@attrs.frozen
class ToolCall:
    name: str
    #: A dict, unless the model wrote something else.
    args: Any
    id: str | None
    is_plain: bool

    @classmethod
    def read(cls, given: Mapping[str, Any], is_plain: bool) -> ToolCall:
        """From `{"name", "args", "id"}`, or from OpenAI's `{"function": {...}, "id"}`."""
        fields = given.get("function", given) if isinstance(given, Mapping) else {}
        if "name" not in fields:
            raise InvalidArgument(f"A tool call is a dict with a 'name' and 'args'; got {given!r}.")
        args = fields.get("args", fields.get("arguments")) or {}
        if isinstance(args, str):
            with contextlib.suppress(ValueError):
                args = json.loads(args)
        return cls(fields["name"], args, given.get("id"), is_plain)

    def reply(self, content: Any, status: str = "success") -> Any:
        fields = {"content": content, "name": self.name, "tool_call_id": self.id}
        if self.is_plain:
            return Message(
                role="tool", **fields, **({} if status == "success" else {"status": status})
            )
        from langchain_core.messages import ToolMessage

        return ToolMessage(**fields, status=status)

    def refusal(self, faults: str) -> ToolInvocationError:
        return ToolInvocationError(
            f"The arguments {self.args!r} do not fit the tool {self.name!r}:\n{faults}\n"
            "Correct them and call it again."
        )


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(value)


def _blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function for a tool's thread. It runs on the graph's loop."""

    @functools.wraps(inspect.unwrap(function), updated=())
    def block(*args: Any, **kwargs: Any) -> Any:
        return from_thread(functools.partial(_awaited, function, args, kwargs))

    return block


async def _awaited(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return await function(*args, **kwargs)


class Tool:
    """A function, a task or a langchain-core tool."""

    def __init__(self, given: Any) -> None:
        self.given = given
        self._is_langchain = is_runnable(given) and hasattr(given, "tool_call_schema")
        if self._is_langchain:
            function = getattr(given, "func", None) or getattr(given, "coroutine", None)
            has_async = type(given)._arun.__qualname__ != "BaseTool._arun"
            function = function or (given._arun if has_async else given._run)
        elif callable(given):
            function = given
        else:
            raise InvalidArgument(f"A tool is a function or a langchain-core tool; got {given!r}.")
        self.name: str = getattr(given, "name", None) or name_of(given)
        self._function = function
        self._found: dict[bool, list[Injection]] = {}
        self.is_async = is_async(function)
        # These cannot go to asyncio with langchain-core, so its sync side calls them.
        if isinstance(function, Task) or (self.is_async and "trio" in reach(function)[0]):
            self._function, self.is_async = _blocking(function), False

    def uses_langchain(self, call: ToolCall) -> bool:
        """Whether the call goes through langchain-core."""
        return self._is_langchain or not call.is_plain

    def _injections(self, call: ToolCall) -> list[Injection]:
        """The arguments that the model may not give. They are found at the first call."""
        through_langchain = self.uses_langchain(call)
        if through_langchain not in self._found:
            if through_langchain:
                found = injections_of_tool(self._runnable)
                if self._is_langchain:
                    warn_if_shown(self.given, found)
            else:
                found = injections_of_function(self._function)
            self._found[through_langchain] = found
        return self._found[through_langchain]

    def _hidden_keys(self, call: ToolCall) -> set[str]:
        return {key for each in self._injections(call) for key in each.keys}

    def bind(self, call: ToolCall, state: Any, config: Any) -> Callable[[], Any]:
        """The call, ready to be made. It gives an awaitable if the tool `is_async`."""
        if not isinstance(call.args, dict):
            raise call.refusal("they must be a JSON object")
        hidden = self._hidden_keys(call)
        args = {name: value for name, value in call.args.items() if name not in hidden}
        injected = injected_values(self._injections(call), self.name, state, config, call.id)
        if not self.uses_langchain(call):
            return self._bind_function(call, args, injected)
        tool = self._runnable
        whole = {"type": "tool_call", "name": call.name, "args": args | injected, "id": call.id}
        return functools.partial(tool.ainvoke if self.is_async else tool.invoke, whole, config)

    def _bind_function(
        self, call: ToolCall, args: dict[str, Any], injected: dict[str, Any]
    ) -> Callable[[], Any]:
        signature = Signature(self._function, f"tool {self.name!r}")
        try:
            signature.check((), args | injected)
            hints = signature._parameters
            loaded = {name: _load(name, data, hints.get(name, Any)) for name, data in args.items()}
        except (TypeError, CodecError) as error:
            raise call.refusal(str(error)) from None
        return functools.partial(self._function, **loaded, **injected)

    @functools.cached_property
    def _runnable(self) -> Any:
        if self._is_langchain:
            is_wrapped = not self.is_async and getattr(self.given, "func", True) is None
            return (
                self.given.model_copy(update={"func": self._function}) if is_wrapped else self.given
            )
        from langchain_core.tools import StructuredTool

        kind: dict[str, Any] = {"coroutine" if self.is_async else "func": self._function}
        return StructuredTool.from_function(name=self.name, description=self.name, **kind)

    def blame(self, call: ToolCall, error: Exception) -> Exception:
        """The error, or a `ToolInvocationError` if langchain-core refused the arguments."""
        if not self.uses_langchain(call):
            return error
        from pydantic import ValidationError

        if not isinstance(error, ValidationError):
            return error
        faults = [
            f"{'.'.join(map(str, each['loc']))}: {each['msg']}"
            for each in error.errors()
            if not (each["loc"] and each["loc"][0] in self._hidden_keys(call))
        ]
        return call.refusal("\n".join(faults)) if faults else error


def _load(name: str, data: Any, hint: Any) -> Any:
    try:
        return codec.load(codec.dump(data, Any, codec.NOT_STORED), hint)
    except CodecError as error:
        raise CodecError(f"{name}: {error}") from None

"""One tool: checking the model's arguments, filling in the injected ones, and calling it."""

from __future__ import annotations

import copy
import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Annotated, Any

from tercet._dsl.signatures import Signature, is_async
from tercet._dsl.tasks import Task, from_thread
from tercet._errors import CodecError, InvalidArgument
from tercet._journal import codec
from tercet._reflection import signature_of
from tercet.graph._agents import custom_tools
from tercet.graph._agents.approval import tool_name
from tercet.graph._agents.injection import (
    Injection,
    hints_of,
    injected_values,
    injections_of_function,
    injections_of_tool,
    warn_if_shown,
)
from tercet.graph._agents.tool_calls import ToolCall
from tercet.graph._agents.tool_results import for_langchain, is_ready_made
from tercet.graph._agents.tool_text import as_text, hidden_values
from tercet.graph._model.loop_choice import reach
from tercet.graph._model.runnables import is_runnable


def _blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function for a tool's thread. It runs on the graph's loop."""

    @functools.wraps(inspect.unwrap(function), updated=())
    def block(*args: Any, **kwargs: Any) -> Any:
        return from_thread(functools.partial(_awaited, function, args, kwargs))

    return block


async def _awaited(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return await function(*args, **kwargs)


#: Those that exist in this process. A test's stand-ins are checked against their names.
TOOLS: weakref.WeakSet[Tool] = weakref.WeakSet()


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
        self.name: str = tool_name(given)
        self._function = function
        self.is_async = is_async(function)
        # These cannot go to asyncio with langchain-core, so its sync side calls them.
        if isinstance(function, Task) or (self.is_async and "trio" in reach(function)[0]):
            self._function, self.is_async = _blocking(function), False
        self._stand_in: Callable[..., Any] | None = None
        TOOLS.add(self)

    def with_stand_in(self, function: Callable[..., Any]) -> Tool:
        """A copy for a thread, which passes the same arguments to this function instead."""
        twin = copy.copy(self)
        twin._stand_in = _blocking(function) if is_async(function) else function
        twin.is_async = False
        if self._is_langchain:
            twin._runnable = _with_body(self._runnable, twin._stand_in)
        else:
            vars(twin).pop("_runnable", None)
        twin._injections = self._injections
        return twin

    def shown(self, is_plain: bool) -> Any:
        """The tool as user code sees it: as langchain-core's, unless the messages are plain."""
        return self.given if is_plain or self._is_langchain else self._runnable

    def is_same(self, tool: Any) -> bool:
        return tool is self.given or tool is vars(self).get("_runnable")

    def uses_langchain(self, call: ToolCall) -> bool:
        """Whether the call goes through langchain-core."""
        return self._is_langchain or not call.is_plain

    @functools.cached_property
    def _injections(self) -> list[Injection]:
        """The arguments that the model may not give. They are found at the first call."""
        if not self._is_langchain:
            return injections_of_function(self._function)
        found = injections_of_tool(self._runnable)
        warn_if_shown(self.given, found)
        return found

    def _hidden_keys(self) -> set[str]:
        return {key for each in self._injections for key in each.keys}

    def bind(self, call: ToolCall, runtime: Any, messages_key: str) -> Callable[[], Any]:
        """The call, ready to be made. It gives an awaitable if the tool `is_async`."""
        injected = injected_values(self._injections, self.name, runtime, messages_key)
        return functools.partial(self._call, call, injected, runtime.config)

    def _call(self, call: ToolCall, injected: dict[str, Any], config: Any) -> Any:
        if not isinstance(call.args, dict):
            raise call.refusal("they must be a JSON object")
        hidden, whole = self._hidden_keys(), call.as_dict()
        args = {name: value for name, value in whole["args"].items() if name not in hidden}
        if not self.uses_langchain(call):
            return self._call_function(call, args, injected)
        given = whole | {"args": args | injected}
        if custom_tools.is_custom(tool := self._runnable):
            run = custom_tools.ainvoke if self.is_async else custom_tools.invoke
            return run(tool, given, config)
        tool = _with_checked_result(tool, call)
        return (tool.ainvoke if self.is_async else tool.invoke)(given, config)

    def _call_function(self, call: ToolCall, args: dict[str, Any], injected: dict[str, Any]) -> Any:
        signature = Signature(self._function, f"tool {self.name!r}")
        try:
            signature.check((), args | injected)
            hints = signature._parameters
            loaded = {name: _load(name, data, hints.get(name, Any)) for name, data in args.items()}
        except (TypeError, CodecError) as error:
            raise call.refusal(str(error)) from None
        return (self._stand_in or self._function)(**loaded, **injected)

    @functools.cached_property
    def _runnable(self) -> Any:
        if self._is_langchain:
            is_wrapped = not self.is_async and getattr(self.given, "func", True) is None
            return (
                self.given.model_copy(update={"func": self._function}) if is_wrapped else self.given
            )
        from langchain_core.runnables import ensure_config
        from langchain_core.tools import InjectedToolArg, StructuredTool

        configs = [each.name for each in self._injections if each.kind == "RunnableConfig"]

        # langchain-core reads only true functions, and knows only some spellings of a marker.
        def function(**kwargs: Any) -> Any:
            body = self._stand_in or self._function
            return body(**kwargs | dict.fromkeys(configs, ensure_config()))

        hints = hints_of(self._function)
        hints |= {each.name: Annotated[Any, InjectedToolArg] for each in self._injections}
        parameters = signature_of(self._function).parameters.values()
        signature = inspect.Signature(
            [each.replace(annotation=hints[each.name]) for each in parameters]
        )
        vars(function).update(__signature__=signature)
        function.__annotations__, function.__doc__ = hints, _doc_of(self._function)
        kind: dict[str, Any] = {"coroutine" if self.is_async else "func": function}
        description = None if function.__doc__ else self.name
        return StructuredTool.from_function(name=self.name, description=description, **kind)

    def blame(self, call: ToolCall, error: Exception) -> Exception:
        """The error, or a `ToolInvocationError` if langchain-core refused the arguments."""
        if not self.uses_langchain(call):
            return error
        if type(error).__name__ != "ValidationError" or not hasattr(error, "errors"):
            return error
        faults = [
            f"{'.'.join(map(str, each['loc']))}: {each['msg']}"
            for each in error.errors()
            if not (each["loc"] and each["loc"][0] in self._hidden_keys())
        ]
        return call.refusal("\n".join(faults)) if faults else error


def _doc_of(function: Any) -> str | None:
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.getdoc(function)


def _with_body(tool: Any, function: Callable[..., Any]) -> Any:
    """A copy of a langchain-core tool that calls this function, with the same arguments."""
    original = getattr(tool, "func", None) or getattr(tool, "coroutine", None)

    @functools.wraps(original or tool._run)
    def body(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    twin = copy.copy(tool)
    vars(twin)["func" if original else "_run"] = body
    return twin


def _with_checked_result(tool: Any, call: ToolCall) -> Any:
    """A copy of a langchain-core tool, whose `str` of a result would show too much."""

    def checked(result: Any) -> Any:
        has_artifact = tool.response_format == "content_and_artifact" and type(result) is tuple
        content, *rest = result if has_artifact and result else [result]
        if is_ready_made(content, call):
            content = for_langchain(content, call)
        elif hidden_values(content):
            content = as_text(content)
        else:
            return result
        return (content, *rest) if has_artifact else content

    @functools.wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        return checked(tool._run(*args, **kwargs))

    @functools.wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        return checked(await tool._arun(*args, **kwargs))

    twin = copy.copy(tool)
    vars(twin).update(_run=run, _arun=arun)
    return twin


def _load(name: str, data: Any, hint: Any) -> Any:
    try:
        return codec.load(codec.dump(data, Any, codec.NOT_STORED), hint)
    except CodecError as error:
        raise CodecError(f"{name}: {error}") from None

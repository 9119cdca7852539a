"""Choosing the function that a test runs in place of a task, a graph's node or a tool."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from tercet._dsl.identity import defined
from tercet._dsl.signatures import is_async
from tercet._dsl.tasks import Task
from tercet._engine.tasks.runner import STAND_IN_FOR
from tercet._errors import InvalidArgument
from tercet.graph._agents.approval import tool_name
from tercet.graph._agents.tool_jobs import ToolTask
from tercet.graph._agents.tools import TOOLS
from tercet.graph._execution.node import run_in_thread, run_on_loop
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._model.definition import BODIES
from tercet.graph._model.signatures import callee_of
from tercet.graph._types import nearest

StandIns: TypeAlias = Mapping[Any, Callable[..., Any]]


class StandInTable:
    def __init__(self, stand_ins: StandIns, option: str = "stand_ins") -> None:
        """`option` is the argument that the user gave these as, for error messages."""
        self._what = "The stand-in for" if option == "stand_ins" else f"In {option},"
        self._by_name: dict[str, Callable[..., Any]] = {}
        for key, function in stand_ins.items():
            if not (isinstance(key, Task | str) or any(key is each.given for each in list(TOOLS))):
                raise InvalidArgument(
                    f"A key of {option} is a task or a task's name, a ToolNode's tool or its name, "
                    f"or a node's name; got {key!r}"
                )
            if not callable(function):
                raise InvalidArgument(
                    f"The stand-in for {key!r} must be a function; got {function!r}"
                )
            self._by_name[tool_name(key)] = function
        self._unmatched = set(self._by_name) - {
            key.name for key in stand_ins if isinstance(key, Task)
        }
        # What the test has defined by now may be gone by the time of the check.
        self._unmatched -= _names() if self._unmatched else set()

    def check(self) -> None:
        """Raise if a stand-in matches nothing. A test may build its graph with the engine open."""
        if self._unmatched:
            names = _names()
            self._unmatched -= names
            for name in sorted(self._unmatched):
                raise InvalidArgument(
                    f"{self._what} {name!r} matches no task, tool or node with a function. "
                    f"{nearest(name, names)} For a task that is made later, use a task with its "
                    "name as the key."
                )

    def find(self, task: Task[..., Any], args: Sequence[Any]) -> Callable[..., Any] | None:
        """The function to call with these arguments in place of the task's own, if there is one."""
        # The body that a misspelled name was meant to replace must not run.
        self.check()
        if STAND_IN_FOR.get() is None:
            STAND_IN_FOR.set(self.find)
        function = self._by_name.get(name_of(task))
        return function and body_with(function, task, args)


def name_of(task: Task[..., Any]) -> str:
    """The name by which a test refers to a task, a node or a tool."""
    return task.tool.name if isinstance(task, ToolTask) else task.name


def body_with(
    function: Callable[..., Any], task: Task[..., Any], args: Sequence[Any]
) -> Callable[..., Any] | None:
    """The body of this call of a task, with `function` in place of the user's own code."""
    if isinstance(task, ToolTask):
        return task.body_with(function)
    if not (args and isinstance(args[0], NodeContext)):
        return function
    if args[0].spec.callee is None:
        # The task of a subgraph only routes.
        return None
    if is_async(function):
        return functools.partial(_as_async_node, function)
    # A `def` node's own body keeps a retry from running beside an attempt that has timed out.
    body = run_in_thread if task._is_async else task.function
    return lambda node_context: body(_with_function(node_context, function))


def _names() -> set[str]:
    tasks = {each.name for each in defined() if type(each) is Task}
    nodes = {each.name for each in list(BODIES) if each.callee is not None}
    return tasks | nodes | {each.name for each in list(TOOLS)}


def _with_function(node_context: NodeContext, function: Callable[..., Any]) -> NodeContext:
    """The node keeps its routers, and the class that it reads the state as."""
    spec = node_context.spec
    assert spec.callee is not None
    callee = callee_of(function, spec.schema, f"the stand-in for node {spec.name!r}", None)
    node_context.spec = attrs.evolve(spec, callee=attrs.evolve(callee, shape=spec.callee.shape))
    return node_context


async def _as_async_node(function: Callable[..., Any], node_context: NodeContext) -> Any:
    return await run_on_loop(_with_function(node_context, function))

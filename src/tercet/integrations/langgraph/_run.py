"""One call of a graph, from its input to its output.

The graph runs in *stretches*, each of which is a task that ends when the graph ends or pauses. The
caller asks the questions in between, so no task is loaded while they are open. All the stretches of
a call have one key, and so each finds the checkpoints and the tasks of those before it.
"""

from __future__ import annotations

import asyncio
import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import attrs
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.errors import GraphRecursionError, ParentCommand, is_invalid_resume
from langgraph.pregel import Pregel
from langgraph.types import Command

from tercet._dsl.context import current
from tercet._dsl.runtime import info, sleep
from tercet._dsl.signatures import dump
from tercet._errors import UsageError
from tercet._journal import codec
from tercet.graph._execution.lost_interrupts import IS_DURABLE
from tercet.graph._execution.node_context import NODE_CONTEXT, NodeContext
from tercet.integrations._calls import SILENT, call_step, cancelling_once, new_key
from tercet.integrations._changes import (
    join_sequence,
    keeping_changes,
    repeat_changes,
    sharing,
    watching,
)
from tercet.integrations._options import AgentOptions
from tercet.integrations.langgraph._answers import ask_about, pass_breakpoint
from tercet.integrations.langgraph._callbacks import Observer, StreamingObserver, Waiter
from tercet.integrations.langgraph._checkpoints import RETRY, Memory
from tercet.integrations.langgraph._direct_calls import OPTIONS, DirectCalls
from tercet.integrations.langgraph._memory import memory_of, remembering, with_memory
from tercet.integrations.langgraph._nodes import keeping_counts
from tercet.integrations.langgraph._packing import Packer
from tercet.integrations.langgraph._requests import CACHE
from tercet.integrations.langgraph._saver import SAVER, JournalSaver
from tercet.integrations.langgraph._steps import LOOP, begin_task
from tercet.integrations.langgraph._streams import ASTREAM, STREAM
from tercet.integrations.langgraph._turns import Turns


def context_for(graph: Pregel[Any, Any, Any, Any], context: Any) -> Any:
    """LangGraph would make a new object from a dict each time, and its changes would be lost."""
    schema: Any = graph.context_schema
    is_class = dataclasses.is_dataclass(schema) or hasattr(schema, "__pydantic_fields__")
    return schema(**context) if is_class and isinstance(context, dict) else context


@attrs.frozen
class GraphRun:
    graph: Pregel[Any, Any, Any, Any]
    input: Any
    config: RunnableConfig
    context: Any
    #: Takes what the graph's nodes write to their `"custom"` stream.
    write: Callable[[Any], None]
    options: AgentOptions
    #: Whether the graph is a node with no `durable`. Its tokens, tool calls and usage are then kept
    #: out of the run's stream, and calls that cannot be replayed are refused only if they repeat.
    is_unwrapped: bool = False
    #: What it and its subgraphs remember of their last runs, if they have `checkpointer=True`.
    memory: Memory = attrs.Factory(dict)
    #: The node of a tercet graph that is running it, if any.
    node: NodeContext | None = attrs.Factory(NODE_CONTEXT.get)

    async def ending(self, **live: object) -> dict[str, Any]:
        """Run the graph to its end.

        Returns its output under "result", or with "is_for_parent" a command for its parent graph.
        Under "start" are the values that its input's keys had before its first node.
        """
        async with remembering(self.graph, self.input, live) as recalled:
            ending = await attrs.evolve(self, memory=recalled.before)._ending(live)
            recalled.after = ending.pop("memories", {})
        return ending | {"start": with_memory(self.graph, self.input, recalled.before)}

    async def _ending(self, live: dict[str, object]) -> dict[str, Any]:
        name, key = self.graph.get_name(), None
        stored = None
        if not current("A durable graph").shared.bare:
            stored = dump([self.input, self.memory], Any, f"the input of {name!r}")
            key = await new_key(f"{name}.start", [self.input], **live)
        with sharing(self.context):
            outcome: dict[str, Any] = await self._stretches(name, key, stored)
        return outcome if stored is None else _packer(stored).unpack(outcome)

    async def _stretches(self, name: str, key: str | None, stored: codec.Json) -> Any:
        answers: dict[str, Any] = {}
        error = ""
        for number in itertools.count():
            body = functools.partial(self._stretch, stored, number, answers)
            call = functools.partial(call_step, name, [key, number], key=key, unload=True)
            outcome = await keeping_changes([self.context], call, body, resumes=True)
            if "result" in outcome:
                return outcome
            answers = {} if "invalid" in outcome else await _wait(outcome["interrupts"], error)
            # After an invalid answer, a stretch with no answers raises the open interrupts again.
            error = outcome.get("invalid", "")

    async def _stretch(self, stored: codec.Json, number: int, answers: dict[str, Any]) -> Any:
        """Run the graph until it ends or pauses. `stored` is its input and its memory."""
        return await cancelling_once(self._proceed(stored, number, answers), waits_if_blocked=False)

    async def _proceed(self, stored: codec.Json, number: int, answers: dict[str, Any]) -> Any:
        SILENT.set(self.is_unwrapped)
        OPTIONS.set(self.options)
        LOOP.set(asyncio.get_running_loop())
        if (context := begin_task()) is None:
            return await self._stream(self.input, None)
        await join_sequence(self.context)
        with (
            watching(self.context) as watcher,
            CACHE.installed(),
            STREAM.installed(),
            ASTREAM.installed(),
        ):
            repeat_changes(self.context, watcher)
            saver = JournalSaver(
                context, self.graph.get_name(), _packer(stored), self.context, self.memory
            )
            return await self._go_on(saver, stored, number, answers)

    async def _go_on(
        self, saver: JournalSaver, stored: codec.Json, number: int, answers: dict[str, Any]
    ) -> Any:
        if number in saver.saved.pauses:
            return saver.saved.pauses[number]
        # After a crash, an answer that was taken already would go to the node's next question.
        answers = {id: answer for id, answer in answers.items() if id not in saver.saved.answered}
        if not saver.has_begun:
            input = codec.load(stored)[0]
        else:
            input = Command(resume=answers) if answers else None
        direct = DirectCalls(self.graph.get_name(), saver, not self.is_unwrapped)
        try:
            outcome = await self._stream(input, direct)
        except GraphRecursionError:
            # As in LangGraph, whoever then continues the graph gets as many steps again.
            await saver.pause(-1, None)
            raise
        except UsageError:
            # The journal must show that the node has been refused, for the next attempt to go on.
            await saver.finish()
            raise
        await saver.finish()
        if "result" in outcome:
            if spaces := [*saver.saved.callers, *[""] * (self.graph.checkpointer is True)]:
                outcome["memories"] = {it: await memory_of(self.graph, saver, it) for it in spaces}
            packer = _packer(stored)
            return {name: packer.pack(value) for name, value in outcome.items()}
        await saver.pause(number, outcome)
        return outcome

    async def _stream(self, input: Any, direct: DirectCalls | None) -> dict[str, Any]:
        SAVER.set(saver := direct.saver if direct else None)
        kind = Observer if self.is_unwrapped else StreamingObserver
        observer = kind(self.graph.get_name(), direct)
        callbacks = [observer, Waiter(observer, direct)] if direct else [observer]
        graph = keeping_counts(self.graph).copy({"checkpointer": saver})
        own: RunnableConfig = {"callbacks": [Turns(), *callbacks], "metadata": {IS_DURABLE: True}}
        config = merge_configs(self.config, own)
        config["configurable"] = self._configurable()
        if saver is not None:
            given = (var_child_runnable_config.get() or {}) | (graph.config or {}) | self.config
            saver.recursion_limit = given.get("recursion_limit")
        outcome: dict[str, Any] = {"result": None}
        interrupts: dict[str, Any] | None = None
        namespace: Any
        mode: Any
        chunk: Any
        try:
            async for namespace, mode, chunk in graph.astream(
                input,
                config,
                context=self.context,
                stream_mode=["values", "updates", "custom"],
                output_keys=graph.output_channels,
                subgraphs=True,
                durability=None if saver is None else "sync",
            ):
                if mode == "custom":
                    self.write(chunk)
                    continue
                self._show(namespace, mode, chunk)
                if namespace:
                    continue
                if mode == "values":
                    outcome["result"] = chunk
                elif INTERRUPT in chunk:
                    raised = {each.id: each.value for each in chunk[INTERRUPT]}
                    interrupts = (interrupts or {}) | raised
        except ParentCommand as handoff:
            return {"result": handoff.args[0], "is_for_parent": True}
        except Exception as error:
            if not is_invalid_resume(error):
                raise
            return {"invalid": str(error)}
        return outcome if interrupts is None else {"interrupts": interrupts}

    def _show(self, namespace: tuple[str, ...], mode: str, chunk: Any) -> None:
        """Pass a step on to a thread's caller who streams with `subgraphs=True`."""
        node = self.node
        if node is None or (listener := node.call.listener) is None:
            return
        # The thread shows interrupts with ids of its own, and `ToolTasks` adds tasks of this name.
        is_own = mode == "updates" and "tool_call" in chunk and "tool_call" not in self.graph.nodes
        if is_own or (isinstance(chunk, dict) and INTERRUPT in chunk):
            return
        namespace = (*node.call.namespace, f"{node.spec.name}:{node.id}", *namespace)
        if listener.wants(mode, namespace):
            listener.put(namespace, mode, chunk, node.task_context)

    def _configurable(self) -> dict[str, Any]:
        """The caller's settings, without those that would make this a part of another graph."""
        inherited = (var_child_runnable_config.get() or {}).get("configurable", {})
        given = inherited | self.config.get("configurable", {})
        own = {k: v for k, v in given.items() if not k.startswith(("__pregel", "checkpoint_"))}
        return {"thread_id": info().run_id or "none"} | own


async def _wait(interrupts: dict[str, Any], error: str) -> dict[str, Any]:
    """Wait until a graph that has paused can go on. Returns the answers, by interrupt id."""
    if not interrupts:
        await pass_breakpoint()
    if delays := [value for id, value in interrupts.items() if id.startswith(RETRY)]:
        await sleep(max(delays))
    asked = {id: value for id, value in interrupts.items() if not id.startswith(RETRY)}
    return dict(zip(asked, await ask_about(list(asked.values()), error), strict=True))


def _packer(stored_input: codec.Json) -> Packer:
    packer = Packer()
    packer.learn(codec.load(stored_input))
    return packer

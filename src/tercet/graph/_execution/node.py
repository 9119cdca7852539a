"""A node's task: call its function and its routers, and turn their results into an `NodeOutcome`.

Everything that can be wrong with one node's result is found here, before it is journaled. So a
mistake fails only that task, and the user can fix the code and continue the thread.
"""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from types import CoroutineType
from typing import Any

import attrs

from tercet._dsl.context import CURRENT
from tercet._dsl.tasks import Task, from_thread
from tercet._engine.extension import on_asyncio
from tercet.graph._execution import langchain, tokens
from tercet.graph._execution.caching import through_cache
from tercet.graph._execution.node_context import NODE_CONTEXT, NodeContext
from tercet.graph._execution.timeouts import idle_timeout
from tercet.graph._model.copy_on_read import View, isolate
from tercet.graph._model.definition import Callee, NodeSpec, Router
from tercet.graph._model.function import RETURN, FunctionSchema
from tercet.graph._model.sameness import began_in_version_1
from tercet.graph._model.schema import Schema, as_updates
from tercet.graph._model.stamps import Stamp
from tercet.graph._model.unchanged import deliberate, drop_unchanged, refuse_lost_edits
from tercet.graph._scheduling.graph_state import NodeOutcome, add_stamp
from tercet.graph._types import (
    END,
    UNSET,
    Command,
    EmptyInputError,
    GraphInterrupt,
    InvalidUpdateError,
    NodeCancelledError,
    ParentCommand,
    Send,
    Values,
    nearest,
)

#: The stream modes for which a node's calls of models and tools are watched.
_WATCHED_MODES = ("messages", "tools")
_sees_unknown = operator.attrgetter("callee.sees_unknown")


def new_id() -> str:
    return str(uuid.uuid4())


async def run_on_loop(node_context: NodeContext) -> Any:
    if node_context.spec.backend == "asyncio":
        return await on_asyncio(functools.partial(_run, node_context, False))
    if node_context.spec.backend == "trio":
        return await _ON_TRIO._run_bare((node_context, False), {})
    return await _run(node_context, in_thread=False)


def run_in_thread(node_context: NodeContext) -> Any:
    # In a thread the same coroutine blocks wherever it would wait, so one step finishes it.
    try:
        _run(node_context, in_thread=True).send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("a node's thread has nothing to await")


def needs_thread(spec: NodeSpec) -> bool:
    if spec.callee is not None:
        return not spec.callee.is_async
    return not all(router.callee.is_async for router in spec.routers)


async def _run(node_context: NodeContext, in_thread: bool) -> NodeOutcome:
    spec, listener = node_context.spec, node_context.call.listener
    if listener is not None and listener.is_behind:
        await _resolve(listener.caught_up(), in_thread)
    if node_context.call.control.drain_requested and _is_new_work(node_context):
        return {"drained": True}
    node_context.asked = 0
    # After a crash, only the task knows of the earlier attempts.
    node_context.attempt = max(node_context.attempt + 1, _task_attempt(node_context))
    node_context.began = node_context.began or time.time()
    unknown: Values = {}
    token, node_context.task_context = NODE_CONTEXT.set(node_context), CURRENT.get()
    try:
        if spec.callee is None:
            outcome, updates = NodeOutcome(), node_context.updates or []
            stamp = node_context.stamp
        else:
            outcome = await _call_node(node_context, spec.callee, unknown, in_thread)
            updates = outcome.get("updates", [])
            if node_context.stored:
                add_stamp(outcome, spec.schema, updates, node_context.key)
            stamp = outcome.get("stamp")
        if node_context.error is not None:
            outcome["handled"] = True
        if "parent" not in outcome:
            await _route(node_context, outcome, updates, stamp, unknown, in_thread)
        if node_context.futures or node_context.span:
            await _end_attempt(node_context, None, in_thread)
        context = CURRENT.get()
        if getattr(context, "waits", 0):
            outcome["waited"] = True
        if node_context.task_context is context:
            # The two refer to each other, which would leave both to the garbage collector.
            node_context.task_context = None
        return outcome
    except BaseException as error:
        await _end_attempt(node_context, error, in_thread)
        if (pause := only(error, GraphInterrupt)) is not None:
            paused = NodeOutcome(interrupt=[pause.args[0][0]._stored])
            return paused | {"refused": why} if (why := getattr(pause, "refusal", "")) else paused
        if listener is not None:
            listener.retract(node_context.task_context)
        if not in_thread and _is_stray_cancellation(error):
            failure = NodeCancelledError(f"Node {spec.name!r} raised {error!r}.")
            failure.node = spec.name
            raise failure from error
        if isinstance(error, Exception):
            _explain_loop(error, spec.name)
            node_context.call.errors.append(error)
        raise
    finally:
        NODE_CONTEXT.reset(token)


_ON_TRIO: Task[..., NodeOutcome] = Task(_run, backend="trio")


def _task_attempt(node_context: NodeContext) -> int:
    if not node_context.stored or (context := CURRENT.get()) is None:
        return 0
    # The engine's own context has the number at hand, while `info` also works out a key.
    return getattr(context, "attempt", None) or context.info().attempt or 0


def _is_new_work(node_context: NodeContext) -> bool:
    """Not so for routers, an error handler or a task of `tercet.func`, which complete a node."""
    schema = node_context.spec.schema
    is_task = isinstance(schema, FunctionSchema) and schema.key == RETURN
    return node_context.spec.callee is not None and node_context.error is None and not is_task


def _is_stray_cancellation(error: BaseException) -> bool:
    """Whether a node raised `CancelledError` itself, which would end its branch in silence."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or not isinstance(error, asyncio.CancelledError):
        return False
    # One of anyio's may have crossed from the task that it cancelled, over a bridge.
    if "cancel scope" in str(error):
        return False
    try:
        return not asyncio.current_task().cancelling()
    except RuntimeError:
        return True


async def _end_attempt(
    node_context: NodeContext, error: BaseException | None, in_thread: bool
) -> None:
    """Wait for the tasks that the node has started, or after a failure cancel them."""
    futures, node_context.futures = node_context.futures, None
    if futures is not None:
        cancel = not isinstance(error, GraphInterrupt | None)
        try:
            await _resolve(futures.close(cancel), in_thread)
        except BaseException as stopped:
            await _end_attempt(node_context, stopped, in_thread)
            raise
    span, node_context.span = node_context.span, None
    if span is not None:
        await span.end(error)


def _explain_loop(error: Exception, node: str) -> None:
    # An error that has a note comes from a task or a subgraph, which has explained it.
    unexplained = type(error) is RuntimeError and not hasattr(error, "__notes__")
    if unexplained and str(error) == "no running event loop":
        error.add_note(
            f"If node {node!r} needs asyncio, make it an `async def` and run the graph under "
            "asyncio: for `invoke` and `stream`, use compile(backend='asyncio')."
        )


def only(error: BaseException, kind: type[BaseException]) -> BaseException | None:
    """The first exception of this kind in an error that holds no other. A mixed group is split."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, kind) else None
    found, rest = error.split(kind)
    if found is not None and rest is not None:
        raise rest from None
    return found and only(found.exceptions[0], kind)


async def _resolve(value: Any, in_thread: bool) -> Any:
    if not in_thread:
        return await value

    async def on_the_loop() -> Any:
        return await value

    try:
        return from_thread(on_the_loop)
    finally:
        # A loop that has stopped never awaits it, and Python would warn of that.
        if type(value) is CoroutineType:
            value.close()


async def _call(node_context: NodeContext, callee: Callee, state: Any, in_thread: bool) -> Any:
    if callee.error_parameter is not None:
        bound = functools.partial(callee.function, **{callee.error_parameter: node_context.error})
        callee = attrs.evolve(callee, function=bound)
    if "langchain_core" in sys.modules:
        return await langchain.call(node_context, callee, state, lambda it: _resolve(it, in_thread))
    if callee.wants:
        result = callee.function(
            state, **{name: node_context.inject(name) for name in callee.wants}
        )
    else:
        result = callee.function(state)
    if type(result) is CoroutineType and not in_thread:
        return await result
    if type(result) is not dict and type(result) is not str and inspect.isawaitable(result):
        return await _resolve(result, in_thread)
    return result


def _state_for(node_context: NodeContext, callee: Callee, values: Values) -> Any:
    if managed := node_context.spec.schema.managed:
        values = values | {key: each.read(node_context.remaining) for key, each in managed.items()}
    if callee.shape is None:
        return node_context.spec.schema.everything(values, node_context.stored)
    return callee.shape.build(values, node_context.stored)


async def _call_node(
    node_context: NodeContext, callee: Callee, unknown: Values, in_thread: bool
) -> NodeOutcome:
    spec = node_context.spec
    if node_context.sent is None:
        given = _state_for(node_context, callee, node_context.state)
    else:
        given = isolate(
            with_locked(node_context.sent[0], spec, node_context.state), node_context.stored
        )

    if "callbacks" in node_context.call.config:
        await langchain.start_span(node_context, given)

    try:
        if node_context.call.listener and any(map(node_context.streams, _WATCHED_MODES)):
            with tokens.watch(node_context, given) as report:
                outcome = await _call_or_look_up(node_context, callee, given, unknown, in_thread)
                report(outcome.get("updates", []))
                return outcome
        return await _call_or_look_up(node_context, callee, given, unknown, in_thread)
    except BaseException as error:
        if (handoff := only(error, ParentCommand)) is None:
            raise
        return _outcome_of(node_context, given, unknown, handoff.args[0])


async def _call_or_look_up(
    node_context: NodeContext, callee: Callee, given: Any, unknown: Values, in_thread: bool
) -> NodeOutcome:
    if node_context.spec.cache is None or node_context.spec.cache_policy is None:
        returned = await _call_body(node_context, callee, given, in_thread)
        return _outcome_of(node_context, given, unknown, returned)
    call = functools.partial(_call_body, node_context, callee, given, in_thread)
    outcome_of = functools.partial(_outcome_of, node_context, given, unknown)
    return await through_cache(node_context, given, call, outcome_of, in_thread)


async def _call_body(node_context: NodeContext, callee: Callee, given: Any, in_thread: bool) -> Any:
    pushed: list[Values] = []
    node_context.pushed = pushed
    if (seconds := node_context.spec.timeouts.idle_timeout) is None:
        returned = await _call(node_context, callee, given, in_thread)
    else:
        with idle_timeout(node_context, seconds):
            returned = await _call(node_context, callee, given, in_thread)
    node_context.pushed = None
    if not pushed:
        return returned
    return [*(Command(update=update) for update in pushed), *_parts_of(returned)]


def _outcome_of(
    node_context: NodeContext, given: Any, unknown: Values, returned: Any
) -> NodeOutcome:
    spec = node_context.spec
    if node_context.span is not None:
        node_context.span.output = langchain.as_traced(spec, returned)
    if node_context.sent is None and type(returned) is not dict:
        refuse_lost_edits(spec, returned, node_context.state)
    return interpret(
        spec,
        returned,
        node_context.state,
        given,
        stored=node_context.stored,
        in_subgraph=bool(node_context.call.namespace),
        unknown=unknown if any(map(_sees_unknown, spec.routers)) else None,
    )


def with_locked(arg: Any, spec: NodeSpec, state: Values) -> Any:
    """A `Send`'s argument was made before the locks were taken, so it gets their keys afresh."""
    if not spec.locks or not isinstance(arg, dict):
        return arg
    return arg | {key: state[key] for key in sorted(spec.locks) if key in state}


def targets_of(outcome: NodeOutcome) -> list[str | Send]:
    return [each if type(each) is str else Send(*each) for each in outcome.get("goto", ())]


def as_commands(outcome: NodeOutcome) -> list[Command[Any]]:
    last: Command[Any] = Command(goto=targets_of(outcome), finish=outcome.get("finish", False))
    return [*(Command(update=update) for update in outcome.get("updates", ())), last]


def as_parent_command(outcome: NodeOutcome) -> Command[Any]:
    """The part of an inner graph's outcome that is for its parent, as a command of the parent."""
    updates = outcome.get("updates", [])
    pairs = [pair for update in updates for pair in update.items()]
    targets = targets_of(outcome)
    return Command(
        update=updates[0] if len(updates) == 1 else pairs or None,
        goto=targets[0] if len(targets) == 1 else targets,
        finish=outcome.get("finish", False),
    )


def _parts_of(returned: Any) -> Sequence[Any]:
    many = type(returned) in (list, tuple) and any(type(x) in (Command, Send) for x in returned)
    return returned if many else (returned,)


def interpret(
    spec: NodeSpec,
    returned: Any,
    state: Values,
    given: Any,
    new_id: Callable[[], str] = new_id,
    *,
    stored: bool = True,
    in_subgraph: bool = False,
    unknown: Values | None = None,
) -> NodeOutcome:
    """What a node's function returned, as plain and checked data.

    Keys that no schema has are moved to `unknown`, if that is given.
    """
    who = f"The update of node {spec.name!r}" if spec.name else "The command's update"
    outcome, raw = NodeOutcome(), []
    for part in _parts_of(returned):
        if type(part) is Send:
            add_targets(outcome, spec, [part], "goes")
        elif type(part) is not Command:
            raw += spec.schema.updates_in(part, who)
        elif part.graph not in (None, Command.PARENT) or (part.resume is not UNSET and spec.name):
            raise InvalidUpdateError(
                f"Node {spec.name!r} returned {spec.schema.describe(part)}. Only a caller can "
                "resume, and `graph` can only be Command.PARENT."
            )
        else:
            # The parent graph checks what is meant for it.
            own = part.graph is None
            target = outcome if own else outcome.setdefault("parent", {})
            read = spec.schema.updates_in if own else as_updates
            wrapped = map(spec.schema.with_secrets, read(part.update, who))
            (raw if own else target.setdefault("updates", [])).extend(wrapped)
            goto = [part.goto] if isinstance(part.goto, (str, Send)) else part.goto or ()
            add_targets(target, spec, goto, "goes", check=own)
            if part.finish:
                target["finish"] = True
    updates: list[Values] = []
    unchanged: list[str] = []
    for update in raw:
        if unknown is not None and not spec.schema.open:
            unknown |= {key: update.pop(key) for key in update.keys() - spec.schema.fields.keys()}
        update = spec.schema.prepare(update, who, new_id)
        # After an earlier update of this node, the old value may be a change again.
        if not updates:
            dropped = drop_unchanged(spec.schema, update, state, given, stored)
            unchanged += dropped
            if in_subgraph and (repeated := deliberate(dropped, update, returned, given)):
                outcome.setdefault("repeated", {}).update(repeated)
        if update:
            updates.append(update)
    if updates:
        outcome["updates"] = updates
    if unchanged:
        outcome["same"] = unchanged
    return outcome


def add_targets(
    outcome: NodeOutcome, spec: NodeSpec, targets: Sequence[Any], verb: str, check: bool = True
) -> None:
    goto = outcome.get("goto", [])
    named = {each for each in goto if type(each) is str} if goto else set()
    for target in targets:
        name = target.node if type(target) is Send else target
        if name == END and name is target:
            continue
        if not isinstance(name, str) or (check and name not in spec.nodes):
            who = f"Node {spec.name!r}" if spec.name else "The command"
            raise InvalidUpdateError(
                f"{who} {verb} to the unknown node {name!r}. {nearest(name, spec.nodes)}"
            )
        # A member of a string enum stands for its value.
        name = str.__str__(name)
        if type(target) is Send:
            goto.append(
                [name, target.arg._plain_() if isinstance(target.arg, View) else target.arg]
            )
        elif name not in named:
            named.add(name)
            goto.append(name)
    if goto:
        outcome["goto"] = goto


def add_edges(outcome: NodeOutcome, spec: NodeSpec) -> NodeOutcome:
    """Plain edges are journaled with the rest, so that editing them does not change old runs."""
    if spec.edges:
        add_targets(outcome, spec, spec.edges, "leads")
    return outcome


async def _route(
    node_context: NodeContext,
    outcome: NodeOutcome,
    updates: list[Values],
    stamp: Stamp | None,
    unknown: Values,
    in_thread: bool,
) -> None:
    spec, schema = node_context.spec, node_context.spec.schema
    add_edges(outcome, spec)
    validates = schema.state is not None and schema.state.kind == "pydantic" and spec.callee
    if not (spec.routers or validates):
        return
    after = schema.fold(node_context.state, updates, f"node {spec.name!r}", stamp)
    if validates:
        schema.check_written(after, updates, f"The update of node {spec.name!r}")
    for router in spec.routers:
        given = _state_for(node_context, router.callee, after)
        if router.callee.sees_unknown:
            given.update(unknown)
        chosen = await _call(node_context, router.callee, given, in_thread)
        targets = []
        for choice in chosen if isinstance(chosen, (list, tuple)) else (chosen,):
            targets.append(_look_up(router, choice, spec))
        add_targets(outcome, spec, targets, "is routed")


def _look_up(router: Router, choice: Any, spec: NodeSpec) -> Any:
    if router.ends is None or type(choice) is Send:
        return choice
    try:
        return router.ends[choice]
    except (KeyError, TypeError):
        if choice == END:
            return END
        raise InvalidUpdateError(
            f"The router of {spec.name!r} returned {choice!r}, which is not among its paths. "
            f"{nearest(choice, [str(key) for key in router.ends])}"
        ) from None


def with_defaults(
    schema: Schema, values: Values, updates: list[Values], new_id: Callable[[], str], whole: bool
) -> list[Values]:
    """The updates, after one that writes the declared defaults. See `Schema.defaults_for`."""
    if began_in_version_1():
        return updates
    defaults = schema.defaults_for(values, updates, whole)
    return [*(schema.prepare(each, "The state's default", new_id) for each in defaults), *updates]


def read_input(
    schema: Schema,
    input: Any,
    values: Values,
    new_id: Callable[[], str] = new_id,
    defaults: bool = True,
) -> list[Values]:
    """A caller's input as updates, checked against the state that it is to join."""
    if input is None or isinstance(input, Command):
        raise EmptyInputError(
            f"The input is {schema.describe(input)}, which continues a thread, and there is none "
            "here. Give a dict of state keys, or compile with a checkpointer and pass a thread_id."
        )
    updates = [
        schema.prepare(update, "The input", new_id, schema.input)
        for update in schema.updates_in(input, "The input")
    ]
    if defaults:
        updates = with_defaults(schema, values, updates, new_id, type(input) in schema.shapes)
    schema.check_input(values, updates)
    return updates

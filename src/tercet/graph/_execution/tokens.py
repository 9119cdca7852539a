"""The `messages` stream: model tokens as they come, and then the whole messages a node returns.

A message is streamed once. Those that a node was given, or that came as tokens, are not repeated.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tercet.graph._execution.config import GraphCall
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._model.copy_on_read import isolate
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.messages import CONVERTED, Message, is_langchain_message, uses_langchain
from tercet.graph._types import Values


def _messages(value: Any) -> Iterator[Any]:
    if type(value) is Message or is_langchain_message(value):
        yield value
    elif isinstance(value, (list, tuple)):
        for each in value:
            yield from _messages(each)
    elif isinstance(value, dict):
        for each in dict.values(value):
            yield from _messages(each)


def _id_of(message: Any) -> Any:
    """A plain message has no id until `add_messages` has seen it."""
    return getattr(message, "id", None)


def unseen(updates: Iterable[Values], given: Any, seen: set[str]) -> Iterator[Any]:
    """The messages in these updates that are neither in `given` nor `seen`, to which it adds."""
    if returned := list(_messages(list(updates))):
        old = {_id_of(each) for each in _messages(given)}
        for message in returned:
            if _id_of(message) is None or not (_id_of(message) in old or _id_of(message) in seen):
                seen.add(_id_of(message))
                yield message


def skip_earlier(call: GraphCall, values: Values) -> None:
    """If this stream has yet to hear from a subgraph, an earlier one has had its messages."""
    listener, mark = call.listener, "|".join(call.namespace)
    if not (mark and listener and listener.wants("messages", call.namespace)):
        return
    if mark not in listener.messages:
        listener.messages.update([mark], (_id_of(each) for each in _messages(values)))


@contextlib.contextmanager
def watch(node_context: NodeContext, state: Any) -> Iterator[Callable[[list[Values]], None]]:
    """Stream what a node's models and tools say. Gives a function to call with its updates."""
    assert node_context.call.listener is not None
    seen = node_context.call.listener.messages
    skip_earlier(node_context.call, node_context.state)

    def returned(updates: list[Values]) -> None:
        if isinstance(schema := node_context.spec.schema, FunctionSchema):
            # What an entrypoint only saves is not its output.
            updates = [{"": each.get(schema.key)} for each in updates]
        for message in unseen(updates, [node_context.state, node_context.sent], seen):
            if _id_of(message) not in converted:
                node_context.write(
                    "messages", (isolate(message, node_context.stored), node_context.metadata)
                )

    converted: set[str] = set()
    with contextlib.ExitStack() as stack:
        stack.callback(CONVERTED.reset, CONVERTED.set(converted))
        if uses_langchain():
            from tercet.graph._execution.callbacks import streaming_tokens, streaming_tools

            if node_context.streams("messages"):
                stack.enter_context(streaming_tokens(node_context, seen))
            if node_context.streams("tools"):
                stack.enter_context(streaming_tools(node_context))
        yield returned

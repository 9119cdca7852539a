"""The `messages` stream: model tokens as they come, and then the whole messages a node returns.

A message is streamed once. Those that a node was given, or that came as tokens, are not repeated.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tercet.graph._execution.node_context import Scope
from tercet.graph._model.copy_on_read import isolate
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


def unseen(updates: Iterable[Values], given: Any, seen: set[str]) -> Iterator[Any]:
    """The messages in these updates that are neither in `given` nor `seen`, to which it adds."""
    if returned := list(_messages(list(updates))):
        old = {each.id for each in _messages(given)}
        for message in returned:
            if message.id is None or not (message.id in old or message.id in seen):
                seen.add(message.id)
                yield message


@contextlib.contextmanager
def watch(scope: Scope, state: Any) -> Iterator[Callable[[list[Values]], None]]:
    """Stream what a node's models say. Gives a function to call with the node's updates."""
    assert scope.call.listener is not None
    seen = scope.call.listener.messages

    def returned(updates: list[Values]) -> None:
        for message in unseen(updates, [scope.state, scope.sent], seen):
            if message.id not in converted:
                scope.write("messages", (isolate(message, scope.stored), scope.metadata))

    converted: set[str] = set()
    with contextlib.ExitStack() as stack:
        stack.callback(CONVERTED.reset, CONVERTED.set(converted))
        if uses_langchain():
            from tercet.graph._execution.callbacks import streaming_tokens

            stack.enter_context(streaming_tokens(scope, seen))
        yield returned

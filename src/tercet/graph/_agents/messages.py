"""`add_messages`: a chat history in which a message's id replaces or removes an earlier one.

`prepare` gives each message its form and its id before it is journaled. That leaves the reducer
pure, and in the usual case, an append, it runs no Python code for each message of the history.
"""

from __future__ import annotations

import itertools
import operator
import uuid
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Final, Literal, TypedDict

import attrs

from tercet._dsl.options import check_choice
from tercet._errors import InvalidArgument, UsageError
from tercet._journal.commands import digest
from tercet.graph._execution.node_context import NODE_CONTEXT, current_node_context
from tercet.graph._model.messages import (
    CONVERTED,
    Message,
    as_plain,
    is_langchain_message,
    uses_langchain,
)

REMOVE_ALL_MESSAGES: Final = "__remove_all__"
_LATE = "abandoned:"


def late_reply_id(asked_in: str | None, number: int) -> str:
    """The id for a reply that the reducer puts after the message `asked_in`, and not at the end."""
    return f"{_LATE}{number}:{asked_in}"


def _is_late(message: Any) -> bool:
    return message.type == "tool" and str(message.id).startswith(_LATE)


def field_of(holder: Any, name: str, default: Any = None) -> Any:
    """A field of a message or of a state, which may be a dict or an object."""
    if isinstance(holder, Mapping):
        return holder.get(name, default)
    return getattr(holder, name, default)


def role_of(message: Any) -> str | None:
    """The role as chat APIs spell it, such as "assistant". None if the value is not a message."""
    role = field_of(message, "role") or field_of(message, "type")
    return {"ai": "assistant", "AIMessageChunk": "assistant", "human": "user"}.get(role, role)


def _as_langchain(given: Any, new_id: Callable[[], str]) -> Any:
    from langchain_core import messages

    message = given
    if not isinstance(given, messages.BaseMessage):
        if isinstance(given, dict) and "content" not in given:
            given = {**as_plain(given), "content": ""}
        try:
            (message,) = messages.convert_to_messages([given])
        except NotImplementedError:
            raise ValueError(f"{given!r:.80} is not a message.") from None
        except KeyError as error:
            raise ValueError(f"The message {given!r:.80} has no {error}.") from None
        message.id = message.id or new_id()
        if (converted := CONVERTED.get()) is not None:
            converted.add(message.id)
    elif isinstance(given, messages.BaseMessageChunk):
        message = messages.message_chunk_to_message(given)
    return message if message.id is not None else message.model_copy(update={"id": new_id()})


def _as_openai(given: Any, new_id: Callable[[], str]) -> Any:
    """A langchain-core message whose content blocks are OpenAI's. It may become several."""
    from langchain_core.messages import convert_to_messages, convert_to_openai_messages

    message = _as_langchain(given, new_id)
    if message.type == "remove":
        return [message]
    first, *rest = convert_to_messages(convert_to_openai_messages([message]))
    first.id = message.id
    for number, each in enumerate(rest, 1):
        each.id = f"{message.id}-{number}"
    return [first, *rest]


def _as_dict(given: Any, new_id: Callable[[], str]) -> Message:
    if is_langchain_message(given):
        from langchain_core.messages import convert_to_openai_messages

        fields = {"role": "remove"} if given.type == "remove" else convert_to_openai_messages(given)
        given = {**fields, "id": given.id}
    message = as_plain(given)
    if message.get("id") is None:
        if message["role"] == "remove":
            raise ValueError("A removal needs the 'id' of the message to remove.")
        message["id"] = new_id()
    return message


def push_message(message: Any, *, state_key: str | None = "messages") -> Any:
    """From a node, add a message to the `"messages"` stream at once, and return the message.

    Args:
        message: A message in any form that `add_messages` takes. It must have an id.
        state_key: The key under which it joins the node's update. None to only stream it.

    Raises:
        InvalidArgument: The message has no id, or the state has no such key.
        UsageError: It was called outside a node, or with a `state_key` in a tool or a router.
    """

    def refuse() -> str:
        raise InvalidArgument("Message ID is required: give `push_message` a message with an id.")

    node_context = current_node_context("push_message()")
    message = add_messages.prepare(message, refuse)
    if state_key is not None:
        if node_context.pushed is None:
            raise UsageError(
                "Only a node's own function can push to the state. Use state_key=None."
            )
        node_context.spec.schema.check_key(state_key, "`state_key`")
        node_context.pushed.append({state_key: [message]})
    if node_context.call.listener is not None and node_context.streams("messages"):
        node_context.call.listener.messages.add(message.id)
        node_context.write("messages", (message, node_context.metadata))
    return message


def _ids(history: list[Any]) -> list[Any] | None:
    """None unless the messages are all of one kind and have ids, as `prepare` leaves them."""
    is_plain = bool(history) and type(history[0]) is Message
    try:
        ids = list(map((operator.itemgetter if is_plain else operator.attrgetter)("id"), history))
    except (AttributeError, KeyError, TypeError):
        return None
    return None if None in ids else ids


def _fallback_ids(history: list[Any], update: list[Any]) -> Callable[[], str]:
    """For messages that were not prepared, as when another reducer calls `add_messages`."""
    if NODE_CONTEXT.get() is not None:
        return lambda: str(uuid.uuid4())
    numbers = itertools.count()

    def new_id() -> str:
        # Each replay and each reader of a thread must arrive at the same id.
        last = getattr(history[-1], "id", "") if history else ""
        texts = [str(getattr(each, "content", each)) for each in update]
        parts = map(str, (last, len(history), next(numbers), *texts))
        return str(uuid.UUID(digest(*parts, size=16), version=4))

    return new_id


def _listed(value: Any) -> list[Any]:
    if isinstance(value, tuple) and not (len(value) == 2 and isinstance(value[0], str)):
        return list(value)
    return value if isinstance(value, list) else [value]


@attrs.frozen
class _AddMessages:
    """A reducer for chat histories: it returns the history `left` with the messages `right` added.

    Declare a key as `Annotated[list, add_messages]`. A message with no id is given one. A message
    whose id is already in the history replaces that message. langchain-core's `RemoveMessage`, or
    `{"role": "remove", "id": ...}`, removes one, or with the id `REMOVE_ALL_MESSAGES` all of them.

    Messages become langchain-core's objects in a process that has imported it, and plain dicts
    otherwise. To always get one kind, use `add_messages(format="dict")` or
    `add_messages(format="langchain")` as the reducer. `format="langchain-openai"` also converts
    each message's content blocks and tool calls to OpenAI's forms.

    Raises:
        ValueError: A value is not a message, or a removal names an id that is not in the history.
    """

    format: str | None = None
    #: It never changes its arguments, so it is given no copies of them.
    is_pure: ClassVar[bool] = True

    def prepare(self, value: Any, new_id: Callable[[], str]) -> Any:
        if self.format == "langchain-openai":
            return [each for given in _listed(value) for each in _as_openai(given, new_id)]
        plain = self.format == "dict" or (self.format is None and not uses_langchain())
        convert = _as_dict if plain else _as_langchain
        given = _listed(value)
        prepared = [convert(each, new_id) for each in given]
        return prepared[0] if given and given[0] is value else prepared

    def __call__(
        self,
        left: Any = None,
        right: Any = None,
        *,
        format: Literal["dict", "langchain", "langchain-openai"] | None = None,
    ) -> Any:
        check_choice(format, "`format` of add_messages", *_REDUCERS)
        reducer = self if format is None else _REDUCERS[format]
        if left is None and right is None:
            return reducer
        history, update = [] if left is None else _listed(left), _listed(right)
        new_id = _fallback_ids(history, update)
        if format == "langchain-openai":
            history = reducer.prepare(history, new_id)
        if reducer.format == "langchain-openai":
            update = reducer.prepare(update, new_id)
        if (known := _ids(history)) is None:
            history = reducer.prepare(history, new_id)
            known = [each.id for each in history]
        if (ids := _ids(update)) is None or any(each.type.endswith("Chunk") for each in update):
            update = reducer.prepare(update, new_id)
            ids = [each.id for each in update]
        if (
            len(fresh := set(ids)) == len(ids)
            and fresh.isdisjoint(known)
            and not any(each.type == "remove" or _is_late(each) for each in update)
        ):
            return history + update
        return _merge(dict(zip(known, history, strict=True)), update)

    def __reduce__(self) -> tuple[Any, ...]:
        # Reducers are compared by identity.
        return _reducer_for, (self.format,)


def _merge(by_id: dict[Any, Any], update: list[Any]) -> list[Any]:
    late: dict[str, list[Any]] = {}
    for message in update:
        asked_in = message.id.split(":", 2)[-1] if _is_late(message) else None
        if asked_in is not None and by_id.get(asked_in) and message.id not in by_id:
            late.setdefault(asked_in, []).append(message)
        elif message.type != "remove":
            by_id[message.id] = message
        elif message.id == REMOVE_ALL_MESSAGES:
            by_id.clear()
        elif message.id in by_id:
            # It keeps its place, in case a later message of this update brings it back.
            by_id[message.id] = None
        else:
            raise ValueError(f"There is no message with the id {message.id!r} to remove.")
    kept = (message for message in by_id.values() if message is not None)
    return [each for message in kept for each in (message, *late.get(message.id, ()))]


def _reducer_for(format: str | None) -> _AddMessages:
    return _REDUCERS[format]


_REDUCERS = {
    format: _AddMessages(format) for format in (None, "dict", "langchain", "langchain-openai")
}
add_messages: Final = _REDUCERS[None]


class MessagesState(TypedDict):
    """A state that is a chat history. Subclass it to add keys."""

    messages: Annotated[list[Any], add_messages]

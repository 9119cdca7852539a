"""Named, typed channels. Each run has its own, and anyone who knows the run's id can send."""

from __future__ import annotations

import builtins
import functools
import weakref
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Generic, Self, TypeVar, overload

from tercet._dsl.context import CURRENT, Close, Shared, current, perform, unreadable
from tercet._dsl.options import check_count, checked_name
from tercet._dsl.signatures import current_secrecy, dump
from tercet._errors import ChannelClosed, CodecError, InvalidArgument
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import After, ChildEnd, Condition, Messages, SendMessage, SendTo, Wait
from tercet._journal.entries import Kind
from tercet._journal.payloads import Received

T = TypeVar("T")


class _Done:
    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


class Channel(Generic[T]):
    """A named, durable queue that delivers each message once and in order.

    Every run has its own queue for each channel name. This object only describes the channel, so
    you can define it at the top of a module, and two objects with the same name are the same
    channel. Its methods work in workflows and tasks. From outside a run, use `Run.send`. To receive
    until the channel is closed, use `async for`.

    Args:
        name: The channel's name. It cannot start with `$`.
        type: The type of its messages. Sending a value of another type raises `CodecError`.
        capacity: How many unread messages it holds before senders wait. With 0, a send waits until
            its message is received. With None, senders never wait.

    Example::

        approval = tercet.Channel("approval", bool)

        @tercet.workflow
        async def review() -> str:
            return "published" if await approval.receive() else "rejected"

        async with tercet.open_engine("runs.db") as engine:
            run = await engine.start(review)
            await run.send(approval, True)
            assert await run.result() == "published"
    """

    @overload
    def __init__(self, name: str, type: builtins.type[T], capacity: int | None = None) -> None: ...
    @overload
    def __init__(
        self: Channel[Any], name: str, type: Any = Any, capacity: int | None = None
    ) -> None: ...
    def __init__(self, name: str, type: Any = Any, capacity: int | None = None) -> None:
        if checked_name(name, "a channel's name").startswith("$"):
            raise InvalidArgument(f"a channel's name cannot start with '$'; got {name!r}")
        if capacity is not None:
            check_count(capacity, "a channel's capacity", least=0)
        self.name = name
        self.type = type
        self.capacity = capacity
        if (context := CURRENT.get()) is not None:
            shared = context.shared
            if name not in shared.channels and name not in shared.declared:
                self._declare(shared)

    @functools.cached_property
    def _described(self) -> list[Json]:
        return [self.capacity, codec.shape(self.type)]

    def _declare(self, shared: Shared) -> int | None:
        """Tell a run of a channel that it uses. Returns the capacity that the name has there."""
        found = shared.channels.get(self.name)
        known = shared.declared.get(self.name) or (found._described if found else [None, None])
        capacity: int | None = known[0] if self.capacity is None else self.capacity
        described = [capacity, known[1] if self.type is Any else self._described[1]]
        if described != known:
            shared.declare(self.name, described)
        return capacity

    def _condition(
        self, count: int = 1, max_count: int = 1, where: Callable[[T], object] | None = None
    ) -> Messages:
        if (context := CURRENT.get()) is not None:
            self._declare(context.shared)
        return Messages(self.name, count, max_count, self.type, where)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Channel) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Channel({self.name!r})"

    def _dump(self, value: object, secrecy: codec.Secrecy | None = None) -> Json:
        if keys := codec.hidden_dict_keys(self.type):
            secrecy = (secrecy or current_secrecy()).hiding(keys)
        return dump(value, self.type, f"a message for channel {self.name!r}", secrecy)

    async def send(self, value: T, *, to: str | None = None) -> None:
        """Send a message. If the channel is full, wait for room.

        If this call raises a cancellation, the message is never delivered.

        Args:
            value: The message.
            to: The id of the run to send to. The default is the current run.

        Raises:
            ChannelClosed: The channel is closed.
            CodecError: The message cannot be stored, or does not fit the channel's type.
            RunFinished: The run `to` has ended.
            RunNotFound: There is no run with the id `to`.
            UnknownName: The channel's name looks like a misspelling of one that the run `to` has.
        """
        context = current("Channel.send")
        data = self._dump(value)
        command: SendMessage | SendTo
        if to is None or to == context.shared.run_id:
            command = SendMessage(self.name, [data], self._declare(context.shared))
        else:
            command = SendTo(self.name, [checked_name(to, "a run id"), data], self.capacity)
        entry = await context.call(command)
        if entry.kind is Kind.RAISED:
            raise codec.load_error(entry.data)

    async def receive(self) -> T:
        """Wait for the next message, and return it. A cancelled call takes no message.

        Raises:
            ChannelClosed: The channel is closed and empty.
        """
        ((value,),) = await wait([self._condition()])
        return value  # type: ignore[no-any-return]

    def close(self, *, to: str | None = None) -> Awaitable[None]:
        """Close the channel to further sends. Messages that were sent before can still be received.

        Args:
            to: The id of the run whose channel to close. With `to`, you must await this call.
                Without it, the current run's channel closes at once, and awaiting is optional.
        """
        context = current("Channel.close")
        if to is None or to == context.shared.run_id:
            context.notify(Close(self.name))
            return _Done()
        return perform(context, SendTo(self.name, [checked_name(to, "a run id")], None))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        try:
            return await self.receive()
        except ChannelClosed:
            raise StopAsyncIteration from None


#: The channels that have been passed as values in this process. A channel's type cannot be stored,
#: so loading a channel looks the type up here.
_passed: weakref.WeakValueDictionary[tuple[str, str], Channel[Any]] = weakref.WeakValueDictionary()


def _encode(channel: Channel[Any]) -> list[Any]:
    described = codec.describe_shape(codec.shape(channel.type))
    _passed[channel.name, described] = channel
    return [channel.name, described, channel.capacity]


def _decode(data: list[Any]) -> Channel[Any]:
    name, described, capacity = data
    known = _passed.get((name, described))
    return Channel(name, Any if known is None else known.type, capacity)


codec.register_type(Channel, _encode, _decode, "tercet.Channel")


def as_channel(channel: Channel[T] | str, own: bool = True) -> Channel[T]:
    """Return a `Channel` for a channel or a name.

    With `own`, a name gets the type and the capacity that it has in the current run.
    """
    if isinstance(channel, Channel):
        return channel
    if not isinstance(channel, str):
        raise TypeError(f"expected a Channel or a channel's name; got {channel!r}")
    context = CURRENT.get()
    known = context.shared.channels.get(channel) if context is not None and own else None
    return known or Channel(channel)


async def send(channel: Channel[T] | str, value: T, *, to: str | None = None) -> None:
    """Send `value` on `channel`, which may be a `Channel` or just its name.

    `to` and the errors are as for `Channel.send`.
    """
    await as_channel(channel, own=to is None).send(value, to=to)


def _describe(condition: Condition) -> str:
    match condition:
        case Messages(channel, count):
            return channel if count == 1 else f"{count} on {channel}"
        case After():
            return "time"
        case ChildEnd():
            return "child"


async def wait(conditions: list[Condition], all: bool = False) -> list[Any]:
    """Wait durably. For each condition, return None if it is not met, its messages, or True."""
    context = current("A durable wait")
    name = (" and " if all else " or ").join(dict.fromkeys(map(_describe, conditions)))
    hints = [each.hint for each in conditions if isinstance(each, Messages)]
    context.shared.hide_keys(codec.hidden_dict_keys(*hints))
    entry = await context.call(Wait(name, None, conditions, all))
    if entry.kind is Kind.RAISED:
        raise codec.load_error(entry.data)
    results = Received(*entry.data).results
    try:
        if len(results) != len(conditions):
            raise CodecError(f"it had {len(results)} conditions, not {len(conditions)}")
        return [
            [codec.load(data, condition.hint, exact=True) for data in result]
            if isinstance(condition, Messages) and result is not None
            else result
            for condition, result in zip(conditions, results, strict=True)
        ]
    except CodecError as error:
        problem = error
    await unreadable(context, f"the wait for {name}", entry, problem)
    raise AssertionError("the run is held")

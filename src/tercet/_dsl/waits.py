"""Waiting for several things at once, and asking people questions."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar, overload

from tercet._dsl.channels import Channel, as_channel, wait
from tercet._dsl.children import Child
from tercet._dsl.context import current, unreadable
from tercet._dsl.options import Duration, check_count, checked_name, seconds
from tercet._dsl.signatures import dump
from tercet._errors import CodecError, InvalidArgument
from tercet._journal import codec
from tercet._journal.commands import After, Ask, ChildEnd, Condition, Messages
from tercet._journal.entries import Kind
from tercet._journal.payloads import Received

T = TypeVar("T")
Waitable: TypeAlias = Channel[Any] | str | Messages | After | Child[Any]


def messages(
    channel: Channel[T] | str,
    count: int = 1,
    max_count: int | None = None,
    where: Callable[[T], object] | None = None,
) -> Messages:
    """Return a condition for `wait_any` or `wait_all` that is met by messages on a channel.

    Args:
        channel: The channel, or its name.
        count: How many messages are needed. With 0, the condition is met at once.
        max_count: The most messages to take, if more than `count` are there. The default is
            `count`.
        where: A function that says whether a message counts. Other messages stay in the channel. It
            must depend only on the message.
    """
    channel = as_channel(channel)
    check_count(count, "count", least=0)
    most = count if max_count is None else max_count
    check_count(most, "max_count", least=count)
    return channel._condition(count, most, where)


def after(duration: Duration) -> After:
    """Return a condition for `wait_any` or `wait_all` that is met when some time has passed.

    Args:
        duration: Seconds or a `timedelta`, counted from the start of the wait.
    """
    return After(seconds(duration))


async def wait_for(
    channel: Channel[T] | str,
    count: int = 1,
    max_count: int | None = None,
    where: Callable[[T], object] | None = None,
) -> list[T]:
    """Wait for messages on one channel, take them, and return them as a list.

    `channel`, `count`, `max_count` and `where` are as for `messages`. A cancelled wait takes no
    messages.

    Raises:
        ChannelClosed: The channel is closed, and has too few messages left.
    """
    (values,) = await wait([messages(channel, count, max_count, where)])
    return values  # type: ignore[no-any-return]


def _condition(waitable: object) -> Condition:
    match waitable:
        case Messages() | After():
            return waitable
        case Child():
            return ChildEnd(waitable.id)
        case Channel() | str():
            return messages(waitable)
    raise TypeError(
        f"cannot wait for {waitable!r}. A condition is a channel, `messages(...)`, `after(...)` "
        "or a child. To wait for task calls, use `tercet.race` or `tercet.gather`."
    )


class Ready:
    """The result of `wait_any` or `wait_all`: which conditions were met, and with what messages.

    - `condition in ready` tells whether a condition was met.
    - `ready[channel]` is the list of messages that were taken from that channel. It is empty if the
      condition was not met, and raises `KeyError` if the channel was not part of the wait.
    - Iterating gives the conditions that were met, as you passed them.
    """

    def __init__(self, waitables: Sequence[Waitable], results: Sequence[Any]) -> None:
        self._results = list(zip(waitables, results, strict=True))

    def _find(self, wanted: Waitable) -> list[Any]:
        condition = _condition(wanted)
        found = []
        for waitable, result in self._results:
            given = _condition(waitable)
            if isinstance(wanted, Channel | str) and isinstance(condition, Messages):
                same = isinstance(given, Messages) and given.channel == condition.channel
            elif isinstance(condition, After):
                same = isinstance(given, After) and given.seconds == condition.seconds
            else:
                same = given == condition
            if same:
                found.append(result)
        return found

    @overload
    def __getitem__(self, condition: Channel[T]) -> list[T]: ...
    @overload
    def __getitem__(self, condition: Waitable) -> list[Any]: ...
    def __getitem__(self, condition: Waitable) -> list[Any]:
        """The messages taken from a channel; for a timer or a child, itself. Empty if not met."""
        found = self._find(condition)
        if not found:
            raise KeyError(f"{condition!r} was not part of this wait")
        return [
            value for result in found for value in ([condition] if result is True else result or ())
        ]

    def __contains__(self, condition: Waitable) -> bool:
        return any(result is not None for result in self._find(condition))

    def __iter__(self) -> Iterator[Waitable]:
        return (waitable for waitable, result in self._results if result is not None)

    def __repr__(self) -> str:
        return f"<ready: {list(self)}>"


async def wait_any(*conditions: Waitable) -> Ready:
    """Wait until at least one condition is met, and return a `Ready`.

    Messages are taken for every condition that is met. A cancelled wait takes none.

    Args:
        *conditions: Each is a channel or its name, `messages(...)`, `after(...)` or a `Child`.

    Raises:
        ChannelClosed: No condition can be met any more, because channels are closed.
        InvalidArgument: There are no conditions.

    Example::

        replies = tercet.Channel("replies", str)

        @tercet.workflow
        async def wait_for_reply() -> str:
            ready = await tercet.wait_any(replies, tercet.after(0.01))
            return ready[replies][0] if replies in ready else "no reply"

        assert tercet.run(wait_for_reply) == "no reply"
    """
    if not conditions:
        raise InvalidArgument("wait_any needs at least one condition")
    return Ready(conditions, await wait([_condition(each) for each in conditions]))


async def wait_all(*conditions: Waitable) -> Ready:
    """Wait until every condition is met, and return a `Ready`.

    The messages of all the conditions are taken together, so a cancelled wait takes none.

    Args:
        *conditions: As for `wait_any`.

    Raises:
        ChannelClosed: A condition can no longer be met, because its channel is closed.
    """
    return Ready(conditions, await wait([_condition(each) for each in conditions], all=True))


@overload
async def ask(payload: object, type: builtins.type[T], *, id: str | None = None) -> T: ...
@overload
async def ask(payload: object, type: Any = Any, *, id: str | None = None) -> Any: ...
async def ask(payload: object, type: Any = Any, *, id: str | None = None) -> Any:
    """Open a question, wait for someone to answer it, and return the answer.

    `Run.questions` lists a run's open questions, and `Run.answer` answers one. So do the `tercet`
    command and the inspector.

    Args:
        payload: What to show to whoever answers. It can be any value that can be stored.
        type: The type of the answer. `Run.answer` refuses a value of another type.
        id: The question's id, which must be unique among the run's open questions. The default is
            generated, and stays the same after a crash.

    Example::

        @tercet.workflow
        async def refund() -> bool:
            return await tercet.ask("Refund 20 euros?", bool, id="approve")

        async with tercet.open_engine("runs.db") as engine:
            run = await engine.start(refund)
            await run.wait_idle()
            await run.answer("approve", True)
            assert await run.result() is True
    """
    context = current("tercet.ask")
    context.shared.hide_keys(codec.hidden_dict_keys(type))
    data = dump(payload, Any, "a question's payload")
    chosen = None if id is None else checked_name(id, "a question's id")
    entry = await context.call(Ask("", [data], type, chosen))
    if entry.kind is Kind.RAISED:
        raise codec.load_error(entry.data)
    (answer,) = Received(*entry.data).messages
    try:
        return codec.load(answer, type, exact=True)
    except CodecError as error:
        problem = error
    await unreadable(context, "a question", entry, problem)

"""Workflows for the server's tests."""

import collections
import contextlib
import dataclasses
import enum
from datetime import date
from decimal import Decimal
from typing import Any, Literal

import pydantic
import trio

import tercet
from tercet import Channel, Retry, task, workflow

numbers = Channel("numbers", int)
handoff = Channel("handoff", str, capacity=0)
#: The names for which `fragile` works.
mended = set()
#: By name, how often `narrate` has failed.
errors = collections.Counter()


@task
async def double(number: int) -> int:
    return 2 * number


@task
async def fragile(name: str) -> str:
    if name not in mended:
        raise ValueError(f"{name} is broken")
    return f"{name} works"


@task(retry=Retry(initial=0.01, jitter=False))
async def speak(words: list[str]) -> None:
    for word in words:
        tercet.emit(word)
        if word == words[1] and tercet.info().attempt == 1:
            raise ConnectionError("cut off")


@workflow
async def echo(value: Any) -> Any:
    return value


@workflow
async def describe(value: Any) -> str:
    return repr(value)


@workflow
async def weekday(day: date) -> tuple[date, int]:
    return day, day.isoweekday()


@workflow
async def total(count: int) -> int:
    seen = []

    def so_far() -> int:
        return sum(seen)

    async def add(number: int) -> int:
        if number < 0:
            raise ValueError("no negatives")
        seen.append(number)
        return sum(seen)

    async with tercet.open_rpc(so_far, add):
        for _ in range(count):
            seen.append(await double(await numbers.receive()))
            tercet.emit({"sum": sum(seen)})
    return sum(seen)


@workflow
async def deaf() -> str:
    await numbers.receive()
    return await handoff.receive()


@workflow
async def breakable(name: str) -> str:
    return await fragile(name)


@workflow
async def talk(words: list[str]) -> None:
    await speak(words)
    await numbers.receive()


@workflow
async def fan(width: int, length: int) -> int:
    async def branch(number):
        for _ in range(length):
            number = await double(number % 1000)
        return number

    return sum(await tercet.gather(*map(branch, range(width))))


@task
async def double_slowly(number: int) -> int:
    await trio.sleep(0.5)
    return 2 * number


@workflow
async def together(width: int) -> list[int]:
    return await tercet.gather(*map(double_slowly, range(width)))


@workflow
async def again(number: int, keep_history: bool) -> None:
    await double(number)
    await tercet.restart(await numbers.receive(), keep_history, keep_history=keep_history)


@workflow
async def family() -> list[int]:
    children = [await tercet.spawn(total, count, run_id=f"child-{count}") for count in (0, 1)]
    return [await child.result() for child in children]


class Speed(enum.Enum):
    SLOW = 1
    FAST = 2


@dataclasses.dataclass
class Refund:
    amount: float
    reason: str
    speed: Speed
    notify: bool = True


class Address(pydantic.BaseModel):
    city: str
    floor: int = pydantic.Field(0, le=100)


@dataclasses.dataclass
class Payment:
    amount: Decimal
    memo: str = ""

    def __post_init__(self):
        if self.amount <= 0:
            raise ValueError("amount must be positive")


payments = Channel("payments", Payment)


@workflow
async def paying(waits_first: bool = False) -> str:
    if waits_first:
        await numbers.receive()
    return repr(await payments.receive())


TYPES = {
    "bool": bool,
    "str": str,
    "int": int,
    "date": date,
    "any": Any,
    "list": list[int],
    "optional": int | None,
    "literal": Literal["red", "green"],
    "record": Refund,
    "model": Address,
    "payment": Payment,
    "payments": list[Payment],
    "prices": dict[str, Decimal],
    "decimal": Decimal,
    "either": int | str,
    "payment or address": Payment | Address,
}


@workflow
async def asking(type: str, payload: Any = "Well?") -> str:
    return repr(await tercet.ask(payload, type=TYPES[type]))


@workflow
async def asking_twice() -> list[bool]:
    return await tercet.gather(tercet.ask("First?", type=bool), tercet.ask("Second?", type=bool))


@workflow
async def asking_in_turn() -> list[bool]:
    return [await tercet.ask(text, type=bool) for text in ("First?", "Second?")]


@workflow
async def asking_again() -> list[str]:
    return [await tercet.ask("Next?", str, id="next") for _ in range(2)]


@workflow
async def asking_many(count: int) -> list[str]:
    return await tercet.gather(*(tercet.ask(f"Number {n}?", str) for n in range(count)))


@task
async def narrate(name: str) -> None:
    tercet.emit("before ")
    await double(1)
    tercet.emit({"tool": 1})
    tercet.emit("after")
    if name not in mended:
        if name.startswith("hang"):
            await trio.sleep_forever()
        errors[name] += 1
        raise ValueError(f"failure {errors[name]}")


@workflow
async def story(name: str) -> None:
    tercet.emit("title")
    await narrate(name)


@task(retry=Retry(initial=0.001, jitter=False))
async def piece(number: int) -> int:
    if number == 7 and tercet.info().attempt == 1:
        raise ConnectionError("flaky")
    if number == 150:
        raise KeyError(number)
    await trio.sleep(1.5 if number == 42 else 0)
    return number


@workflow
async def batch(count: int) -> None:
    for number in range(count):
        with contextlib.suppress(KeyError):
            await piece(number)


@workflow
async def brood(count: int) -> None:
    for number in range(count):
        await tercet.spawn(echo if number else breakable, "x", run_id=f"child-{number}")
    await numbers.receive()


ALL = [each for each in list(globals().values()) if isinstance(each, tercet.Workflow)]

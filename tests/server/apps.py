"""Workflows for the server's tests."""

import dataclasses
import enum
from datetime import date
from typing import Any, Literal

import pydantic
import trio

import tercet
from tercet import Channel, Retry, task, workflow

numbers = Channel("numbers", int)
handoff = Channel("handoff", str, capacity=0)
#: The names for which `fragile` works.
mended = set()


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
    floor: int = 0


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
}


@workflow
async def asking(type: str, payload: Any = "Well?") -> str:
    return repr(await tercet.ask(payload, type=TYPES[type]))


@workflow
async def asking_twice() -> list[bool]:
    return await tercet.gather(tercet.ask("First?", type=bool), tercet.ask("Second?", type=bool))


ALL = [each for each in list(globals().values()) if isinstance(each, tercet.Workflow)]

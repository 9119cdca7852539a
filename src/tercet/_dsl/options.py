"""Values that configure tasks, and the checks on names and durations."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias

import attrs

from tercet._dsl.handling import clean_up_note
from tercet._errors import InvalidArgument
from tercet._limits import limits
from tercet._retry_after import retry_after

Duration: TypeAlias = float | timedelta
Backend: TypeAlias = Literal["trio", "asyncio"]
Durability: TypeAlias = Literal["sync", "async", "exit"]
ErrorTypes: TypeAlias = type[BaseException] | tuple[type[BaseException], ...]


def seconds(duration: Duration, what: str = "a duration") -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise InvalidArgument(
            f"{what} must be seconds or a timedelta, and not negative; got {duration!r}"
        )
    return float(value)


def checked_name(name: str, what: str) -> str:
    if not isinstance(name, str) or not name or not name.isprintable():
        raise InvalidArgument(f"{what} must be a string of printable characters; got {name!r}")
    if len(name) > limits.name_length:
        raise InvalidArgument(
            f"{what} has {len(name)} characters, and limits.name_length is {limits.name_length}"
        )
    return name


def check_choice(value: object, what: str, *choices: object) -> None:
    if value not in choices:
        allowed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise InvalidArgument(f"{what} must be one of {allowed}; got {value!r}")


def check_executor(executor: object) -> None:
    usable = hasattr(executor, "submit") or callable(executor)
    if isinstance(executor, type) or not (usable or executor is None):
        raise InvalidArgument(
            "executor takes a concurrent.futures.Executor, a Dask Client, or a function that "
            f"returns one; got {executor!r}"
        )


def check_count(value: object, what: str, least: int = 1) -> None:
    if type(value) is not int or value < least:
        raise InvalidArgument(f"{what} must be a whole number, {least} or more; got {value!r}")


@attrs.frozen
class Retry:
    """When to try a failed task again, for `@task(retry=...)`.

    The count of attempts and the delays survive a crash. An attempt that a crash cut short is not
    counted. After the last attempt, the task's caller gets the exception.

    If the exception has an HTTP response with a `Retry-After` header, as those of httpx, requests,
    openai and anthropic do, the delay is at least as long as the header asks.

    Args:
        attempts: The most attempts to make, including the first.
        initial: The delay before the second attempt, in seconds or as a `timedelta`.
        factor: Each later delay is the previous one multiplied by this.
        max_delay: The longest delay, unless a server asks for a longer one.
        jitter: Shorten each delay by a random amount, up to half.
        on: The exception class to retry, a tuple of classes, or a function that takes the exception
            and returns whether to retry.
        max_retry_after: The longest wait that a `Retry-After` header can ask for. With 0, the
            header is ignored.

    Example::

        @tercet.task(retry=tercet.Retry(attempts=3, initial=0.01, on=ConnectionError))
        async def connect() -> int:
            if tercet.info().attempt < 3:
                raise ConnectionError("try again")
            return tercet.info().attempt

        @tercet.workflow
        async def job() -> int:
            return await connect()

        assert tercet.run(job) == 3
    """

    attempts: int = 3
    initial: Duration = 1
    factor: float = 2
    max_delay: Duration = 60
    jitter: bool = True
    on: ErrorTypes | Callable[[Exception], bool] = Exception
    max_retry_after: Duration = 600

    def __attrs_post_init__(self) -> None:
        check_count(self.attempts, "Retry's attempts")
        seconds(self.initial, "Retry's initial")
        seconds(self.max_delay, "Retry's max_delay")
        seconds(self.max_retry_after, "Retry's max_retry_after")
        if not isinstance(self.factor, int | float) or not self.factor > 0:
            raise InvalidArgument(f"Retry's factor must be above 0; got {self.factor!r}")
        if not all(map(callable, self.on if isinstance(self.on, tuple) else [self.on])):
            raise InvalidArgument(
                f"Retry's on must be an exception type, a tuple of them or a function; "
                f"got {self.on!r}"
            )


def retry_delay(retry: Retry, attempt: int, error: Exception, seed: str) -> float | None:
    """How long to wait after this attempt failed, or None if it was the last."""
    on = retry.on
    wanted = isinstance(error, on) if isinstance(on, type | tuple) else on(error)
    if attempt >= retry.attempts or not wanted or clean_up_note(error):
        return None
    try:
        delay = seconds(retry.initial) * float(retry.factor) ** (attempt - 1)
    except OverflowError:
        delay = math.inf
    delay = min(delay, seconds(retry.max_delay))
    if retry.jitter:
        delay *= random.Random(f"{seed}{attempt}").uniform(0.5, 1)
    return max(delay, min(retry_after(error) or 0, seconds(retry.max_retry_after)))


@attrs.frozen
class Limit:
    """A bound on how many task attempts, or runs, are under way at once or start each second.

    Give it, or a list of several, to `@task(limit=...)` or `@workflow(limit=...)`. What has to wait
    goes by its run's priority, and then in order of arrival. It holds nothing in one limit while it
    waits for another.

    A task does not count against the limit while it waits for a retry, or does nothing but wait for
    a message, an answer, a child or time. A run counts from its first step until it ends, even
    while it waits or is held.

    Args:
        name: All tasks whose limits have this name share the bound. So do all such workflows, but
            runs and tasks are counted apart.
        concurrent: The most attempts or runs to have under way at once.
        per_second: The most attempts or runs to start each second. The starts are evenly spaced.
        key: A function that takes the task's or the workflow's arguments and returns a string, such
            as a tenant's id. Each string has a separate bound. It gets the defaults too, and
            may name only the parameters that it needs.
        scope: With `"fleet"`, the bound holds across every worker on the store. With `"run"`, which
            is only for tasks, each run has a separate bound.

    Raises:
        InvalidArgument: Neither `concurrent` nor `per_second` is given.

    Example::

        per_tenant = tercet.Limit("tenant", concurrent=2, key=lambda tenant: tenant)
        overall = tercet.Limit("api", per_second=100)

        @tercet.task(limit=[per_tenant, overall])
        async def call_api(tenant: str) -> str:
            return tenant.upper()

        @tercet.workflow(limit=tercet.Limit("orders", concurrent=10, key=lambda tenant: tenant))
        async def order(tenant: str) -> str:
            return await call_api(tenant)

        assert tercet.run(order, "acme") == "ACME"
    """

    name: str
    concurrent: int | None = attrs.field(default=None, kw_only=True)
    per_second: float | None = attrs.field(default=None, kw_only=True)
    key: Callable[..., Any] | None = attrs.field(default=None, kw_only=True, hash=False)
    scope: Literal["fleet", "run"] = attrs.field(default="fleet", kw_only=True)

    def __attrs_post_init__(self) -> None:
        checked_name(self.name, "a limit's name")
        check_choice(self.scope, "a limit's scope", "fleet", "run")
        if self.concurrent is None and self.per_second is None:
            raise InvalidArgument(f"Limit({self.name!r}) needs concurrent=, per_second= or both")
        if self.concurrent is not None:
            check_count(self.concurrent, "a limit's concurrent")
        rate = self.per_second
        if rate is not None and not (isinstance(rate, int | float) and 0 < rate < math.inf):
            raise InvalidArgument(f"a limit's per_second must be above 0; got {rate!r}")
        if not (self.key is None or callable(self.key)):
            raise InvalidArgument(
                f"a limit's key must be a function of the call's arguments; got {self.key!r}"
            )


Limits: TypeAlias = Limit | Sequence[Limit] | None


def checked_limits(given: Limits) -> tuple[Limit, ...]:
    """The limits that a `limit` option stands for."""
    found = tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)
    checked = {each.name: each for each in found if isinstance(each, Limit)}
    if not all(isinstance(each, Limit) for each in found):
        raise InvalidArgument(
            f"limit takes a Limit(name, concurrent=...), or a list of them; got {given!r}"
        )
    if len(checked) < len(found):
        raise InvalidArgument(f"the limits in one list need different names; got {given!r}")
    return tuple(checked.values())

"""Giving a blocking class every public member of an async one.

A method is called on the client's loop. Handles are exchanged on the way: a blocking one among the
arguments for its async form, and an async one in the result for a blocking form.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Self

from tercet._dsl.options import Duration
from tercet._dsl.starting import StartKeywords
from tercet._engine.blocking.session import ClientLoop, Session
from tercet._engine.client.client import Client
from tercet._engine.client.finding import RunList
from tercet._engine.client.run import Run
from tercet._engine.client.stream import Event
from tercet._errors import UsageError


class Mirror:
    """A blocking client, or one of its run handles."""

    #: The class of a run's handle.
    _handle: type[Mirror]

    def __init__(self, session: Session, client: Mirror | None, run: Run[Any] | None) -> None:
        self._session = session
        #: A handle keeps its client from being collected, which would close the session.
        self._client = client
        self._run = run

    def __init_subclass__(cls, of: type) -> None:
        for name, member in inspect.getmembers(of, inspect.isfunction):
            if not name.startswith("_"):
                setattr(cls, name, _blocking(member))
        if of is Run:
            Mirror._handle = cls

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._run is None or not hasattr(self._run, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._run, name)

    def __repr__(self) -> str:
        return repr(self._run) if self._run else f"<blocking client of {self._session.store!r}>"

    def _on(self, loop: ClientLoop) -> Client | Run[Any]:
        """The async form. After a fork, a handle moves to the new process's client."""
        if self._run is not None and self._run._client is not loop.client:
            self._run = self._run._through(loop.client)
        return self._run or loop.client

    def _mirrored(self, value: object) -> object:
        if isinstance(value, Run):
            return self._handle(self._session, self._client or self, value)
        if isinstance(value, RunList):
            return RunList(map(self._mirrored, value), value.next)
        if isinstance(value, list) and any(isinstance(each, Run) for each in value):
            value[:] = map(self._mirrored, value)
        return value


def takes_timeout(method: Callable[..., Any]) -> bool:
    """Methods that pass their keywords on to a workflow have no `timeout`, unless they wait."""
    return method.__name__ == "run" or not {"workflow", "args"} <= {
        *inspect.signature(method).parameters
    }


def _blocking(method: Callable[..., Any]) -> Callable[..., Any]:
    has_timeout, what = takes_timeout(method), f"`{method.__name__}`"

    @functools.wraps(method)
    def blocking(self: Mirror, /, *args: Any, **kwargs: Any) -> Any:
        timeout = kwargs.pop("timeout", None) if has_timeout else None
        loop = self._session.loop()

        def unwrap(value: object) -> object:
            return value._on(loop) if isinstance(value, Mirror) else value

        keywords = {name: unwrap(value) for name, value in kwargs.items()}
        call = functools.partial(method, self._on(loop), *map(unwrap, args), **keywords)
        if method is Client.run and timeout is not None:
            # This refuses the keyword if it could be meant for the workflow.
            names = [*StartKeywords.__annotations__, "timeout"]
            given = {**keywords, "timeout": timeout}
            workflow, *rest = args or [given.pop("workflow")]
            loop.call(lambda: loop.client._new_run(workflow, rest, given, names), timeout, what)
        if inspect.iscoroutinefunction(method):
            return self._mirrored(loop.call(call, timeout, what))
        value = call()
        if isinstance(value, contextlib.AbstractAsyncContextManager):
            return BlockingStream(self, loop, value, timeout)
        return self._mirrored(value)

    if has_timeout:
        signature = inspect.signature(method)
        added = inspect.Parameter("timeout", inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters = sorted([*signature.parameters.values(), added], key=lambda each: each.kind)
        vars(blocking)["__signature__"] = signature.replace(parameters=parameters)
    return blocking


class BlockingStream(Iterator[Event]):
    """An iterator of a run's events, from `BlockingRun.stream`.

    It is closed when it ends, when its `with` block is left, or when nothing refers to it. If the
    wait for an event raises `TimeoutError`, no event is lost, and you may go on iterating.
    """

    def __init__(
        self,
        run: Mirror,
        loop: ClientLoop,
        opening: contextlib.AbstractAsyncContextManager[AsyncIterator[Event]],
        timeout: Duration | None,
    ) -> None:
        self._run, self._loop, self._timeout = run, loop, timeout
        exits = contextlib.AsyncExitStack()
        self._events = loop.call(lambda: exits.enter_async_context(opening), None, "`stream`")
        self._finalizer = weakref.finalize(self, loop.start_soon, exits.aclose)
        self._finalizer.atexit = False

    def __next__(self) -> Event:
        if not self._finalizer.alive:
            raise StopIteration
        if self._run._session.loop() is not self._loop:
            raise UsageError("This stream was opened before a fork. Open another in this process.")

        async def read() -> Event | None:
            return await anext(self._events, None)

        if (event := self._loop.call(read, self._timeout, "the next event")) is None:
            self.close()
            raise StopIteration
        return event

    def close(self) -> None:
        """Stop reading."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

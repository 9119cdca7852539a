"""Reading a request. A field or parameter that is not understood is an error, never ignored.

Values in a body are plain data. They reach the engine as Python values, as any caller's do, so an
object that looks like one of the codec's tags stays an object.
"""

from __future__ import annotations

import collections
import contextlib
import json
import math
from collections.abc import AsyncIterator, Collection
from typing import Any, NoReturn
from urllib.parse import unquote

import anyio
import attrs
from starlette.requests import ClientDisconnect, Request

from tercet import Client, Run
from tercet._dsl.concurrency import open_group
from tercet._errors import InvalidArgument, LimitExceeded
from tercet._limits import limits
from tercet.server._replies import Refused

_KINDS = {
    str: "a string",
    list: "an array",
    dict: "an object",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}
#: Seconds that a write is given even by a caller who will not wait, since it could not happen in 0.
_LEAST_WAIT = 0.5


@attrs.frozen
class Exchange:
    request: Request
    client: Client

    def query(self, *names: str) -> dict[str, str]:
        given = self.request.query_params
        known = [*names, *self.request.path_params]
        _check_known(given.keys(), known, "parameter")
        for name in given:
            if len(given.getlist(name)) > 1:
                raise InvalidArgument(f"The parameter {name!r} is given more than once.")
        return {name: given[name] for name in names if name in given}

    async def run(self, *parameters: str) -> Run[Any]:
        """The run that the URL names. `parameters` are the others that the route takes."""
        return await self.client.get(self.name("run", *parameters))

    def name(self, of: str, *parameters: str) -> str:
        """The id of the run or the name of the schedule that the URL is about."""
        self.query(*parameters)
        in_path = unquote(self.request.path_params[of])
        # Browsers and proxies rewrite some paths, such as "..", and leave queries alone.
        if of in self.request.query_params and in_path != "-":
            raise InvalidArgument(f"With the parameter {of!r}, the id in the path must be '-'.")
        return self.request.query_params.get(of, in_path)

    def integer(self, name: str, least: int = 0, most: int = 2**63 - 2) -> int | None:
        text = self.request.query_params.get(name)
        return None if text is None else whole_number(text, f"The parameter {name!r}", least, most)

    def wait(self) -> float:
        """How long the caller is willing to wait, in seconds."""
        text = self.request.query_params.get("wait", "30")
        with contextlib.suppress(ValueError):
            if 0 <= float(text) < math.inf:
                return float(text)
        raise InvalidArgument(f"The parameter 'wait' must be a number of seconds; got {text!r}")

    async def body(self, *required: str, **fields: type) -> dict[str, Any]:
        """The fields that were given. A null counts as absent, except where any value will do."""
        data = parse_object(await self._read())
        _check_known(data, fields, "field")
        data = {
            name: each for name, each in data.items() if each is not None or fields[name] is object
        }
        for name, value in data.items():
            if fields[name] not in (object, type(value), type(value) is int and float):
                kind, got = _KINDS[fields[name]], json.dumps(value)[:60]
                raise InvalidArgument(f"The field {name!r} must be {kind}; got {got}")
        for name in required:
            if name not in data:
                raise InvalidArgument(f"The body needs the field {name!r}.")
        return data

    async def _read(self) -> bytearray:
        body = bytearray()
        too_big = LimitExceeded(
            f"The body has more than {limits.request_bytes} bytes (limits.request_bytes)."
        )
        declared = self.request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > limits.request_bytes:
            raise too_big
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > limits.request_bytes:
                raise too_big
        return body

    @contextlib.asynccontextmanager
    async def while_connected(self) -> AsyncIterator[None]:
        """Give up the block if the caller goes away. The body must have been read by then."""

        async def listen() -> NoReturn:
            while (await self.request.receive())["type"] != "http.disconnect":
                pass
            raise ClientDisconnect

        async with open_group() as group:
            group.start_soon(listen)
            yield
            group.cancel_scope.cancel()

    @contextlib.asynccontextmanager
    async def within_wait(self, late: str) -> AsyncIterator[None]:
        """Refuse with a 504 if the block outlasts the caller's `wait`, and say what was `late`."""
        seconds = max(self.wait(), _LEAST_WAIT)
        async with self.while_connected():
            with anyio.move_on_after(seconds) as scope:
                yield
        if scope.cancelled_caught:
            raise Refused(504, f"After {seconds:g} s, {late}")


def whole_number(text: str, what: str, least: int = 0, most: int = 2**63 - 2) -> int:
    if text.isascii() and text.isdecimal() and len(text) < 20 and least <= int(text) <= most:
        return int(text)
    bounds = f" from {least} to {most}" if most < 2**32 else ""
    raise InvalidArgument(f"{what} must be a whole number{bounds}; got {text[:60]!r}")


def _check_known(given: Collection[str], known: Collection[str], what: str) -> None:
    for name in given:
        if name not in known:
            listed = ", ".join(known) or "none"
            raise InvalidArgument(f"Unknown {what} {name[:60]!r}. This route takes: {listed}.")


def parse_object(body: bytes | bytearray, what: str = "The body") -> dict[str, Any]:
    if not body.strip():
        return {}
    try:
        data = json.loads(
            body, object_pairs_hook=_members, parse_float=_finite, parse_constant=_finite
        )
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"{what} is not valid JSON: {error}") from None
    if not isinstance(data, dict):
        raise InvalidArgument(f"{what} must be a JSON object; got {json.dumps(data)[:60]}")
    return data


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = collections.Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {name[:60]!r} twice")
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:60]} is not a finite number")
    return number

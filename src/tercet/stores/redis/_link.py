"""One connection to Redis, on which each call runs one Lua script.

redis-py's own retries are not used: the pool decides when to try again. A script declares whether
it writes, so that a server that is out of memory refuses it before it starts and never halfway.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import re
from collections.abc import Iterator
from importlib import resources
from typing import Any, cast

import redis

from tercet.stores._network import wire
from tercet.stores._network.address import Address
from tercet.stores._network.pool import Failure, Wait, log

VERSION = 1

OPTIONS = frozenset(
    {"db", "username", "password", "client_name", "socket_connect_timeout"}
    | {"ssl_ca_certs", "ssl_ca_path", "ssl_cert_reqs", "ssl_check_hostname"}
    | {"ssl_certfile", "ssl_keyfile", "ssl_password"}
)

# Purging stays possible when memory is full, since it is the way out.
_FLAGS = {"write": "", "take": "", "reap": "", "purge": "allow-oom,"}

_PASSING = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, OSError)
_PASSING_CODES = ("BUSY ", "MASTERDOWN ", "NOREPLICAS ", "Link with MASTER is down")

#: What each setting must be for an acknowledged write to be kept.
_DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
_warned: set[str] = set()


@functools.cache
def _script(procedure: str) -> tuple[str, str]:
    """The script's text and digest."""
    files = ["keys", "read", "write"] if procedure in _FLAGS else ["keys", "read"]
    flags = _FLAGS.get(procedure, "no-writes,")
    text = (
        f"#!lua flags={flags}no-cluster\nlocal VERSION = '{VERSION}'\n"
        + "".join((resources.files(__package__) / f"{name}.lua").read_text() for name in files)
        + f"return cjson.encode(procedures.{procedure}(cjson.decode(ARGV[3])))"
    )
    return text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except redis.OutOfMemoryError:
        raise Failure(
            "Redis is out of memory, so nothing was written. Purge ended runs or raise maxmemory",
            passing=False,
        ) from None
    except (redis.RedisError, OSError, UnicodeError) as error:
        passing = isinstance(error, _PASSING) or str(error).startswith(_PASSING_CODES)
        raise Failure(error, passing=passing) from None


class RedisLink:
    def __init__(self, address: Address, prefix: str, wait: Wait) -> None:
        self._server = address.url()
        self._prefix = prefix
        self._wait = wait
        # redis-py would take any other path to mean database 0.
        if not re.fullmatch(r"[^/]*(/\d*/?)?", address.place):
            raise Failure("a Redis database is a number, as in redis://host/0", passing=False)
        try:
            pool = redis.ConnectionPool.from_url(
                address.url(OPTIONS),
                username=address.user or None,
                password=address.password or None,
                protocol=2,
                socket_connect_timeout=5,
                socket_timeout=15,
                socket_keepalive=True,
            )
            self._connection = cast(Any, pool.make_connection())
        except (ValueError, TypeError, redis.RedisError) as error:
            raise Failure(error, passing=False) from None
        # Unlike keys, channels are shared by all the server's databases.
        self._channel = f"{prefix}:changes/{self._connection.db}"
        with _failures():
            self._connection.connect()

    def prepare(self, create: bool) -> int | None:
        key = f"{self._prefix}:version/"
        with _failures():
            if self._command("GET", key) is None and create:
                self._command("SET", key, VERSION, "NX")
            found = self._command("GET", key)
            self._check_durability()
        return None if found is None else int(found)

    def call(self, procedure: str, arguments: wire.Json) -> bytes:
        text, digest = _script(procedure)
        words = (0, self._prefix, self._channel, wire.dumps(arguments))
        with _failures():
            try:
                return bytes(self._command("EVALSHA", digest, *words))
            except redis.exceptions.NoScriptError:
                return bytes(self._command("EVAL", text, *words))

    def listen(self) -> bool:
        with _failures():
            try:
                self._command("SUBSCRIBE", self._channel)
            except redis.exceptions.NoPermissionError:
                return False
        return True

    def notices(self, timeout: float) -> list[bytes]:
        with _failures():
            ready = self._connection.can_read(timeout)
            return [self._connection.read_response()[2]] if ready else []

    def close(self) -> None:
        self._connection.disconnect()

    def _command(self, *words: object) -> Any:
        self._connection.send_command(*words)
        self._wait(self._connection.can_read)
        return self._connection.read_response()

    def _check_durability(self) -> None:
        if self._server in _warned:
            return
        settings = self._settings()
        wrong = [
            f"{name} is {settings[name]}, not {right}"
            for name, right in _DURABLE.items()
            if settings.get(name, right) != right
        ]
        if wrong:
            _warned.add(self._server)
            log.warning("Redis at %s can lose committed work: %s", self._server, "; ".join(wrong))

    def _settings(self) -> dict[str, str]:
        """As much as the server will tell. Hosted ones often forbid CONFIG, and allow INFO."""
        with contextlib.suppress(redis.ResponseError):
            words = [word.decode() for word in self._command("CONFIG", "GET", *_DURABLE)]
            return dict(zip(words[::2], words[1::2], strict=True))
        with contextlib.suppress(redis.ResponseError):
            info = dict(re.findall(r"(\w+):(\S+)", self._command("INFO").decode()))
            return {
                "appendonly": "no" if info.get("aof_enabled") == "0" else "yes",
                "maxmemory-policy": info.get("maxmemory_policy", "noeviction"),
            }
        return {}

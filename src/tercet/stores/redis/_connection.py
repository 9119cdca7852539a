"""One connection to Redis, on which each call runs one Lua script.

redis-py's own retries are not used: the pool decides when to try again. A script declares whether
it writes, so that a server that is out of memory refuses it before it starts and never halfway.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import re
import socket
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any, cast

import redis

from tercet.stores._network import wire
from tercet.stores._network.address import Address
from tercet.stores._network.pool import Failure, Wait
from tercet.stores._protocol import OLD_WORKERS
from tercet.stores.redis import _durability

VERSION = 2
#: About how many runs one step of an upgrade indexes. Other clients wait meanwhile.
_UPGRADE_STEP = 500

OPTIONS = frozenset(
    {"db", "username", "password", "client_name", "socket_connect_timeout"}
    | {"ssl_ca_certs", "ssl_ca_path", "ssl_cert_reqs", "ssl_check_hostname"}
    | {"ssl_certfile", "ssl_keyfile", "ssl_password"}
)

# The scripts that write. Deleting stays possible when memory is full, since it is the way out.
_FLAGS = dict.fromkeys(["write", "stage", "take", "reap", "upgrade"], "")
_FLAGS |= dict.fromkeys(["purge", "unstage"], "allow-oom,")

# Without these, a firewall may forget an idle connection. Not every system has all of them.
_TCP = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 5}
_KEEPALIVE = {getattr(socket, name): value for name, value in _TCP.items() if hasattr(socket, name)}

#: Bytes sent at once. The socket's timeout is for each send, so a slow network is not a dead one.
_SEND_BYTES = 2**18

_TRANSIENT = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, OSError)
_TRANSIENT_CODES = ("BUSY ", "MASTERDOWN ", "NOREPLICAS ", "Link with MASTER is down")


@functools.cache
def _script(procedure: str) -> tuple[str, str]:
    """The script's text and digest."""
    # Redis defines all of a script's functions each time that it runs the script.
    files = ["keys", "read"]
    files += ["search"] if procedure in ("list", "count", "counts", "purge") else []
    files += ["write"] if procedure in _FLAGS else []
    flags = _FLAGS.get(procedure, "no-writes,")
    text = (
        f"#!lua flags={flags}no-cluster\nlocal VERSION, PROCEDURE = '{VERSION}', '{procedure}'\n"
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
            transient=False,
        ) from None
    except (redis.RedisError, OSError, UnicodeError) as error:
        transient = isinstance(error, _TRANSIENT) or str(error).startswith(_TRANSIENT_CODES)
        raise Failure(error, transient=transient) from None


class RedisConnection:
    def __init__(self, address: Address, prefix: str, wait: Wait) -> None:
        self._server = address.url()
        self._prefix = prefix
        self.wait = wait
        #: Notices that came while `listen` waited for its answer.
        self._early: list[bytes] = []
        # redis-py would take any other path to mean database 0.
        if not re.fullmatch(r"[^/]*(/\d*/?)?", address.place):
            raise Failure("a Redis database is a number, as in redis://host/0", transient=False)
        try:
            pool = redis.ConnectionPool.from_url(
                address.url(OPTIONS),
                username=address.user or None,
                password=address.password or None,
                protocol=2,
                socket_connect_timeout=5,
                socket_timeout=5,
                socket_keepalive=True,
                socket_keepalive_options=_KEEPALIVE,
            )
            self._connection = cast(Any, pool.make_connection())
        except (ValueError, TypeError, redis.RedisError) as error:
            raise Failure(error, transient=False) from None
        # Unlike keys, channels are shared by all the server's databases.
        self._channel = f"{prefix}:changes/{self._connection.db}"
        with _failures():
            self._connection.connect()

    def prepare(self, create: bool, upgrade: bool, require_persistence: bool) -> int | None:
        key = f"{self._prefix}:version/"
        with _failures():
            _durability.check(self._command, self._server, require_persistence)
            if self._command("GET", key) is None and create:
                self._command("SET", key, VERSION, "NX")
            found = self._command("GET", key)
            is_upgrading = self._command("EXISTS", f"{self._prefix}:upgrade/")
        if found is None:
            return None
        if int(found) < VERSION and not upgrade:
            return int(found)
        if int(found) < VERSION or (int(found) == VERSION and is_upgrading):
            self._upgrade()
        return max(int(found), VERSION)

    def _upgrade(self) -> None:
        while not (step := json.loads(self.call("upgrade", {"limit": _UPGRADE_STEP}))).get("done"):
            if step.get("old_workers"):
                raise Failure(OLD_WORKERS, transient=False)

    def call(self, procedure: str, arguments: Mapping[str, object]) -> bytes:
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
                reply = self._command("SUBSCRIBE", self._channel)
            except redis.exceptions.NoPermissionError:
                return False
            while reply[0] == b"message":
                self._early.append(reply[2])
                reply = self._reply()
        return True

    def notices(self, timeout: float) -> list[bytes]:
        if self._early:
            return [self._early.pop(0)]
        with _failures():
            ready = self._connection.can_read(timeout)
            return [self._connection.read_response()[2]] if ready else []

    def close(self) -> None:
        self._connection.disconnect()

    def _command(self, *words: object) -> Any:
        packed = [memoryview(each) for each in self._connection.pack_command(*words)]
        self._connection.send_packed_command(
            [each[n : n + _SEND_BYTES] for each in packed for n in range(0, len(each), _SEND_BYTES)]
        )
        return self._reply()

    def _reply(self) -> Any:
        self.wait(self._connection.can_read)
        return self._connection.read_response()

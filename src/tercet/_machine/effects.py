"""Stops replayed code before it reaches a file, the network, a process, a thread or real time.

This guards against slips, not against hostile code. An audit hook would catch a little more, but
would slow each `id()` in the process for good.
"""

from __future__ import annotations

import contextlib
import functools
import io
import operator
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Callable
from typing import Any

from tercet._machine.ambient import Ambient
from tercet._machine.bystanders import callers, callers_ambient, replace
from tercet._machine.frames import USE_TRIO, not_durable

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CHANGES = (
    *("mkdir", "rmdir", "remove", "unlink", "rename", "replace"),
    *("link", "symlink", "chmod", "truncate", "utime"),
)
#: These only make a path absolute, as in `Path(__file__).resolve()`.
_RESOLVERS = {("posixpath", "realpath"), ("pathlib", "resolve")}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_STARTS_A_LOOP = "started an event loop", " To call an async function, `await` it."
#: What is still to be refused in modules that tercet does not import, by module and path within it.
#: The loops would raise a plain `RuntimeError`, which the workflow might take for a task's failure.
_REFUSED_ON_IMPORT = {
    ("trio", "run"): _STARTS_A_LOOP,
    ("anyio", "run"): _STARTS_A_LOOP,
    ("asyncio", "run"): _STARTS_A_LOOP,
    ("asyncio", "TaskGroup.__aenter__"): ("used asyncio", USE_TRIO),
    # A pool that has its workers already starts no thread or process.
    ("concurrent.futures.thread", "ThreadPoolExecutor.submit"): ("used a thread", ""),
    ("concurrent.futures.process", "ProcessPoolExecutor.submit"): ("used a process", ""),
}


def refuse(
    function: Any,
    did: str,
    advice: str = "",
    unless: Callable[..., object] | None = None,
    **options: Any,
) -> None:
    """Stop replayed code that calls the function, unless its arguments make it harmless."""

    def refused(ambient: Ambient, real: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if ambient.run.tolerates or (unless and unless(*args, **kwargs)) or _in_signal_handler():
            return real(*args, **kwargs)
        raise not_durable(did, advice=advice)

    replace(function, refused, **options)


def _in_signal_handler() -> bool:
    """A handler runs on top of whatever the main thread is doing."""
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    codes = {getattr(getattr(each, "func", each), "__code__", None) for each in handlers}
    return any(frame.f_code in codes for frame in callers())


def _is_resource(path: Any = None, *args: Any, **kwargs: Any) -> bool:
    """Whether the path is of code, or of data that was installed with code."""
    if not isinstance(path, str | bytes | os.PathLike):
        return isinstance(path, int)
    name = os.path.abspath(os.fsdecode(path))
    time_zones = getattr(sys.modules.get("zoneinfo"), "TZPATH", ())
    folders = tuple(each + os.sep for each in (_STANDARD_LIBRARY, *time_zones))
    return (
        name.endswith(".py")
        or name.startswith(folders)
        or not {"site-packages", "dist-packages"}.isdisjoint(name.split(os.sep))
    )


def _opens_resource(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> bool:
    return set(mode) <= set("rbt") and _is_resource(file)


def _os_opens_resource(path: Any, flags: int, *args: Any, **kwargs: Any) -> bool:
    return not flags & _WRITING and _is_resource(path)


def _may_stat(*args: Any, **kwargs: Any) -> bool:
    names = ((frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in callers())
    return _is_resource(*args, **kwargs) or any(
        # pydantic checks a `FilePath` whenever one is loaded, and a failure then holds the run.
        module == "pydantic.types" or (module, function) in _RESOLVERS
        for module, function in names
    )


def _guard(owner: type, name: str, did: str) -> None:
    """Unlike `refuse`, this is never tolerated: every version of the rules has refused these."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if callers_ambient() is not None and not _in_signal_handler():
            raise not_durable(did)
        return method(*args, **kwargs)

    setattr(owner, name, guarded)


def notice_imports() -> None:
    """Refuse the functions of any module that has been imported since the last call."""
    for module, path in list(_REFUSED_ON_IMPORT):
        # Another thread may have half imported the module, or may be here too.
        if module in sys.modules:
            with contextlib.suppress(AttributeError, KeyError):
                function = operator.attrgetter(path)(sys.modules[module])
                refuse(function, *_REFUSED_ON_IMPORT.pop((module, path)))


def install() -> None:
    _guard(socket.socket, "connect", "used the network")
    _guard(socket.socket, "bind", "used the network")
    _guard(subprocess.Popen, "__init__", "started a process")
    _guard(threading.Thread, "start", "started a thread")
    for name in "system", "fork", "posix_spawn":
        if hasattr(os, name):
            refuse(getattr(os, name), "started a process")
    for lookup in socket.getaddrinfo, socket.gethostbyname:
        refuse(lookup, "used the network")
    refuse(io.open, "opened a file", unless=_opens_resource)
    refuse(os.open, "opened a file", unless=_os_opens_resource)
    refuse(
        sqlite3.connect,
        "opened a database",
        unless=lambda database, *_, **__: database == ":memory:",
    )
    for stat in os.stat, os.lstat:
        refuse(stat, "looked at the file system", unless=_may_stat)
    for function in os.listdir, os.scandir, os.access:
        refuse(function, "looked at the file system", unless=_is_resource)
    for name in _CHANGES:
        refuse(getattr(os, name), "changed the file system")
    refuse(os.times, "read the processor's time")
    refuse(input, "read the terminal", " To wait for a person, use `tercet.ask`.")

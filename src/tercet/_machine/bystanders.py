"""Tells replayed code from bystanders: logging, imports, tracing and debuggers that act beside it.

A bystander keeps the real clock, real chance and its files. What it does is no part of the run.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Literal

from tercet._machine import redirect
from tercet._machine.ambient import Ambient, thread

#: Modules that are bystanders along with all that they call, such as the user's log handlers.
_WITH_CALLEES = {
    *("logging", "structlog", "loguru._handler", "opentelemetry.sdk"),
    *("importlib", "warnings", "_py_warnings", "linecache", "traceback"),
    *("bdb", "pdb", "ipdb", "debugpy", "pydevd", "_pydevd_bundle", "tercet._machine.watchdog"),
}
#: Modules that are bystanders only along with the standard library. Some wrap the user's functions.
_ALONE = {
    *("opentelemetry", "loguru", "sentry_sdk", "ddtrace", "logfire", "langsmith"),
    *("prometheus_client", "tqdm", "freezegun"),
    # These wait for other threads, with timeouts.
    *("threading", "queue"),
    # These load the system's data on first use, and keep it.
    *("zoneinfo", "pytz", "dateutil.tz", "dateutil.zoneinfo", "pendulum.tz", "tzlocal"),
    *("gettext", "mimetypes", "platform", "sysconfig", "pandas.compat._cpu"),
}


@functools.cache
def _role(module: str) -> Literal["with callees", "alone", "standard", "other"]:
    parts = module.split(".")
    packages = {".".join(parts[: count + 1]) for count in range(len(parts))}
    if packages & _WITH_CALLEES:
        return "with callees"
    if packages & _ALONE:
        return "alone"
    # The frames of the redirection itself are passed over too.
    is_standard = parts[0] in sys.stdlib_module_names or "tercet._machine" in packages
    return "standard" if is_standard else "other"


def callers() -> Iterator[FrameType]:
    """The frames from here out to where the thread's ambient was installed."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not Ambient.call.__code__:
        yield frame
        frame = frame.f_back


def callers_ambient() -> Ambient | None:
    """The ambient of the code that is calling. None for a bystander, or outside replayed code."""
    ambient = thread.ambient
    if ambient is None or redirect.hook_depth() > ambient.hook_depth:
        return None
    is_direct = True
    for frame in callers():
        role = _role(str(frame.f_globals.get("__name__")))
        if role == "with callees" or (role == "alone" and is_direct):
            return None
        is_direct = is_direct and role == "standard"
    return ambient


def replace(function: Any, replacement: Callable[..., Any], **options: Any) -> None:
    """In replayed code, call `replacement(ambient, real_function, ...)` instead of the function."""

    def choose(real: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (ambient := callers_ambient()) is None:
            return real(*args, **kwargs)
        return replacement(ambient, real, *args, **kwargs)

    redirect.redirect(function, choose, **options)

"""Whether a Redis server keeps what it has acknowledged, as far as it will say."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

import redis

from tercet.stores._network.pool import Failure, log

#: The servers that this process has warned about.
_warned: set[str] = set()


def check(command: Callable[..., Any], server: str, require_persistence: bool) -> None:
    """Refuse a server that is known to lose data, and warn once of one that may.

    Args:
        command: Sends a command to the server, and returns the reply.
        server: The server's URL without its password.
    """
    settings = _settings(command)
    policy, log_is_on = settings.get("maxmemory-policy"), settings.get("appendonly")
    # The volatile-* policies too: they evict the receipts that keep a retry from applying twice.
    if policy not in (None, "noeviction"):
        raise Failure(
            f"this Redis evicts keys when it is full (maxmemory-policy is {policy}), which would "
            "lose runs without any error. Set maxmemory-policy to noeviction, or use a Redis that "
            "is not also a cache",
            transient=False,
        )
    if require_persistence and log_is_on == "no":
        raise Failure(
            "this Redis does not persist its writes (appendonly is no), so a restart would lose "
            "runs. Set appendonly to yes and appendfsync to always. If you accept that loss, or "
            "the service persists in another way, add require_persistence=false to the URL",
            transient=False,
        )
    risk = None
    if policy is None:
        risk = "it does not show its maxmemory-policy, which must be noeviction"
    elif require_persistence and log_is_on is None:
        risk = "it does not show its appendonly, which must be yes"
    elif require_persistence and settings.get("appendfsync", "always") != "always":
        risk = f"appendfsync is {settings['appendfsync']}, not always"
    if risk and server not in _warned:
        _warned.add(server)
        log.warning("Redis at %s may lose committed work: %s", server, risk)


def _settings(command: Callable[..., Any]) -> dict[str, str]:
    """Managed servers often forbid CONFIG or hide some of its settings, and allow INFO."""
    settings = {}
    with contextlib.suppress(redis.ResponseError):
        info = dict(re.findall(r"(\w+):(\S+)", command("INFO").decode(errors="replace")))
        if "maxmemory_policy" in info:
            settings["maxmemory-policy"] = info["maxmemory_policy"]
        if "aof_enabled" in info:
            settings["appendonly"] = "no" if info["aof_enabled"] == "0" else "yes"
    with contextlib.suppress(redis.ResponseError):
        reply = command("CONFIG", "GET", "appendonly", "appendfsync", "maxmemory-policy")
        words = [word.decode() for word in reply]
        settings.update(zip(words[::2], words[1::2], strict=True))
    return settings

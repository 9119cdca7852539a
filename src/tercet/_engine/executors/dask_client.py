"""Recognising and pickling a Dask client. Dask is not imported here unless the user has done so."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def is_dask(executor: object) -> bool:
    """Whether this is a Dask client, or what its `get_executor` gives."""
    distributed = sys.modules.get("distributed")
    return distributed is not None and isinstance(
        executor, distributed.Client | distributed.cfexecutor.ClientExecutor
    )


def client_of(executor: Any) -> tuple[Any, dict[str, Any]]:
    """The client, and the options given to `get_executor`."""
    if isinstance(executor, sys.modules["distributed"].Client):
        return executor, {}
    return executor._client, executor._kwargs


def reduce(executor: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    client, options = client_of(executor)
    return _reconnect, (client.scheduler.address, None if client is executor else options)


def _reconnect(address: str, options: dict[str, Any] | None) -> Any:
    import distributed

    client: Any = distributed.get_client(address)
    return client if options is None else client.get_executor(**options)

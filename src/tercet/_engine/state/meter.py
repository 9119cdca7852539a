"""What the engine reports for metrics. It measures nothing until it is given a `Meter`."""

from __future__ import annotations

from typing import Protocol


class Meter(Protocol):
    """Its methods may be called from any thread."""

    def attempt_ended(self, task: str, seconds: float | None, has_failed: bool) -> None:
        """`seconds` is None if the body never began."""

    def run_ended(self, workflow: str, status: str) -> None: ...

    def commit_ended(self, seconds: float, error: Exception | None) -> None: ...

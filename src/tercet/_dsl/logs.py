"""Logging failures, and marking every log record with the run and the task that it is about.

A failure is logged from its stored form, which leaves out hidden values. So its traceback is part
of the message: as `exc_info`, the exception itself would reach the handlers.

If the program has not set up logging, Python prints each warning to standard error. A failure that
is about to be raised to the program would then be shown three times, so those are left out.
"""

from __future__ import annotations

import logging
import re
from typing import Any

from tercet._dsl.context import CURRENT
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import DEADLINE, Kind

FAILURES = logging.getLogger("tercet.failures")
_log = logging.getLogger("tercet")

#: A placeholder in a message, and the word before it.
_PLACEHOLDER = re.compile(r"(?:(\w+) )?%[\d.]*[a-z]")


def log_failed_attempt(
    run_id: str, task: str, attempt: int, error: Json, delay: float | None
) -> None:
    """`delay` is the time until the next attempt, if there is to be one. `run_id` may be empty."""
    has_handlers = FAILURES.hasHandlers()
    if FAILURES.isEnabledFor(logging.WARNING) and (has_handlers or delay is not None):
        about, names = ("Task %r of run %r", (task, run_id)) if run_id else ("Task %r", (task,))
        plan = "" if delay is None else f", and is tried again in {delay:.1f} s"
        cause = _cause(error, in_full=has_handlers)
        FAILURES.warning(f"{about} failed in attempt %d%s: %s", *names, attempt, plan, cause)


def log_failed_clean_up(run_id: str, task: str, error: Json) -> None:
    """Nobody is given this error, since the run's caller has left."""
    FAILURES.error("Task %r of run %r failed as it cleaned up: %s", task, run_id, _cause(error))


def log_failed_run(run_id: str, workflow: str, error: Json, is_awaited: bool) -> None:
    """`is_awaited` says that the error is about to be raised to a caller or a parent."""
    if FAILURES.isEnabledFor(logging.ERROR) and (FAILURES.hasHandlers() or not is_awaited):
        FAILURES.error("Run %r of %s failed: %s", run_id, workflow, _cause(error))


def log_ended_run(run_id: str, workflow: str, kind: Kind, data: Json) -> None:
    """For a run that has completed or been cancelled, with the data of its last entry."""
    why = ", because its deadline passed" if kind is Kind.CANCELLED and data == DEADLINE else ""
    _log.info(f"Run %r of %s %s{why}", run_id, workflow, kind)


def _cause(error: Json, in_full: bool = True) -> str:
    text = codec.format_error(error) if in_full else codec.describe_error(error)
    # A handler that writes UTF-8 would lose a whole record that has a lone surrogate.
    return text.encode(errors="backslashreplace").decode()


def _subject(record: logging.LogRecord) -> tuple[Any, Any]:
    """The id of the run that a record is about, and the name of the task."""
    if str(record.name).partition(".")[0] != "tercet":
        context = CURRENT.get()
        return (context.shared.run_id or None, context.task_name) if context else (None, None)
    # The engine may act for one run in the context of another's task. So tercet's own messages are
    # about whatever they name with "run %r" and "task %r".
    words = _PLACEHOLDER.findall(str(record.msg).lower())
    named = dict(zip(words, record.args or (), strict=False))
    return named.get("run"), named.get("task")


def _mark_records() -> None:
    make = logging.getLogRecordFactory()

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        # With a prefix, since `extra={"run_id": ...}` raises if the record has that attribute.
        record.tercet_run_id, record.tercet_task = _subject(record)
        return record

    logging.setLogRecordFactory(make_record)


# On import, so that a format which names the attributes works for every record.
_mark_records()

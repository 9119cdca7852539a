"""Exit codes, and which error leads to which."""

from __future__ import annotations

import enum
import re

import click

from tercet import _errors as errors


class Exit(enum.IntEnum):
    OK = 0
    #: The workflow or the handler raised.
    FAILED = 1
    USAGE = 2
    NOT_FOUND = 3
    #: The store cannot be used, or a journal is damaged.
    STORE = 4
    #: The run is held, or does not replay.
    HELD = 5
    CANCELLED = 6
    #: The run's state does not allow it.
    REFUSED = 7
    TIMEOUT = 8
    INTERRUPTED = 130
    BROKEN_PIPE = 141


#: By the status of a run that a command has waited for.
OUTCOMES = {"failed": Exit.FAILED, "held": Exit.HELD, "cancelled": Exit.CANCELLED}

_CODES: dict[type[Exception], Exit] = {
    errors.RunNotFound: Exit.NOT_FOUND,
    errors.UnknownName: Exit.NOT_FOUND,
    errors.StoreError: Exit.STORE,
    errors.JournalError: Exit.STORE,
    errors.NondeterminismError: Exit.HELD,
    errors.NotDurableError: Exit.HELD,
    errors.RunHeld: Exit.HELD,
    errors.RunCancelled: Exit.CANCELLED,
    errors.RunConflict: Exit.REFUSED,
    errors.RunBusy: Exit.REFUSED,
    errors.RunFinished: Exit.REFUSED,
    errors.ChannelClosed: Exit.REFUSED,
    errors.UsageError: Exit.REFUSED,
    errors.TercetError: Exit.USAGE,
}


class CommandFailed(Exception):
    """Ends a command with a message."""

    def __init__(self, message: str, code: Exit = Exit.USAGE, kind: str = "InvalidArgument"):
        super().__init__(message)
        self.code = code
        self.kind = kind


def as_failure(error: BaseException) -> CommandFailed | None:
    """The message and exit code for an error, or None if the error is a bug in tercet."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, CommandFailed):
        return error
    if isinstance(error, KeyboardInterrupt):
        return CommandFailed("Interrupted.", Exit.INTERRUPTED, "KeyboardInterrupt")
    if isinstance(error, MemoryError):
        return CommandFailed("There is not enough memory for this input.", kind="MemoryError")
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        hint = f"\nSee `{context.command_path} --help`." if context else ""
        return CommandFailed(error.format_message() + hint)
    code = next((_CODES[cls] for cls in type(error).__mro__ if cls in _CODES), None)
    return (
        None if code is None else CommandFailed(in_commands(str(error)), code, type(error).__name__)
    )


def in_commands(message: str) -> str:
    """The library's advice, as it is typed in a shell."""
    message = re.sub(r"`run\.fork\(at=(\d+)\)`", r"`tercet fork --at \1`", message)
    message = message.replace("with `deadline=`", "with --deadline")
    message = message.replace("call `run.cancel(force=True)`", "use `tercet cancel --force`")
    return re.sub(r"([Cc])all `run\.retry\(\)`", _use_retry, message)


def _use_retry(match: re.Match[str]) -> str:
    return f"{'U' if match[1] == 'C' else 'u'}se `tercet retry`"

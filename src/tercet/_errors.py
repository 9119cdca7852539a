"""Every error that tercet raises.

Each derives from `TercetError` and from the builtin that a caller would expect. All take just a
message, so that any process can rebuild one from a journal.
"""


class TercetError(Exception):
    """The base of tercet's own errors."""


class UsageError(TercetError, RuntimeError):
    """A call was made in a place where it cannot work."""


class InvalidArgument(TercetError, ValueError):
    """An option, name or id is not acceptable."""


class NotDurableError(TercetError, RuntimeError):
    """Workflow code did something that a replay could not repeat, such as I/O. The run is held."""


class NondeterminismError(TercetError, RuntimeError):
    """In a replay, the code did not do what the journal recorded. The run is held."""


class RunHeld(TercetError, RuntimeError):
    """A run is held because it keeps killing its process, or a held run cannot be cancelled safely.

    Mend the cause and call `Run.retry`, or end the run with `Run.cancel(force=True)`.
    """


class CodecError(TercetError, TypeError, ValueError):
    """A value cannot be stored, or does not fit its type."""


class LimitExceeded(TercetError, ValueError):
    """A value or a run is larger than one of `tercet.limits` allows."""


class TaskFailed(TercetError, RuntimeError):
    """Raised in place of a stored exception whose own class cannot be rebuilt."""


class TaskTimeout(TercetError, TimeoutError):
    """An attempt took longer than its task's `timeout`."""


class TaskInterrupted(TercetError, RuntimeError):
    """A task was cut short, and cannot safely go on.

    Either it is `at_most_once`, and may or may not have had its effect. Or it had begun to clean up
    after an error, and did not meet that error when it ran again.
    """


class RunCancelled(TercetError, RuntimeError):
    """The run was cancelled, so it has no result."""


class DeadlineExceeded(RunCancelled):
    """The run was cancelled because the `deadline` that it was started with had passed."""


class RunNotFound(TercetError, LookupError):
    """The store has no run with this id."""


class RunConflict(TercetError, ValueError):
    """A run id or a call id has already been used for something else, or with other arguments."""


class RunBusy(TercetError, RuntimeError):
    """A run with the same key has not ended, or a graph's thread is busy with another call."""


class RunFinished(TercetError, RuntimeError):
    """The run has ended, so it takes no more messages or calls."""


class ChannelClosed(TercetError, EOFError):
    """A send on a closed channel, or a receive on one that is closed and empty."""


class UnknownName(TercetError, LookupError):
    """The run has no such channel, question or handler."""


class StoreError(TercetError, OSError):
    """The store cannot be opened, read or written."""


class JournalError(TercetError, ValueError):
    """A journal is damaged, or comes from a newer tercet."""


def involves(error: BaseException, kind: type[BaseException]) -> bool:
    """Whether the error is of this kind, or is a group with such a member."""
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(kind) is not None
    return isinstance(error, kind)

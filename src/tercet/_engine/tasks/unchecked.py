"""Recognising a task body's calls whose arguments are not compared, when the body runs again.

These are calls of a task with `check_args=False`, and of a graph. If one branch makes them all,
their order tells them apart. Concurrent branches may come in another order next time, so there only
equal arguments do. A call that is recognised in neither way counts as new, and `TaskContext` holds
the run if that leaves a recorded call unclaimed. Order is not enough for a graph whose input has
changed, unless a person has been asked a question since, whose answer is about the earlier input.

What is known of a call is stored as its `Call.reference`: a letter for the branch that made it, and
a fingerprint of its arguments, with a question mark if some could not be dumped. For a graph,
the fingerprint starts with one of the input alone and a plus sign.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.commands import Invocation, RunTask
from tercet._journal.entries import Call


class Branch(enum.StrEnum):
    #: The body itself.
    ROOT = "r"
    #: A branch that the rest of the body was waiting for.
    ONLY = "o"
    CONCURRENT = "c"


class Reference(NamedTuple):
    branch: str
    arguments: str

    @classmethod
    def of(cls, command: Invocation, branch: Branch) -> Reference:
        if branch is Branch.ROOT and isinstance(command, RunTask):
            return cls(branch, "")
        args, kwargs = command.unpack()
        dumped = [_dump(each) for each in (*args, *(kwargs[name] for name in sorted(kwargs)))]
        text = codec.ordered_text([sorted(kwargs), [data for data, _ in dumped]])
        is_whole = all(is_whole for _, is_whole in dumped)
        arguments = codec.ordered_fingerprint(text) + ("" if is_whole else "?")
        if not isinstance(command, RunTask):
            arguments = f"{codec.ordered_fingerprint(codec.ordered_text(dumped[0][0]))}+{arguments}"
        return cls(branch, arguments)

    def __str__(self) -> str:
        return self.branch + self.arguments

    @property
    def is_whole(self) -> bool:
        return not self.arguments.endswith("?")

    def has_other_input_than(self, recorded: Call) -> bool:
        """Whether both are calls of a nested workflow, and their inputs differ."""
        before, plus, _ = recorded.reference[1:].partition("+")
        return bool(plus) and before != self.arguments.partition("+")[0]

    def follows_order_of(self, recorded: Call) -> bool:
        """Whether it may be taken for the recorded call because it comes at the same place."""
        # Version 1 of the journal recorded nothing, and went by order alone.
        return not recorded.reference or recorded.reference[0] == self.branch != Branch.CONCURRENT


def _dump(value: object) -> tuple[Json, bool]:
    try:
        return codec.dump(value, Any, codec.NOT_STORED), True
    except (CodecError, LimitExceeded):
        return type(value).__qualname__, False


class ByArguments:
    """The ids of one body's unchecked calls, by their stem and their arguments."""

    def __init__(self, recorded: Iterable[Call]) -> None:
        self._ids: dict[tuple[str, str], dict[str, None]] = {}
        for call in recorded:
            self.add(call.id, call.reference[1:])

    def add(self, call_id: str, arguments: str) -> None:
        if arguments:
            self._ids.setdefault((call_id.rpartition(".")[0], arguments), {})[call_id] = None

    def find(self, stem: str, reference: Reference) -> Sequence[str]:
        return list(self._ids.get((stem, reference.arguments), ()))

"""Commands: what workflow code and task bodies ask the engine to do.

Commands are never stored. They may hold live objects, because a replay makes them anew; the journal
keeps only each one's `Call`, to check that it is the same. Values in them are already dumped, so
that later changes to the caller's objects do not reach them.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import attrs

from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import CONTINUABLE, Call
from tercet._records import frozen

#: Update and query requests arrive on this channel. Users' channel names cannot start with "$".
REQUESTS = "$calls"


@frozen
class Command:
    kind: ClassVar[str]
    #: Whether cancelling takes effect at once. Otherwise the caller waits for an outcome.
    abortable: ClassVar[bool] = False

    name: str
    #: The dumped values that a replay must repeat, or None if nothing is compared.
    arguments: Json

    def fingerprint(self) -> str:
        """Identifies the arguments in ids and keys, where a dict's order does not count."""
        return "" if self.arguments is None else codec.fingerprint(self.arguments)

    def preview(self) -> str:
        return "" if self.arguments is None else codec.preview(self.arguments)

    def write_failure_note(self, task_call: Any) -> Json:
        """What to journal, if anything, with a failed attempt or the cancellation of a task."""
        return None

    def read_failure_note(self, note: Json) -> None:
        """The caller is about to get an error, or in a workflow a cancellation, with this note."""

    def record(self, call_id: str) -> Call:
        return self._record(call_id, "", "")

    def _record(self, call_id: str, scope: str, home: str) -> Call:
        if self.arguments is None:
            return Call(call_id, self.kind, self.name, "", "", scope, home)
        (text, fingerprint), preview = self._ordered(), self.preview()
        sketch = codec.sketch(text) if preview.endswith("...") else ""
        return Call(call_id, self.kind, self.name, fingerprint, preview, scope, home, sketch)

    def _ordered(self) -> tuple[str, str]:
        """The text of what is compared, and its fingerprint."""
        text = codec.ordered_text(self._compared())
        return text, codec.ordered_fingerprint(text)

    def _fits(self, recorded: str) -> bool:
        return codec.fits_fingerprint(self._compared(), recorded)

    def _compared(self) -> Json:
        return self.arguments

    def matches(self, recorded: Call) -> bool:
        """Whether this is the call that was recorded."""
        if self.name != recorded.name or self.kind != recorded.kind:
            return False
        if self.arguments is None:
            return not recorded.fingerprint
        return self._fits(recorded.fingerprint)

    def difference(self, recorded: Call) -> str:
        """Where the arguments first differ from those of a recorded call, if that can be told."""
        if self.arguments is None:
            return ""
        found = codec.first_difference(self._compared(), recorded.sketch)
        places = [f"{self._spell(path)} = {shown}" for path, shown in found if self._spell(path)]
        if len(places) > 3:
            return f"somewhere from {places[0]} to {places[-1]}"
        return " or ".join(places)

    def _spell(self, path: Sequence[str]) -> str:
        return "value" + "".join(path[1:] if len(self.arguments) == 1 else path)


@frozen
class Shown(Command):
    """The emits and the ids of questions in one step of a workflow.

    `name` is a digest of the workflow's code. This command is never carried out. It is recorded as
    a marker, so that a replay can compare it.
    """

    kind = "shown"

    def _spell(self, path: Sequence[str]) -> str:
        return "shown" + "".join(path)


@frozen
class Invocation(Command):
    """A command whose `arguments` are `[args, kwargs]`, or None if they go only by `reference`."""

    #: The `Task` or the `Workflow`.
    target: Any
    reference: tuple[tuple[Any, ...], dict[str, Any]] | None = None

    @property
    def is_unchecked(self) -> bool:
        """Whether the input is passed by `reference` alone, so that a replay cannot compare it."""
        return (
            self.reference is not None
            and self.arguments in (None, [[], {}])
            and any(self.reference)
        )

    def preview(self) -> str:
        if self.arguments is None:
            return ""
        args, kwargs = self.arguments
        text = codec.preview([*args, kwargs] if kwargs else args)
        return text[1:].removesuffix("]")

    def record(self, call_id: str) -> Call:
        return self._record(call_id, "", self.target._home)

    def _compared(self) -> Json:
        args, kwargs = self.arguments
        if len(kwargs) < 2 or self.target._signature.sees_keyword_order:
            return self.arguments
        return [args, dict(sorted(kwargs.items()))]

    def matches(self, recorded: Call) -> bool:
        return super().matches(recorded) and not self.is_for_namesake(recorded)

    def is_for_namesake(self, recorded: Call) -> bool:
        """Whether the recorded call was to another task or workflow of the same name."""
        return recorded.home != self.target._home and bool(self.target._is_namesake(recorded.home))

    def _spell(self, path: Sequence[str]) -> str:
        if len(path) < 2:
            return ""
        name = path[1].strip("[']")
        if path[0] == "[0]" and name.isdecimal():
            name = self.target._signature.name_at(int(name))
        return name + "".join(path[2:])

    def unpack(self) -> tuple[Sequence[Any], dict[str, Any]]:
        args, kwargs = self.reference or codec.load(self.arguments)
        return args, kwargs


@frozen
class RunTask(Invocation):
    kind = "task"

    def record(self, call_id: str) -> Call:
        scope = self.scope(call_id)
        return self._record(call_id, "" if scope is call_id else scope, self.target._home)

    def scope(self, call_id: str) -> str:
        """The prefix of the ids of the calls that the task's body makes."""
        if self.target.key is None:
            return call_id
        owner, slash, _ = call_id.rpartition("/")
        return f"{owner}{slash}{root_scope_of(self.target.key)}"


@frozen(kw_only=True)
class RunTaskWithLists(RunTask):
    """A call with long lists that earlier calls had too, which need little work again."""

    known: codec.KnownLists

    def fingerprint(self) -> str:
        return self.known.fingerprint(self.arguments)

    def _ordered(self) -> tuple[str, str]:
        return self.known.ordered(self._compared())

    def _fits(self, recorded: str) -> bool:
        return self.known.fits_fingerprint(self._compared(), recorded)

    def unpack(self) -> tuple[Sequence[Any], dict[str, Any]]:
        args, kwargs = self.known.load(self.arguments)
        return args, kwargs


@frozen
class RunWorkflow(Invocation):
    """A workflow called from a task. It gets a machine of its own, in the same journal."""

    kind = "workflow"


@frozen(kw_only=True)
class Spawn(Invocation):
    kind = "spawn"

    run_id: str | None
    queue: str | None
    executor: Any
    detach: bool
    #: The other options of the start. A replay does not compare them.
    options: dict[str, Any] = attrs.Factory(dict)
    #: The part of `arguments` that a replay compares. Giving this makes the spawn `CONTINUABLE`:
    #: its child is continued, and not started afresh, when the parent is retried.
    identity: Json = None
    #: The child that this one is to continue, if the parent's code knows of one.
    after: str | None = None
    #: The live child that this spawn had made before its parent restarted. No other is created.
    kept: str | None = None

    def record(self, call_id: str) -> Call:
        if self.identity is None:
            return super().record(call_id)
        fingerprint = codec.ordered_fingerprint(codec.ordered_text(self.identity))
        return Call(call_id, "spawn", self.name, fingerprint, self.preview(), reference=CONTINUABLE)

    def matches(self, recorded: Call) -> bool:
        if recorded.reference != CONTINUABLE:
            return super().matches(recorded)
        return self.name == recorded.name and codec.fits_fingerprint(
            self.identity, recorded.fingerprint
        )


@frozen
class Messages:
    """At least `count` messages on a channel."""

    channel: str
    count: int = 1
    max_count: int = 1
    hint: Any = Any
    where: Callable[[Any], object] | None = None


@frozen(eq=False)
class After:
    """A time, in seconds from the start of the wait or, if `absolute`, from the epoch."""

    seconds: float
    absolute: bool = False


@frozen
class ChildEnd:
    run_id: str


Condition: TypeAlias = Messages | After | ChildEnd


@frozen
class Wait(Command):
    kind = "wait"
    abortable = True

    conditions: Sequence[Condition]
    all: bool = False


@frozen
class Ask(Command):
    """`arguments` holds the payload, in a list."""

    kind = "ask"
    abortable = True

    hint: Any
    question_id: str | None


@frozen
class SendMessage(Command):
    """A send within the run. `name` is the channel, and `arguments` holds the value, in a list."""

    kind = "send"
    abortable = True

    capacity: int | None


@frozen
class SendTo(Command):
    """A send to another run. `arguments` are its id and the value; with no value, a close."""

    kind = "send"

    capacity: int | None


@frozen
class CancelRun(Command):
    """`name` is the run's id."""

    kind = "cancel"

    #: Whether the call lasts until the run has ended, unless nobody is there to execute that run.
    waits: bool = False


@frozen
class Reply(Command):
    """The answer to the update request `name`."""

    kind = "reply"

    outcome: Json


@frozen
class Restart(Command):
    kind = "restart"
    abortable = True

    keep_history: bool


def digest(*parts: str, size: int = 5) -> str:
    """A short name for these strings, in hexadecimal."""
    text = "\0".join(parts).encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=size).hexdigest()


# A keyed call's scope is needed when the call is recorded, and again when it begins.
@functools.lru_cache(maxsize=64)
def root_scope_of(key: str) -> str:
    """The scope of a task with this key, if the run's own workflow calls it."""
    return f"@{digest(key)}"

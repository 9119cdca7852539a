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
from tercet._journal.entries import Call

#: Update and query requests arrive on this channel. Users' channel names cannot start with "$".
REQUESTS = "$calls"


@attrs.frozen
class Command:
    kind: ClassVar[str]
    #: Whether cancelling takes effect at once. Otherwise the caller waits for an outcome.
    abortable: ClassVar[bool] = False

    name: str
    #: What must be the same in a replay, or None.
    arguments: Json

    def fingerprint(self) -> str:
        return "" if self.arguments is None else codec.fingerprint(self.arguments)

    def preview(self) -> str:
        return "" if self.arguments is None else codec.preview(self.arguments)

    def record(self, call_id: str) -> Call:
        return Call(call_id, self.kind, self.name, self.fingerprint(), self.preview())


@attrs.frozen
class Invocation(Command):
    """A command whose `arguments` are `[args, kwargs]`, or None if they go only by `reference`."""

    #: The `Task` or the `Workflow`.
    target: Any
    reference: tuple[tuple[Any, ...], dict[str, Any]] | None = None

    def preview(self) -> str:
        if self.arguments is None:
            return ""
        args, kwargs = self.arguments
        text = codec.preview([*args, kwargs] if kwargs else args)
        return text[1:].removesuffix("]")

    def unpack(self) -> tuple[Sequence[Any], dict[str, Any]]:
        args, kwargs = self.reference or codec.load(self.arguments)
        return args, kwargs


@attrs.frozen
class RunTask(Invocation):
    kind = "task"

    def record(self, call_id: str) -> Call:
        scope = self.scope(call_id)
        keyed = "" if scope is call_id else scope
        return Call(call_id, "task", self.name, self.fingerprint(), self.preview(), keyed)

    def scope(self, call_id: str) -> str:
        """What the calls made by the task's body are journaled under."""
        if self.target.key is None:
            return call_id
        owner, slash, _ = call_id.rpartition("/")
        return f"{owner}{slash}@{_key_digest(self.target.key)}"


@attrs.frozen
class RunWorkflow(Invocation):
    """A workflow called from a task. It gets a machine of its own, in the same journal."""

    kind = "workflow"


@attrs.frozen(kw_only=True)
class Spawn(Invocation):
    kind = "spawn"

    run_id: str | None
    queue: str | None
    executor: Any
    detach: bool


@attrs.frozen
class Messages:
    """At least `count` messages on a channel."""

    channel: str
    count: int = 1
    max_count: int = 1
    hint: Any = Any
    where: Callable[[Any], object] | None = None


@attrs.frozen(eq=False)
class After:
    """A time, in seconds from the start of the wait or, if `absolute`, from the epoch."""

    seconds: float
    absolute: bool = False


@attrs.frozen
class ChildEnd:
    run_id: str


Condition: TypeAlias = Messages | After | ChildEnd


@attrs.frozen
class Wait(Command):
    kind = "wait"
    abortable = True

    conditions: Sequence[Condition]
    all: bool = False


@attrs.frozen
class Ask(Command):
    """`arguments` holds the payload, in a list."""

    kind = "ask"
    abortable = True

    hint: Any
    question_id: str | None


@attrs.frozen
class Send(Command):
    """A send within the run. `name` is the channel, and `arguments` holds the value, in a list."""

    kind = "send"
    abortable = True

    capacity: int | None


@attrs.frozen
class SendTo(Command):
    """A send to another run. `arguments` are its id and the value; with no value, a close."""

    kind = "send"

    capacity: int | None


@attrs.frozen
class CancelRun(Command):
    """`name` is the run's id."""

    kind = "cancel"


@attrs.frozen
class Reply(Command):
    """The answer to the update request `name`."""

    kind = "reply"

    outcome: Json


@attrs.frozen
class Restart(Command):
    kind = "restart"
    abortable = True

    keep_history: bool


def digest(*parts: str, size: int = 5) -> str:
    """A short name for these strings, in hexadecimal."""
    text = "\0".join(parts).encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=size).hexdigest()


#: A keyed call's scope is needed when the call is recorded, and again when it begins.
_key_digest = functools.lru_cache(maxsize=64)(digest)

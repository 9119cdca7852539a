"""Keeping a call that is cut short from making its changes to `deps` twice.

A call that finishes records all that has changed, and so also what parallel calls have changed so
far. With that it records *notes* on which changes those are, or may be.

A change made between two `await`s of a call's body is that call's own, and is undone before the
body starts again. A change from a thread or from another asyncio task could be any call's. If the
body then makes one like it, the change may have been doubled, and the agent fails. But a body that
has raised an error has run to its end, so such a change just stays, as it would in plain Python.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
import types
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from tercet.integrations._calls import Body
from tercet.integrations._edits import Edit, EditFinder, undo
from tercet.integrations._threads import THREAD
from tercet.integrations._watcher import Watcher

T = TypeVar("T")
#: Its number, the calls that may have made a change, that change's `Edit.kind`, and its
#: `Edit.stored` if it can be undone. With no kind, it says that the call's own edits were undone.
Note: TypeAlias = list[Any]

#: The kind of a note which says that the call's body has raised an error.
_RAISED = "raised"
#: How many values one attempt may look at between its `await`s. Later changes count as anyone's.
_MOST_VALUES = 200_000
#: The calls that this code is part of.
_CALLS = contextvars.ContextVar[tuple[str, ...]]("calls that may make changes", default=())


class UnfinishedCalls:
    """The calls that may change one object, and have not finished. Any thread may use it."""

    def __init__(self, root: object) -> None:
        self._root = root
        self._lock = threading.RLock()
        self._finder = EditFinder(root)
        #: The notes that this process has made, and how many of them each watcher is past.
        self._log: list[Note] = []
        self._places: weakref.WeakKeyDictionary[Watcher, int] = weakref.WeakKeyDictionary()
        self._count = 0
        #: By call and then by number, the notes on its attempts that were cut short or are running.
        self._notes: dict[str, dict[int, Note]] = {}
        self._begun: set[str] = set()
        #: By running call, the kind of each change that it may have made, and where that was.
        self._running: dict[str, dict[str, str]] = {}
        self._watchers: dict[str, Watcher] = {}
        self._in_threads: set[str] = set()
        #: By call, how many calls of its sub-agents are running.
        self._inner: Counter[str] = Counter()
        #: The call whose body is between two `await`s.
        self._stepping = ""

    def load(self, notes: Iterable[Note]) -> None:
        with self._lock:
            for note in notes:
                self._count = max(self._count, note[0])
                for call in set(note[1]) - self._begun:
                    self._notes.setdefault(call, {})[note[0]] = note

    def has_notes(self, call: str) -> bool:
        return call in self._notes

    def watcher_in_use(self) -> Watcher | None:
        """The watcher of a parallel call that has made changes, which a new watcher would miss."""
        with self._lock:
            self._look()
            others = (call for call, made in self._running.items() if made)
            return next((self._watchers[each] for each in others if each not in _CALLS.get()), None)

    def follow(self, watcher: Watcher) -> None:
        """A new watcher records only later changes, and so only later notes."""
        with self._lock:
            if watcher not in self._places:
                self._look()
                self._places[watcher] = len(self._log)

    def take(self, watcher: Watcher, keep: bool) -> list[Note]:
        """The notes to record with the changes that `watcher` has just given.

        With `keep`, the next `take` gives them too.
        """
        with self._lock:
            self._look()
            notes = self._log[self._places[watcher] :]
            if not keep:
                self._places[watcher] = len(self._log)
            return [
                [number, unfinished, *rest]
                for number, calls, *rest in notes
                if (unfinished := [each for each in calls if each in self._notes])
            ]

    @contextlib.contextmanager
    def ignoring(self) -> Iterator[None]:
        """Around changes that are no call's own, such as those of a replay."""
        with self._lock:
            self._look()
            yield
            if self._running:
                self._finder.reset()

    async def run(self, call: str, body: Body[T], watcher: Watcher) -> tuple[T, str]:
        """Run an attempt. Returns its result, and the place of a change that may be doubled."""
        outer = _CALLS.get()
        with self._lock:
            self._look()
            doubtful = self._undo(call)
            # A needless reset would hide what a running call's thread has changed since the look.
            if call in self._notes or not self._running:
                self._finder.reset()
            self._running[call] = made = dict[str, str]()
            self._watchers[call] = watcher
            self._inner.update(outer)
            if THREAD.get() is not None:
                self._in_threads.add(call)
        token, has_returned, has_raised = _CALLS.set((*outer, call)), False, False
        try:
            result = await self._in_steps(call, body())
            has_returned = True
        except Exception:
            has_raised = True
            raise
        finally:
            with self._lock:
                self._look()
                del self._running[call], self._watchers[call]
                self._inner.subtract(outer)
                self._in_threads.discard(call)
                if has_returned:
                    self._notes.pop(call, None)
                elif has_raised and call in self._notes:
                    self._note([call], _RAISED, None)
            _CALLS.reset(token)
        return result, next((made[kind] for kind in made if kind in doubtful), "")

    def _undo(self, call: str) -> set[str]:
        """Undo the call's own edits. Returns the kinds of those that it may have left."""
        self._begun.add(call)
        own: list[tuple[str, Any]] = []
        doubtful: set[str] = set()
        for _, (_, _, kind, stored) in sorted(self._notes.get(call, {}).items()):
            if not kind:
                own = []
            elif kind == _RAISED:
                doubtful.clear()
            elif stored:
                own.append((kind, stored))
            else:
                doubtful.add(kind)
        if own:
            self._note([call], "", None)
        while own and undo(self._root, own[-1][1]):
            own.pop()
        for kind, _ in own:
            self._note([call], kind, None)
            doubtful.add(kind)
        return doubtful

    @types.coroutine
    def _in_steps(self, call: str, awaitable: Awaitable[T]) -> Generator[Any, Any, T]:
        """Await a body, and look for changes just before and just after each of its steps."""
        body, is_plain = awaitable.__await__(), call in self._in_threads
        send: Callable[[Any], Any] = body.send
        given, left = None, _MOST_VALUES
        while True:
            left -= self._finder.size
            try:
                with self._step_of(call) if left > 0 else contextlib.nullcontext():
                    awaited = send(given)
            except StopIteration as end:
                result: T = end.value
                return result
            if _awaits_thread(awaitable):
                self._in_threads.add(call)
            try:
                send, given = body.send, (yield awaited)
            except BaseException as error:
                send, given = body.throw, error
            if not is_plain:
                self._in_threads.discard(call)

    @contextlib.contextmanager
    def _step_of(self, call: str) -> Iterator[None]:
        with self._lock:
            self._look()
            self._stepping = call
        try:
            yield
        finally:
            with self._lock:
                self._look()
                self._stepping = ""

    def _look(self) -> None:
        """Note what has changed since the last look."""
        edits: list[Edit] = self._finder.take() if self._running else []
        for edit in edits:
            # A call that waits for its sub-agent's call changes nothing in the meantime.
            calls = [each for each in self._running if not self._inner[each]]
            if self._stepping:
                calls = sorted(self._in_threads.intersection(calls) | {self._stepping})
            is_own = calls == [self._stepping] and self._stepping not in self._in_threads
            self._note(calls, edit.kind, edit.stored if is_own else None)
            for call in calls:
                self._running[call][edit.kind] = edit.where

    def _note(self, calls: list[str], kind: str, stored: Any) -> None:
        self._count += 1
        self._log.append(note := [self._count, calls, kind, stored])
        for call in calls:
            self._notes.setdefault(call, {})[self._count] = note


def _awaits_thread(coroutine: Any) -> bool:
    """Whether it is in asyncio's or anyio's `to_thread`, which runs during other calls' steps."""
    while hasattr(coroutine, "cr_await"):
        if coroutine.__name__ in ("to_thread", "run_sync_in_worker_thread"):
            return True
        coroutine = coroutine.cr_await
    return False

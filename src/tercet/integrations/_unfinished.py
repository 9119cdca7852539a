"""Keeping a call that runs again from making its changes to `deps` twice.

A call that ends records all that has changed, and so also what parallel calls have changed so far.
With that it records *notes* on which changes those are, or may be.

- A change made in a step of a call (see `_stepping`) is its own, and is undone before a retry.
- A change made between steps is *presumed* to be that of the only call that has a thread, and is
  undone too. If the call does not then change that place again, the change is put back.
- Any other change could be one of several calls'. If such a call runs again and makes a change like
  it, that may have been doubled, and the agent fails.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

import attrs

from tercet._forks import fork_safe
from tercet.integrations._calls import Body
from tercet.integrations._edits import ORDER, Edit, EditFinder, adds, redo, spot_of, undo
from tercet.integrations._snapshots import place_of
from tercet.integrations._stepping import Stepper
from tercet.integrations._threads import THREAD
from tercet.integrations._watcher import Watcher

T = TypeVar("T")
#: Its number, the calls that may have made a change, that change's `Edit.kind`, its `Edit.stored`
#: if it can be undone, and then True if it is only presumed to be that call's. With no kind, it
#: says that the call's own edits were undone.
Note: TypeAlias = list[Any]

#: Precedes the kind of a change that the call could have made only in a thread that is not known.
_UNSEEN = "?"
#: The kind of a note which says that the call has run to an error, with no sign of a thread.
_RAISED = "raised"
#: The kind of a note which says that the call has left a thread running, which may change anything.
_LEFT_THREAD = "thread"
#: How many values one attempt may look at between its steps. After that it counts as a thread.
_MOST_VALUES = 200_000
#: The calls that this code is part of.
_CALLS = contextvars.ContextVar[tuple[str, ...]]("calls that may make changes", default=())


@attrs.define(eq=False)
class _Use:
    """The use of one object by running calls."""

    first_user: UnfinishedCalls
    #: Whether calls that another `UnfinishedCalls` follows, as in another run, have used it too.
    is_shared: bool = False


#: By the id of the object.
_uses = weakref.WeakValueDictionary[int, _Use]()
_uses_lock = fork_safe(threading.Lock())


@attrs.define
class _Attempt:
    watcher: Watcher
    stepper: Stepper
    #: Whether its code runs where its steps do not show it, as a plain function does.
    is_plain: bool
    values_left: int = _MOST_VALUES
    #: By the kind of each change that it may have made, where that was.
    made: dict[str, str] = attrs.Factory(dict)
    #: The `spot_of` each of those changes.
    spots: set[str] = attrs.Factory(set)

    @property
    def is_in_thread(self) -> bool:
        return self.is_plain or bool(self.stepper.in_threads)

    @property
    def may_be_in_thread(self) -> bool:
        return self.is_plain or self.stepper.may_use_threads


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
        self._running: dict[str, _Attempt] = {}
        #: While calls are running, the `_Use` of each object in the root, by its id.
        self._uses: dict[int, _Use] = {}
        #: By call, how many calls of its sub-agents are running, and how many of their nodes.
        self._inner: Counter[str] = Counter()
        self._nodes: Counter[str] = Counter()
        #: The call that is in a step.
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
            others = (each for call, each in self._running.items() if call not in _CALLS.get())
            return next((each.watcher for each in others if each.made), None)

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

    def begin_node(self) -> Callable[[], None]:
        """Until the result is called, changes are not those of the calls that this code is in.

        It is for a node of a sub-agent, which does not run again when those calls do.
        """
        calls = _CALLS.get()

        def count(change: Callable[[Iterable[str]], None]) -> None:
            with self._lock:
                self._look()
                change(calls)

        count(self._nodes.update)
        return lambda: count(self._nodes.subtract)

    async def run(self, call: str, body: Body[T], watcher: Watcher) -> tuple[T, str]:
        """Run an attempt. Returns its result, and the place of a change that may be wrong."""
        outer = _CALLS.get()
        attempt = _Attempt(watcher, Stepper(lambda: self._step_of(call)), THREAD.get() is not None)
        with self._lock:
            self._look()
            doubtful, presumed = self._undo(call)
            # A needless reset would hide what a running call's thread has changed since the look.
            if call in self._notes or not self._running:
                self._finder.reset()
            self._running[call] = attempt
            self._note_uses()
            self._inner.update(outer)
        token, has_returned, has_raised = _CALLS.set((*outer, call)), False, False
        try:
            result = await attempt.stepper.run(body)
            has_returned = True
        except Exception:
            has_raised = True
            raise
        finally:
            with self._lock:
                self._look()
                with self.ignoring() if presumed else contextlib.nullcontext():
                    unclear = self._put_back(call, presumed, attempt.spots)
                del self._running[call]
                self._inner.subtract(outer)
                if not self._running:
                    self._uses = {}
                if has_returned:
                    self._notes.pop(call, None)
                elif attempt.stepper.has_left_a_thread():
                    self._note([call], _LEFT_THREAD, None)
                elif has_raised and call in self._notes and not attempt.may_be_in_thread:
                    self._note([call], _RAISED, None)
            _CALLS.reset(token)
        doubled = (where for kind, where in attempt.made.items() if kind in doubtful)
        return result, next(doubled, unclear)

    def _note_uses(self) -> None:
        with _uses_lock:
            for each in self._finder.holders - self._uses.keys():
                use = self._uses[each] = _uses.setdefault(each, _Use(self))
                use.is_shared |= use.first_user is not self

    def _undo(self, call: str) -> tuple[set[str], list[Note]]:
        """Undo the call's own edits.

        Returns the kinds of those that it may have left, and the presumed ones that are undone.
        """
        self._begun.add(call)
        own: list[Note] = []
        doubtful: set[str] = set()
        unseen: set[str] = set()
        for _, note in sorted(self._notes.get(call, {}).items()):
            kind, stored = note[2:4]
            if not kind:
                own = []
            elif kind == _RAISED:
                unseen.clear()
            elif stored:
                own.append(note)
            else:
                (unseen if kind.startswith(_UNSEEN) else doubtful).add(kind)
        if own:
            self._note([call], "", None)
        undone = []
        while own and undo(self._root, own[-1][3]):
            undone.append(own.pop())
        for note in own:
            self._note([call], note[2], None)
            doubtful.add(note[2])
        return doubtful | unseen, [note for note in reversed(undone) if note[4:]]

    def _put_back(self, call: str, presumed: list[Note], spots: set[str]) -> str:
        """Make the undone edits that the call has not made again, since they may be another's.

        Returns the place of one that may now be wrong. If the edit was the call's own, the call may
        have made it again and taken it back, which only an addition would have outlasted.
        """
        unclear = ""
        for _, _, kind, stored, _ in presumed:
            if kind != ORDER and spot_of(stored) not in spots:
                if is_made := redo(self._root, stored):
                    self._note([call], kind, stored, True)
                if not (is_made and adds(stored)):
                    unclear = place_of(self._root, stored[0])
        return unclear

    @contextlib.contextmanager
    def _step_of(self, call: str) -> Iterator[None]:
        """Look for changes just before and just after a step."""
        attempt, outer = self._running[call], self._stepping
        attempt.values_left -= self._finder.size
        if attempt.values_left < 0:
            attempt.is_plain = True
            yield
            return
        with self._lock:
            self._look()
            self._stepping = call
        try:
            yield
        finally:
            with self._lock:
                self._look()
                self._stepping = outer

    def _look(self) -> None:
        """Note what has changed since the last look."""
        for edit in self._finder.take() if self._running else ():
            self._attribute(edit)

    def _attribute(self, edit: Edit) -> None:
        # A call that waits for its sub-agent changes nothing in the meantime.
        free = {
            call: attempt
            for call, attempt in self._running.items()
            if not (self._nodes[call] or (self._inner[call] and call != self._stepping))
        }
        stepping = self._stepping if self._stepping in free else ""
        likely = [
            call
            for call, each in free.items()
            if call == stepping or (each.is_in_thread if stepping else each.may_be_in_thread)
        ]
        use = self._uses.get(edit.holder)
        is_presumed = not stepping or free[stepping].is_in_thread
        if len(likely) == 1 and not (is_presumed and use and use.is_shared):
            self._note(likely, edit.kind, edit.stored, *[True] * is_presumed)
        elif likely and edit.kind != ORDER:
            self._note(likely, edit.kind, None)
        if edit.kind == ORDER:
            return
        others = [call for call in free if call not in likely]
        if unlikely := [call for call in others if not stepping or free[call].may_be_in_thread]:
            self._note(unlikely, _UNSEEN + edit.kind, None)
        for call in (*likely, *unlikely):
            kinds = [edit.kind] if call in likely else []
            if call != stepping or is_presumed:
                kinds += [_UNSEEN + edit.kind, _LEFT_THREAD]
            free[call].made |= dict.fromkeys(kinds, edit.where)
            if call in likely and edit.stored:
                free[call].spots.add(spot_of(edit.stored))

    def _note(self, calls: list[str], *rest: Any) -> None:
        self._count += 1
        self._log.append(note := [self._count, calls, *rest])
        for call in calls:
            self._notes.setdefault(call, {})[self._count] = note

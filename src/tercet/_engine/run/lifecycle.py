"""The lifecycle of a run on one worker, as a pure state machine. There is no I/O and no loop here.

A loaded run is always in one `Phase`. `TRANSITIONS` lists every `Trigger` that each phase accepts,
and anything else is a bug in the engine. `LoadedRun` fires the triggers and acts on them.

* A run is *live* while it is `ACTIVE` or `IDLE`. Only then does its workflow's code go on.
* A run is *stopped* from `ENDING` or `DRAINING` on, and never becomes live again. Stopping is not
  cancelling: the code is unwound, and nothing that it does meanwhile is journaled.
* A run that ends, is held or is released commits everything before it is `CLOSED`. A failing store
  does not close a run that has been loaded, since that would repeat its tasks.

The phase is private to the worker. What other processes see is the `Status` in the run's row.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping


class _Named(enum.Enum):
    # That of `Enum` is written in Python.
    __hash__ = object.__hash__


class Phase(_Named):
    #: Its journal is being read and replayed.
    LOADING = enum.auto()
    ACTIVE = enum.auto()
    #: It only waits for a message, an answer, a child or a time, so it may be released.
    IDLE = enum.auto()
    #: Its code has called `restart`, and a new machine is being prepared.
    RESTARTING = enum.auto()
    #: Its code has finished, and its last entry is being committed.
    ENDING = enum.auto()
    #: It has been held or released, and keeps its owner until its detached bodies have ended.
    DRAINING = enum.auto()
    #: The commit that frees it for another worker is being made.
    RELEASING = enum.auto()
    CLOSED = enum.auto()


class Trigger(_Named):
    #: Its machine is ready, after a load or a restart.
    READY = enum.auto()
    WENT_IDLE = enum.auto()
    WOKE = enum.auto()
    RESTART = enum.auto()
    #: Its code has returned, raised or been cancelled.
    END = enum.auto()
    #: It cannot go on until someone mends the cause and retries it.
    HOLD = enum.auto()
    #: It has been idle for long enough, or the worker is stopping.
    RELEASE = enum.auto()
    #: It has no detached body left.
    DRAINED = enum.auto()
    #: Its last commit on this worker has been made.
    COMMITTED = enum.auto()
    #: Another worker owns it.
    FENCED = enum.auto()
    #: The store failed while it was being loaded.
    UNREADABLE = enum.auto()
    #: The engine is closing, and cannot wait for the last commit or the detached bodies.
    GIVE_UP = enum.auto()
    #: It is dropped from memory as in a crash, with nothing written.
    ABANDON = enum.auto()


_STOP = {Trigger.HOLD: Phase.DRAINING, Trigger.RELEASE: Phase.DRAINING}
_LOSE = {Trigger.FENCED: Phase.CLOSED, Trigger.ABANDON: Phase.CLOSED}
_FINISH = {Trigger.END: Phase.ENDING, Trigger.RESTART: Phase.RESTARTING}
_GIVE_UP = {Trigger.GIVE_UP: Phase.CLOSED}

TRANSITIONS: Mapping[Phase, Mapping[Trigger, Phase]] = {
    Phase.LOADING: {Trigger.READY: Phase.ACTIVE, Trigger.UNREADABLE: Phase.CLOSED} | _STOP | _LOSE,
    Phase.ACTIVE: {Trigger.WENT_IDLE: Phase.IDLE} | _FINISH | _STOP | _LOSE,
    Phase.IDLE: {Trigger.WOKE: Phase.ACTIVE} | _FINISH | _STOP | _LOSE,
    Phase.RESTARTING: {Trigger.READY: Phase.ACTIVE} | _STOP | _LOSE,
    Phase.ENDING: {Trigger.COMMITTED: Phase.CLOSED} | _GIVE_UP | _LOSE,
    Phase.DRAINING: {Trigger.DRAINED: Phase.RELEASING} | _GIVE_UP | _LOSE,
    Phase.RELEASING: {Trigger.COMMITTED: Phase.CLOSED} | _GIVE_UP | _LOSE,
    Phase.CLOSED: {},
}

_LIVE = (Phase.ACTIVE, Phase.IDLE)
_STOPPED = (Phase.ENDING, Phase.DRAINING, Phase.RELEASING, Phase.CLOSED)


class RunLifecycle:
    """The flags follow from the phase. `fire` stores them, because every step reads them."""

    phase = Phase.LOADING
    is_live = False
    is_stopped = False
    #: Whether the run is live, or was when it stopped. If not, its inbox has not been read.
    is_loaded = False
    #: Whether the run has ended here, and its last entry is committed.
    has_ended = False

    @property
    def is_closed(self) -> bool:
        return self.phase is Phase.CLOSED

    def accepts(self, trigger: Trigger) -> bool:
        return trigger in TRANSITIONS[self.phase]

    def fire(self, trigger: Trigger) -> None:
        """Move to the next phase. Raises `RuntimeError` if this phase does not accept `trigger`."""
        phase = TRANSITIONS[self.phase].get(trigger)
        if phase is None:
            raise RuntimeError(f"a run that is {self.phase.name} cannot take {trigger.name}")
        self.has_ended = self.phase is Phase.ENDING and trigger is Trigger.COMMITTED
        self.phase = phase
        self.is_live = phase in _LIVE
        self.is_stopped = phase in _STOPPED
        if not self.is_stopped:
            self.is_loaded = self.is_live

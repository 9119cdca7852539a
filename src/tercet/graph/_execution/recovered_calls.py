"""The graph call behind a task, which has no `NodeContext` to get its config and context from.

A caller lends its call in `CALLING`. On a worker, a graph's run has the call that was recovered as
it was loaded. Any other run of a thread recovers the call when one of its tasks first asks.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Protocol, TypeAlias, runtime_checkable

from tercet._dsl.context import Context
from tercet.graph._execution.config import CALLING, GraphCall
from tercet.stores._protocol import RunRow, Store


class Outermost(Protocol):
    """The workflow of a graph whose turns hand down their call to their children."""

    @property
    def name(self) -> str: ...

    def recover_call(self, store: Store, row: RunRow) -> GraphCall | None:
        """None if the run is not of a thread. It blocks."""


@runtime_checkable
class EngineTask(Protocol):
    """The context of a task that an engine runs. See `TaskContext`."""

    def stored_run(self) -> tuple[Store, RunRow]: ...

    def relay_while(self, is_relaying: Callable[[], bool]) -> None: ...

    def relay_for(self, author: object, is_relaying: Callable[[], bool]) -> None: ...


_ByName: TypeAlias = "weakref.WeakValueDictionary[str, Outermost]"
#: The graphs that this process serves on each store. An executor serves none, and so it goes by
#: the graphs that it has compiled.
_served: weakref.WeakKeyDictionary[Store, _ByName] = weakref.WeakKeyDictionary()
_compiled: _ByName = weakref.WeakValueDictionary()


def hand_down(workflow: Outermost, store: Store | None = None) -> None:
    by_name = (
        _compiled if store is None else _served.setdefault(store, weakref.WeakValueDictionary())
    )
    by_name[workflow.name] = workflow


def inherited_call(store: Store, row: RunRow) -> GraphCall | None:
    """The call of the turn that a run descends from, if this process has its graph. It blocks."""
    name = row.lane.family
    outermost = _served.get(store, _compiled).get(name) or _compiled.get(name)
    return None if outermost is None else outermost.recover_call(store, row)


def call_behind(context: Context) -> GraphCall | None:
    if (calling := CALLING.get()) is not None:
        return calling[1]
    shared = context.shared
    if shared.graph_call is None and isinstance(context, EngineTask):
        store, row = context.stored_run()
        shared.set_graph_call(inherited_call(store, row) if row.parent else None)
    call: GraphCall | None = shared.graph_call
    return call

"""Which unfinished task bodies are worth running again, so that a cancellation can reach them.

Doing so must neither repeat a task that was cut short, nor be for nothing.
"""

from __future__ import annotations

from tercet._engine.state.call_records import CallRecords
from tercet._errors import RunHeld
from tercet._journal.entries import CONTINUABLE, INPUT_TASK, OUTCOMES, Call

#: Part of the message of `lack_of_context`.
LACKS_CONTEXT = "may have work to undo, and needs its caller's context for that"
_CODE = ("task", "workflow")


def lack_of_context(task: str, run_id: str) -> RunHeld:
    return RunHeld(
        f"Task {task!r} of run {run_id!r} {LACKS_CONTEXT}. Pass that context to "
        "`cancel(config, context=...)`, or with the thread's next input."
    )


def may_clean_up(records: CallRecords, scope: str) -> bool:
    return only_waits(records, scope) and _has_work_to_undo(records, scope)


def is_at_work_with_results(records: CallRecords, scope: str) -> bool:
    return not only_waits(records, scope) and _has_work_to_undo(records, scope)


def _has_work_to_undo(records: CallRecords, scope: str) -> bool:
    """Whether a body, or any code that it is waiting for, has finished a task or a workflow."""
    made = records.scopes.get(scope, {}).values()
    return any(
        each.outcome or _is_in_work_to_undo(records, each.called.calls[0])
        for each in made
        if each.called and each.called.calls[0].kind in _CODE
    )


def _is_in_work_to_undo(records: CallRecords, call: Call) -> bool:
    if call.kind == "task":
        return _has_work_to_undo(records, call.scope or call.id)
    entries = record.entries if (record := records.find(call.id)) else []
    ended = {entry.call for entry in entries if entry.kind in OUTCOMES}
    return any(
        # A graph does not undo its nodes, which have keys. It does cancel a spawned subgraph.
        not (each.scope or each.name == INPUT_TASK)
        if each.id in ended
        else _is_in_work_to_undo(records, each)
        for entry in entries
        for each in entry.calls
        if each.kind in _CODE or each.reference == CONTINUABLE
    )


def only_waits(records: CallRecords, scope: str) -> bool:
    """Whether a body has calls open, and none of them leads to a task that was at work."""
    made = records.scopes.get(scope, {}).values()
    calls = [each.called.calls[0] for each in made if each.called and not each.outcome]
    return bool(calls) and not any(_was_at_work(records, call) for call in calls)


def _was_at_work(records: CallRecords, call: Call) -> bool:
    if call.kind != "workflow":
        return call.kind == "task" and not only_waits(records, call.scope or call.id)
    entries = record.entries if (record := records.find(call.id)) else []
    ended = {entry.call for entry in entries if entry.kind in OUTCOMES}
    calls = (each for entry in entries for each in entry.calls if each.id not in ended)
    return not entries or any(_was_at_work(records, each) for each in calls)

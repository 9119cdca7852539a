"""A turn's open questions as interrupts, and which of them a resume value answers."""

from __future__ import annotations

import difflib
import math
import warnings
from typing import Any, NamedTuple

from tercet._engine.extension import ANSWERS, RunQuestion, StoredRun, TreeStatus, read_messages
from tercet._errors import RunBusy, UnknownName, UsageError
from tercet._journal.codec import Json
from tercet._journal.entries import Kind
from tercet._journal.payloads import Received
from tercet.graph._execution.graph_runner import BREAKPOINT, INTERRUPT_ID, root_of
from tercet.graph._types import UNSET, Interrupt
from tercet.stores._protocol import Store


def is_breakpoint(question: RunQuestion) -> bool:
    return question.id.endswith(BREAKPOINT)


def by_interrupt_id(status: TreeStatus) -> dict[str, RunQuestion]:
    """The open questions of a turn and its descendants, apart from breakpoints.

    The id of a child's own `ask` is not unique in the thread, so its run's id is put in front.
    """
    found = {}
    for each in status.questions:
        is_unique = each.run_id == status.rows[0].id or INTERRUPT_ID.match(each.id)
        if not is_breakpoint(each):
            found[each.id if is_unique else f"{each.run_id}/{each.id}"] = each
    return found


def interrupts_of(status: TreeStatus) -> list[Interrupt]:
    """In the order in which their nodes were triggered."""
    interrupts = [Interrupt(each.payload, id) for id, each in by_interrupt_id(status).items()]
    return sorted(interrupts, key=lambda each: root_of(each.id) or math.inf)


def match_answers(resume: Any, open: dict[str, RunQuestion]) -> dict[RunQuestion, Any]:
    """Which open interrupt gets what. A dict whose keys look like ids is taken as a map of them."""
    if resume is UNSET:
        return {}

    def is_id(key: object) -> bool:
        return isinstance(key, str) and bool(
            key in open
            or INTERRUPT_ID.fullmatch(key)
            or difflib.get_close_matches(key, open, 1, 0.8)
        )

    listing = ", ".join(open) or "none"
    if isinstance(resume, dict) and (any(map(is_id, resume)) or (resume and len(open) > 1)):
        for key in resume:
            if key not in open:
                raise UnknownName(
                    f"There is no open interrupt with the id {key!r}. Open: {listing}."
                )
        return {open[key]: value for key, value in resume.items()}
    if len(open) > 1:
        raise UsageError(
            "There are multiple pending interrupts, so give each answer by its id, as in "
            f"Command(resume={{id: answer}}). Open: {listing}."
        )
    return dict.fromkeys(open.values(), resume)


class Asked(NamedTuple):
    """What a turn and the runs below it have asked."""

    #: The latest answer in its stored form, if there is one.
    last_answer: list[Json]
    has_unanswered: bool


def asked_in(store: Store, run_id: str) -> Asked:
    """It blocks."""
    runs, answers, unanswered = [run_id], list[tuple[float, list[Json]]](), set[tuple[str, str]]()
    for each in runs:
        asked: dict[str, tuple[str, str]] = {}
        for entry in StoredRun.read(store, each, whole=True).entries:
            if entry.kind is Kind.RECEIVED and entry.call in asked:
                answers.append((entry.at, Received(*entry.data).messages))
                unanswered.discard(asked[entry.call])
            for call in (call for call in entry.calls if call.kind == "ask"):
                asked[call.id] = question = each, call.fingerprint
                unanswered.add(question)
        page = store.read(each, messages=0)
        unread = (message for _, message in read_messages(each, page.messages if page else ()))
        answers += [(it.at, [it.value]) for it in unread if it.channel.startswith(ANSWERS)]
        runs += [row.id for row in store.runs(parent=each)]
    answers.sort(key=lambda answer: answer[0])
    return Asked(answers[-1][1] if answers else [], bool(unanswered))


def unused_answer(thread_id: str) -> UsageError:
    return UsageError(
        f"Thread {thread_id!r} has no open interrupt, so this answer was not stored. Another call "
        "may have answered first, or cancelled the turn. Pass a dict as the input to start a new "
        "turn. To go on without an answer, pass None or a Command with no `resume`."
    )


def nothing_to_answer(thread_id: str, run_id: str) -> RunBusy:
    return RunBusy(
        f"Thread {thread_id!r} is busy with run {run_id!r} and has no open interrupt, so this "
        "answer was not stored. Another call may have answered first. Pass None as the input to "
        "wait for the run's next interrupt or its end."
    )


def warn_unused(thread_id: str) -> None:
    warnings.warn(f"Thread {thread_id!r} has no open interrupt to resume.", stacklevel=2)

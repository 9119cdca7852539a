"""A graph's thread as a conversation: for each turn, its messages and its other changes."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from starlette.responses import Response

from tercet import Run
from tercet._engine import extension
from tercet._engine.extension import Outline
from tercet._errors import InvalidArgument, JournalError, UnknownName
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import Origin
from tercet.graph._agents.messages import field_of
from tercet.graph._model.definition import Graph
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.state_classes import ROOT
from tercet.graph._threads.checkpoints import ThreadReader
from tercet.graph._threads.node_history import read_graph_run
from tercet.graph._threads.state_at import dump_values
from tercet.graph._threads.stored import THREAD
from tercet.graph._types import Values
from tercet.server._graph_view import graph_of
from tercet.server._replies import reply, shown
from tercet.server._requests import Exchange
from tercet.server._views.inbox import first_questions, is_asking
from tercet.server._views.messages import is_message, message_view, total_usage
from tercet.server._views.runs import listed
from tercet.stores._protocol import RunRow, Status, Store

_TURNS = 20


class Conversations:
    def __init__(self) -> None:
        self._still_turn: Callable[..., Json] = functools.lru_cache(5 * _TURNS)(_read_turn)

    async def conversation(self, exchange: Exchange) -> Response:
        """A page of the turns of the run's thread, oldest first.

        That is the newest page, the one before the turn `after`, or with `find` the run's own.
        """
        run = await exchange.run("after", "find")
        client, row, query = exchange.client, _row_of_turn(run), exchange.request.query_params
        after = query.get("after")
        if "find" in query:
            newer = await client.list(key=row.key, since=row.created, limit=None)
            earlier_pages = newer[: (len(newer) - 1) // _TURNS * _TURNS]
            after = earlier_pages[-1].id if earlier_pages else None
        found = await client.list(key=row.key, after=after, limit=_TURNS)
        known = [(graph_of(each), extension.row_of(each)) for each in reversed(found)]
        turns = await extension.with_store(
            run, lambda store: [self._turn(graph, store, row) for graph, row in known]
        )
        return reply(
            {
                "thread": row.group.removeprefix(THREAD),
                "turns": turns,
                "after": after,
                "next": found.next,
                "usage": total_usage(each.get("usage") for each in turns),
            }
        )

    async def turn(self, exchange: Exchange) -> Response:
        run = await exchange.run()
        graph, row = graph_of(run), _row_of_turn(run)
        return reply(await extension.with_store(run, lambda store: self._turn(graph, store, row)))

    def _turn(self, graph: Graph | None, store: Store, row: RunRow) -> Json:
        try:
            if graph is None:
                raise UnknownName(
                    f"This server has no graph named {row.lane.workflow!r}, whose code is needed "
                    "to read the thread. Pass its file to `tercet serve`."
                )
            # Only a turn that is at work can change with no change to its row.
            read = (
                _read_turn if row.status in (Status.RUNNING, Status.PENDING) else self._still_turn
            )
            with extension.reporting_damage(row.id):
                turn = read(graph, store, row)
            return listed(row) | turn | (first_questions(store, row) if is_asking(row) else {})
        except (UnknownName, JournalError) as error:
            return listed(row) | {"problem": str(error)}


def _row_of_turn(run: Run[Any]) -> RunRow:
    if not (row := extension.row_of(run)).in_series:
        raise InvalidArgument(f"Run {run.id!r} is not a turn of a thread.")
    return row


def _read_turn(graph: Graph, store: Store, row: RunRow) -> Json:
    graph_run = read_graph_run(graph, store, row)
    entries = graph_run.stored.entries
    about = Outline(row.id, entries).summary(graph_run.stored.row)
    turn = codec.plain(Origin.load(row.id, entries[0].data).arguments[0][1]["turn"])

    # A turn may add a message and remove it again, so each of its checkpoints is looked at.
    checkpoints = ThreadReader(graph, store, row.group).checkpoints(row.id)
    first, last = graph_run.start().graph_state.values, graph_run.values(None)
    states = [first, *(each.thread_state.graph_state.values for each in checkpoints), last]
    added = _added_messages(states)
    before = codec.plain(dump_values(graph, {**first, **{key: [] for key in added}}))
    after = codec.plain(dump_values(graph, {**last, **added}))

    messages = []
    for key in added:
        # A key that the graph hides has text in place of its list.
        if type(plain := after.get(key)) is list:
            del after[key]
            seen = {None, *(_id_of(each) for each in _messages_in(first, key))}
            for message, data in zip(added[key], plain, strict=True):
                is_edit = _id_of(message) is not None and _id_of(message) in seen
                seen.add(_id_of(message))
                messages.append(message_view(data) | {"is_edit": is_edit})
    given = [] if messages else turn.get("input", [])
    changes = [(f"Set {key}", shown(it)) for key, it in after.items() if before.get(key, []) != it]
    if isinstance(graph.schema, FunctionSchema):
        given = [each[graph.schema.key] for each in given]
        changes = [("Result", shown(after[ROOT]))] if row.status is Status.COMPLETED else []
    return {
        "input": shown(given[0] if len(given) == 1 else given) if given else None,
        "is_edit": bool(turn.keys() & {"notes", "edit"}),
        "goes_back_to": _checkpoint_in(turn.get("after")),
        "messages": messages,
        "changes": changes,
        "error": about["error"] or about["held"],
        "usage": about["usage"] or total_usage(it["usage"] for it in messages if not it["is_edit"]),
    }


def _checkpoint_in(position: str | None) -> str | None:
    """The position, if it is a checkpoint that a caller chose, and not the end of a turn."""
    return position if position and position.rpartition(":")[2].lstrip("-").isdecimal() else None


def _id_of(message: Any) -> str | None:
    return None if (id := field_of(message, "id")) is None else str(id)


def _messages_in(values: Values, key: str) -> list[Any]:
    value: Any = values.get(key)
    # This is asked at each checkpoint, so only the two ends are looked at.
    is_chat = isinstance(value, list) and all(map(is_message, value[:1] + value[-1:]))
    return value if is_chat else []


def _added_messages(states: Sequence[Values]) -> dict[str, list[Any]]:
    """For each key that holds messages, those that came or changed from one state to the next."""
    added: dict[str, list[Any]] = collections.defaultdict(list)
    for before, after in itertools.pairwise(states):
        for key, value in after.items():
            if value is not before.get(key) and (messages := _messages_in(after, key)):
                added[key] += _new_items(_messages_in(before, key), messages)
    return added


def _new_items(before: list[Any], after: list[Any]) -> Iterator[Any]:
    unmatched = collections.deque(before)
    for item in after:
        try:
            unmatched.remove(item)
        except ValueError:
            yield item

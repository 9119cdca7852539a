"""Running an agent to its end, with a pause whenever its tools need a person's approval.

The library's loop stops at an approval and gives its state. Its task then ends, so nothing of the
agent is in memory while the question is open. Another task continues from that state.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tercet._journal.codec import Json
from tercet.integrations._calls import ask_approvals, cancelling_once, run_agent
from tercet.integrations._changes import as_at_first, join_sequence, keeping_changes, sharing
from tercet.integrations._delegation import called_by, check_may_wait, delegating_tool, unloading
from tercet.integrations._delta import difference, restore


class Stop(NamedTuple):
    """Where the library's loop has stopped."""

    #: The conversation. Only its difference from the previous state is stored.
    state: Json
    #: Anything else that the integration needs. It is stored as a task's result is.
    value: Any = None
    #: The payloads of the questions to ask. There are none if the agent has finished.
    requests: Sequence[dict[str, Any]] = ()


#: Runs the library's loop from a stop, with the answers to that stop's requests.
Proceed: TypeAlias = Callable[[Stop, list[bool]], Coroutine[Any, Any, Stop]]


async def run_to_end(
    name: str,
    identity: Sequence[object],
    state: Json,
    proceed: Proceed,
    changeable: Sequence[object],
    live: Mapping[str, object],
) -> Stop:
    """Call `proceed`, first from `state`, until it gives a stop that has no requests.

    Args:
        name: The agent's name.
        identity: As for `run_agent`.
        state: The conversation that the caller has passed in.
        proceed: The library's loop.
        changeable: The caller's objects that the agent may change. The first is its `deps`.
        live: As for `run_agent`.
    """

    async def stored(start: Stop, answers: list[bool]) -> dict[str, Any]:
        await join_sequence(changeable[0])
        # When a tool waits for a person, the loop and its MCP sessions have nothing else to do.
        end = await cancelling_once(proceed(start, answers), waits_if_blocked=True)
        delta = difference(start.state, end.state)
        return {"value": end.value, "requests": list(end.requests), "state": delta}

    stop, answers, tool = Stop(state), list[bool](), delegating_tool()
    with called_by(tool):
        while True:
            body = functools.partial(stored, stop, answers)
            with unloading(tool), sharing(changeable[0]):
                arguments = {name: as_at_first(value) for name, value in live.items()}
                call = functools.partial(run_agent, name, identity, **arguments)
                end = await keeping_changes(changeable, call, body, resumes=True)
            stop = Stop(restore(stop.state, end["state"]), end["value"], end["requests"])
            if not stop.requests:
                return stop
            check_may_wait(name)
            with unloading(tool):
                answers = await ask_approvals(stop.requests)
            identity = [[request["id"] for request in stop.requests], answers]

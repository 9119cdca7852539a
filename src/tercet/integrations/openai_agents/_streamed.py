"""What `DurableAgent.run_streamed` returns."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, NoReturn

import agents
from agents import (
    Agent,
    AgentUpdatedStreamEvent,
    RawResponsesStreamEvent,
    RunItem,
    RunItemStreamEvent,
    RunResult,
    StreamEvent,
)
from openai.types.responses import ResponseTextDeltaEvent

from tercet._errors import UsageError

#: By the type of an item, the name of its event. "occured" is how the SDK spells it.
_EVENTS: dict[str, Any] = {
    "message_output_item": "message_output_created",
    "handoff_call_item": "handoff_requested",
    "handoff_output_item": "handoff_occured",
    "tool_call_item": "tool_called",
    "tool_call_output_item": "tool_output",
    "tool_search_call_item": "tool_search_called",
    "tool_search_output_item": "tool_search_output_created",
    "reasoning_item": "reasoning_item_created",
    "mcp_approval_request_item": "mcp_approval_requested",
    "mcp_approval_response_item": "mcp_approval_response",
    "mcp_list_tools_item": "mcp_list_tools",
}


class StreamedRun:
    """Once `stream_events` has run the agent, this also has the attributes of its `RunResult`."""

    def __init__(self, agent: Agent[Any], run: Callable[[], Awaitable[RunResult]]) -> None:
        self.current_agent = agent
        self.is_complete = False
        self._run = run
        self._result: RunResult | None = None
        self._has_begun = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._result is None:
            raise AttributeError(
                f"This run has no {name!r} yet. A durable agent runs only when you iterate over "
                "`stream_events()`. To stop it, cancel the code that does so."
            )
        return getattr(self._result, name)

    def cancel(self, mode: str = "immediate") -> NoReturn:
        raise UsageError(
            "A durable agent runs to its end before `stream_events()` gives its first event, so "
            "`cancel()` cannot stop it. Cancel the code that iterates, as `trio.move_on_after` or "
            "`run.cancel()` does. To stop before a tool is called, give it `needs_approval=True`."
        )

    async def stream_events(self) -> AsyncIterator[StreamEvent]:
        if self._has_begun:
            return
        self._has_begun = True
        self._result = await self._run()
        self.is_complete = True
        yield AgentUpdatedStreamEvent(self.current_agent)
        for item in self._result.new_items:
            for event in _events_of(item):
                if isinstance(event, AgentUpdatedStreamEvent):
                    self.current_agent = event.new_agent
                yield event


def _events_of(item: RunItem) -> Iterator[StreamEvent]:
    if isinstance(item, agents.MessageOutputItem):
        text = ResponseTextDeltaEvent.model_construct(
            type="response.output_text.delta",
            delta=agents.ItemHelpers.text_message_output(item),
            item_id=item.raw_item.id,
            content_index=0,
            output_index=0,
            sequence_number=0,
            logprobs=[],
        )
        yield RawResponsesStreamEvent(text)
    yield RunItemStreamEvent(_EVENTS.get(item.type, "provider_item_created"), item)
    if isinstance(item, agents.HandoffOutputItem):
        yield AgentUpdatedStreamEvent(item.target_agent)

"""A shop's chat server, on FastAPI. docs/chat-server.md explains it.

    pip install fastapi uvicorn openai
    python examples/agent_model.py &      # or set OPENAI_API_KEY, and perhaps OPENAI_BASE_URL
    python examples/chat_server.py

Each customer has one thread. A message begins a turn, which goes on whether or not anybody reads
it. Disconnect, or kill the server, at any point: no message is lost and no refund is paid twice.
"""

import argparse
import contextlib
import json
import operator
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import openai
import uvicorn
from fastapi import Body, Cookie, Depends, FastAPI, Header, HTTPException
from fastapi.sse import EventSourceResponse, ServerSentEvent

import tercet
from tercet.graph import END, START, AsyncTurn, Chunk, RetryPolicy, Runtime, StateGraph, interrupt
from tercet.integrations import IncompleteReply, is_transient

# The graph.


@dataclass
class Customer:
    """The context of a turn. It is not stored, so it could hold the customer's access token."""

    name: str
    orders: list[int]


CUSTOMERS = {"ada": Customer("ada", [17, 18]), "bob": Customer("bob", [23])}
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
REFUND: Any = {"name": "refund", "description": "Pay an order back.", "parameters": ORDER}


class Chat(TypedDict):
    messages: Annotated[list[dict[str, Any]], operator.add]


async def reply(state: Chat, runtime: Runtime[Customer]) -> Chat:
    customer = runtime.context
    prompt = f"You help {customer.name}, a shop's customer, whose orders are {customer.orders}."
    messages: Any = [{"role": "system", "content": prompt}, *state["messages"]]
    async with (
        connect() as client,
        client.chat.completions.stream(
            model=os.environ.get("MODEL", "gpt-4o-mini"),
            messages=messages,
            tools=[{"type": "function", "function": REFUND}],
            parallel_tool_calls=False,
        ) as stream,
    ):
        choice = None
        async for event in stream:
            choice = next(iter(stream.current_completion_snapshot.choices), None)
            if event.type == "content.delta" and event.delta:
                runtime.stream_writer(event.delta)
    # The client takes a stream that was cut short for one that has ended.
    if choice is None or not choice.finish_reason:
        raise IncompleteReply("The model's reply was cut short.")
    message: dict[str, Any] = {"role": "assistant", "content": choice.message.content or ""}
    if calls := choice.message.tool_calls:
        fields: Any = {"id": True, "type": True, "function": {"name", "arguments"}}
        message["tool_calls"] = [calls[0].model_dump(include=fields)]
    return {"messages": [message]}


def connect() -> openai.AsyncOpenAI:
    """With neither a key nor an endpoint set, talk to agent_model.py."""
    key = os.environ.get("OPENAI_API_KEY")
    url = os.environ.get("OPENAI_BASE_URL") or (None if key else "http://127.0.0.1:8400/v1")
    return openai.AsyncOpenAI(base_url=url, api_key=key or "none", max_retries=0)


def after_reply(state: Chat) -> Literal["refund", "__end__"]:
    return "refund" if "tool_calls" in state["messages"][-1] else END


async def refund(state: Chat, runtime: Runtime[Customer]) -> Chat:
    [call] = state["messages"][-1]["tool_calls"]
    order = json.loads(call["function"]["arguments"]).get("order")
    if order not in runtime.context.orders:
        result = "That is not one of your orders."
    elif interrupt(f"Refund order {order}?") is True:
        result = await pay_back(runtime.context.name, order)
    else:
        result = "The refund was declined."
    return {"messages": [{"role": "tool", "tool_call_id": call["id"], "content": result}]}


@tercet.task
def pay_back(customer: str, order: int) -> str:
    """Stands in for a payment provider, which pays once for each idempotency key."""
    print(f"paying {customer} for order {order}", flush=True)
    Path("refunds").mkdir(exist_ok=True)
    Path("refunds", tercet.info().idempotency_key).write_text(f"{customer} {order}\n")
    return f"Order {order} is refunded."


chat = (
    StateGraph(Chat, context_schema=Customer)
    .add_node(reply, retry_policy=RetryPolicy(max_attempts=5, retry_on=is_transient), timeout=300)
    .add_node(refund)
    .add_edge(START, "reply")
    .add_conditional_edges("reply", after_reply)
    .add_edge("refund", "reply")
    .compile(
        os.environ.get("TERCET_STORE", "tercet.db"),
        name="chat",
        # How a worker gets the context of a turn that has lost its process.
        recover_context=lambda thread_id: {"context": CUSTOMERS[thread_id]},
    )
)

# The server.


@contextlib.asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[None]:
    async with chat.open():
        yield


api = FastAPI(lifespan=lifespan)


async def signed_in(user: Annotated[str, Cookie()] = "") -> Customer:
    """Stands in for your authentication: it believes the cookie."""
    if user not in CUSTOMERS:
        raise HTTPException(401, f"Set the cookie `user` to one of {list(CUSTOMERS)}.")
    return CUSTOMERS[user]


Caller = Annotated[Customer, Depends(signed_in)]


async def own_turn(turn_id: str, customer: Caller) -> AsyncTurn:
    turn = await chat.aget_turn({"thread_id": customer.name}, turn_id, context=customer)
    if turn is None:
        raise HTTPException(404, "You have no such turn.")
    return turn


OwnTurn = Annotated[AsyncTurn, Depends(own_turn)]


@api.post("/messages", status_code=202)
async def send_message(text: Annotated[str, Body(embed=True)], customer: Caller) -> dict[str, str]:
    """Store a message. If a turn is under way or awaits approval, this one waits behind it."""
    turn = await chat.astart(
        {"messages": [{"role": "user", "content": text}]},
        {"thread_id": customer.name},
        context=customer,
        stream_mode="custom",
        on_busy="enqueue",
    )
    return {"turn": turn.id}


@api.get("/messages")
async def read_messages(customer: Caller) -> dict[str, Any]:
    """What a page needs when it loads: the conversation so far, and the turn to follow."""
    config = {"thread_id": customer.name}
    turn, state = await chat.aget_turn(config), await chat.aget_state(config)
    return {"messages": state.values.get("messages", []), "turn": turn and turn.id}


async def chunks_after(
    turn: OwnTurn, last_event_id: Annotated[str | None, Header()] = None
) -> AsyncIterator[Chunk]:
    """A dependency, so that a bad cursor is refused before the response has begun."""
    try:
        return turn.stream(last_event_id)
    except tercet.InvalidArgument as error:
        raise HTTPException(400, str(error)) from None


@api.get("/turns/{turn_id}/events", response_class=EventSourceResponse)
async def follow_turn(
    turn: OwnTurn, chunks: Annotated[AsyncIterator[Chunk], Depends(chunks_after)]
) -> AsyncIterator[ServerSentEvent]:
    """Send the turn's tokens and retractions, and then one event that says how it has stopped."""
    try:
        async for chunk in chunks:
            # JavaScript would round a number this large, so it goes as a string.
            place = {"source": chunk.source, "number": str(chunk.number)}
            if chunk.mode == "custom":
                data = place | {"text": chunk.data}
                yield ServerSentEvent(event="token", id=chunk.cursor, data=data)
            elif chunk.mode == "retraction":
                yield ServerSentEvent(event="retraction", id=chunk.cursor, data=place)
        result = await turn.result()
    except tercet.RunCancelled:
        yield ServerSentEvent(event="end", data={"status": "cancelled"})
    except (openai.APIError, IncompleteReply):
        yield ServerSentEvent(event="end", data={"status": "failed"})
    else:
        if questions := result.get("__interrupt__"):
            data = {"id": questions[0].id, "text": questions[0].value}
            yield ServerSentEvent(event="question", data=data)
        else:
            yield ServerSentEvent(event="end", data={"status": "completed"})


@api.post("/turns/{turn_id}/answer", status_code=204)
async def answer_question(
    turn: OwnTurn, id: Annotated[str, Body()], approve: Annotated[bool, Body()]
) -> None:
    """Answer by the question's id, so that a second click cannot approve a later question."""
    try:
        await turn.answer(approve, id)
    except (tercet.UnknownName, tercet.UsageError, tercet.RunFinished):
        raise HTTPException(409, "That question is not open.") from None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A shop's chat server.")
    parser.add_argument("--port", type=int, default=8000)
    # Without this limit, a reader who waits for a queued turn would hold up a shutdown for ever.
    uvicorn.run(api, host="127.0.0.1", port=parser.parse_args().port, timeout_graceful_shutdown=3)

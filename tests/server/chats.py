"""Graphs whose state has messages."""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, ToolMessage

from tercet.graph import START, StateGraph, add_messages, interrupt


class Chat(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    city: str


def used(read, written):
    return {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}


def ask_model(state):
    city = state["messages"][-1].content.split()[-1].rstrip("?")
    call = {"name": "forecast", "args": {"city": city}, "id": f"call-{city}"}
    return {
        "messages": AIMessage("", tool_calls=[call], usage_metadata=used(1000, 7)),
        "city": city,
    }


def call_tool(state):
    if state["city"] == "Atlantis":
        raise LookupError("no such city")
    if state["city"] == "Mars":
        interrupt("Call the probe?")
    return {"messages": ToolMessage("12 degrees", tool_call_id=f"call-{state['city']}")}


def answer(state):
    return {"messages": AIMessage(f"It is mild in {state['city']}.", usage_metadata=used(200, 5))}


def weather(*more, **options):
    graph = StateGraph(Chat).add_sequence([ask_model, call_tool, answer, *more])
    return graph.add_edge(START, "ask_model").compile(name="weather", **options)


def say(app, text, **config):
    return app.invoke({"messages": [("user", text)]}, {"thread_id": "t", **config})

import operator
from typing import Annotated, TypedDict

from tercet.graph import START, Command, SqliteSaver, StateGraph, interrupt


class State(TypedDict):
    log: Annotated[list[str], operator.add]


def plan(state):
    return {"log": [f"plan {len(state['log'])}"]}


def gate(state):
    return {"log": [] if "skip" in state["log"] else [interrupt("Go on?")]}


builder = StateGraph(State).add_sequence([plan, gate]).add_edge(START, "plan")
app = builder.compile(checkpointer=SqliteSaver("tercet.db"), name="chat")
THREAD = {"thread_id": "t"}


def two_turns():
    """The second is left waiting for an answer."""
    app.invoke({"log": ["one"]}, THREAD)
    app.invoke(Command(resume="yes"), THREAD)
    app.invoke({"log": ["two"]}, THREAD)

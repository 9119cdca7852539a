"""A graph with a fork, a join, a loop and an interrupt."""

import operator
from typing import Annotated, TypedDict

from tercet.graph import END, START, StateGraph, interrupt


class Article(TypedDict, total=False):
    topic: str
    notes: Annotated[list[str], operator.add]
    draft: str
    verdict: str


def build(**options):
    graph = StateGraph(Article)
    graph.add_node("plan", lambda state: {"notes": [f"about {state['topic']}"]})
    graph.add_node("search", lambda state: {"notes": ["found 3 papers"]})
    graph.add_node("<b>recall</b>", lambda state: {"notes": ["recalled 1 memo"]})
    graph.add_node("write", lambda state: {"draft": f"from {len(state['notes'])} notes"})
    graph.add_node("review", lambda state: {"verdict": interrupt("Publish it?")})
    graph.add_edge(START, "plan")
    for source in ("search", "<b>recall</b>"):
        graph.add_edge("plan", source)
        graph.add_edge(source, "write")
    graph.add_edge("write", "review")
    graph.add_conditional_edges(
        "review", lambda state: state["verdict"], {"no": "write", "yes": END}
    )
    return graph.compile(name="article", **options)

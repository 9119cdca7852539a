"""What the tests of tools share."""

from typing import Annotated, TypedDict

from tercet.graph import ToolNode, add_messages
from tests.graph.support import graph


def tool_graph(format, *tools, saver=None, backend="trio", retry=None, **options):
    """A compiled graph of one `ToolNode`, whose messages have this format."""

    class State(TypedDict):
        messages: Annotated[list, add_messages(format=format)]
        user: str

    node = ToolNode(tools, **options)
    builder = graph("> tools", State, {"tools": {"retry_policy": retry}}, tools=node)
    return builder.compile(saver, backend=backend)


def replies(result):
    return [each.content for each in result["messages"] if each.type == "tool"]

"""Reading old threads' values as instances of the new program's classes.

A LangGraph checkpoint names each class by its module. That may be the old code's, which is about to
go, or `__main__`, in which LangGraph would now find nothing and so give plain data. While threads
are read, both have the new program's classes in place of their namesakes.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any


@contextlib.contextmanager
def new_classes(graph: Any, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[None]:
    """`graph` is LangGraph's. `old` and `new` are the variables of the two programs' modules."""
    package = old["__name__"].partition(".")[0]
    classes = {name: each for name, each in new.items() if isinstance(each, type)}
    homes = [(vars(sys.modules["__main__"]), name) for name in classes]
    for name in classes:
        module = old[name].__module__ if isinstance(old.get(name), type) else ""
        if module.partition(".")[0] == package:
            homes.append((vars(sys.modules[module]), name))
    with contextlib.ExitStack() as stack:
        for variables, name in homes:
            if name in variables:
                stack.callback(variables.__setitem__, name, variables[name])
            else:
                stack.callback(variables.pop, name)
            variables[name] = classes[name]
        # `get_state` would make each pending node's input, and the old state class would refuse it.
        for each in [graph, *dict(graph.get_subgraphs(recurse=True)).values()]:
            for node in each.nodes.values():
                stack.callback(setattr, node, "mapper", node.mapper)
                node.mapper = None
        yield

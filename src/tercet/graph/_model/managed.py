"""State keys whose values the graph works out for each node. They are never written or stored."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import attrs


@attrs.frozen
class Managed:
    #: Gives the key's value from the number of steps that the node's branch has left.
    read: Callable[[int], Any]


def _is_last(remaining: int) -> bool:
    return remaining <= 1


#: As the type of a state key: how many more steps `recursion_limit` allows after this one.
RemainingSteps: TypeAlias = Annotated[int, Managed(int)]
#: As the type of a state key: whether the graph must end now, to stay within `recursion_limit`.
IsLastStep: TypeAlias = Annotated[bool, Managed(_is_last)]

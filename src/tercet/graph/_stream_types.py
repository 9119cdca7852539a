"""The stream modes, and what `stream` and `invoke` give with `version="v2"`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, Literal, NotRequired, TypeAlias, TypedDict, TypeVar

import attrs

from tercet.graph._types import Interrupt

T = TypeVar("T")

StreamMode: TypeAlias = Literal[
    "values",
    "updates",
    "custom",
    "messages",
    "tools",
    "tasks",
    "checkpoints",
    "debug",
    "retraction",
]
StreamModes: TypeAlias = StreamMode | Sequence[StreamMode]


@attrs.frozen
class GraphOutput(Generic[T]):
    """What `invoke` returns with `version="v2"`.

    Attributes:
        value: The output, as an instance of the graph's output class if it has one.
        interrupts: The open interrupts.
    """

    value: T
    interrupts: tuple[Interrupt, ...] = ()


class StreamPart(TypedDict):
    """What `stream` yields with `version="v2"`, whatever the modes.

    Attributes:
        type: The mode.
        ns: The path of the subgraph that made it, or `()`.
        data: The chunk.
        interrupts: In the `"values"` mode, the open interrupts.
    """

    type: StreamMode
    ns: tuple[str, ...]
    data: Any
    interrupts: NotRequired[tuple[Interrupt, ...]]

"""What is measured: each workload's size, its right answer and who runs it."""

import dataclasses
import functools
import zlib
from collections.abc import Callable
from pydoc_data.topics import topics

STEPS_A_RUN = 10
#: Seconds that each step of the two uneven branches sleeps.
BRANCHES = ((0.01, 0.2, 0.01, 0.2, 0.01), (0.2, 0.01, 0.2, 0.01, 0.2))


@functools.cache
def _prose():
    return " ".join(" ".join(topics.values()).split())


def message(number, length=1000):
    """A passage of Python's reference manual. A store may compress, so filler would flatter it."""
    start = number * 1000 % (len(_prose()) - length)
    return _prose()[start : start + length]


def question(number):
    return message(number + 250, 100)


def checksum(messages):
    return zlib.crc32("\n".join(messages).encode())


def _conversation(size):
    return checksum(text for n in range(size) for text in (question(n), message(n)))


@dataclasses.dataclass(frozen=True)
class Workload:
    title: str
    size: int
    #: The result that a contender must give for a size.
    answer: Callable[[int], object]
    contenders: tuple[str, ...]
    #: Figures are shown for each of these, or for the whole if there is none.
    unit: str | None = "step"
    #: Those who also run it at ten times the size.
    tenfold: tuple[str, ...] = ("workflow", "graph")
    durability: str | None = "sync"
    #: The contenders' function for it, where that does not have the workload's name.
    function: str | None = None
    #: A function whose process is killed first, to leave a store for this workload.
    after: str | None = None
    store: str = "sqlite"
    warm_up: int = 20
    #: The most samples that are worth their time.
    repeats: int = 100


def _same(size):
    return size


def _of(title, size, **options):
    """A figure of tercet's own."""
    options = {"tenfold": (), "unit": None, "repeats": 3, **options}
    return Workload(title, size, _same, ("workflow",), **options)


_TERCET = ("workflow", "graph", "graph-def")
_LANGGRAPH = ("langgraph", "langgraph-def")
_CHATS = ("langgraph-def", "langgraph-delta", "langgraph-functional")

WORKLOADS = {
    "chain": Workload(
        "Chain of 1,000 steps",
        1000,
        _same,
        ("commit", *_TERCET, "workflow-asyncio", *_LANGGRAPH, "dbos", "temporal"),
    ),
    "fan_out": Workload(
        "Fan-out of 1,000 steps",
        1000,
        lambda size: size * (size + 1) // 2,
        (*_TERCET, *_LANGGRAPH, "dbos", "temporal", "litgraph"),
    ),
    "many": Workload(
        "500 runs of 10 steps",
        500,
        lambda size: size * STEPS_A_RUN,
        ("workflow", "graph", "graph-engine", *_LANGGRAPH, "dbos", "temporal", "litgraph"),
        unit="run",
        warm_up=5,
        repeats=3,
    ),
    "recovery": Workload(
        "Recovery after 5,000 steps",
        5000,
        _same,
        ("workflow", "graph", "langgraph-def", "dbos"),
        after="crash",
    ),
    "chat": Workload(
        "Chat of 500 messages in one run",
        500,
        lambda size: checksum(map(message, range(size))),
        ("workflow", "graph", *_CHATS, "dbos"),
    ),
    "turns": Workload(
        "Chat of 500 turns, a call for each",
        500,
        _conversation,
        ("workflow", "graph", "langgraph-delta"),
        unit="turn",
        tenfold=("workflow",),
        warm_up=5,
        repeats=3,
    ),
    "chain_async": Workload(
        "Chain, `async` durability",
        1000,
        _same,
        (*_TERCET, *_LANGGRAPH),
        durability="async",
        function="chain",
    ),
    "chain_unsaved": Workload(
        "Chain, no checkpointer",
        1000,
        _same,
        ("graph", "graph-def", *_LANGGRAPH, "litgraph"),
        tenfold=("graph",),
        durability=None,
        function="chain",
    ),
    "uneven": Workload(
        "Two uneven branches (ideal: 620 ms)",
        5,
        lambda size: 2 * size,
        ("workflow", "graph", "langgraph", "dbos", "temporal", "litgraph"),
        unit=None,
        tenfold=(),
        warm_up=1,
        repeats=3,
    ),
    "many_postgres": Workload(
        "500 runs of 10 steps on PostgreSQL",
        500,
        lambda size: size * STEPS_A_RUN,
        ("workflow", "dbos"),
        unit="run",
        tenfold=(),
        function="many",
        store="postgres",
        repeats=3,
    ),
    "waiting": _of("10,000 waiting runs", 10_000, tenfold=("workflow",), repeats=1),
    "tokens": _of("A token from a task to a reader", 500),
    "emits": _of("Emits, stored and read", 50_000, unit="emit"),
    "wake": _of("A message from another process", 30, warm_up=1, repeats=1),
    "long_wait": _of("A 37-day wait in `tercet.testing`", 37),
    "importing": Workload(
        "Import", 1, _same, ("trio", "workflow", "graph", "langgraph", "dbos"), None, ()
    ),
}

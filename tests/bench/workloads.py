"""What is measured: each workload's size, its right answer and who runs it."""

import dataclasses
import functools
import zlib
from collections.abc import Callable
from pydoc_data.topics import topics

STEPS_A_RUN = 10
#: The turns that a thread has had before `get_state` reads it.
TURNS_TO_READ = 10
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
    #: `{size}` stands for the size at which it was run.
    title: str
    size: int
    #: The result that a contender must give for a size.
    answer: Callable[[int], object]
    contenders: tuple[str, ...]
    #: Figures are shown for each of these, or for the whole if there is none.
    unit: str | None = "step"
    #: Those who also run it at ten times the size.
    tenfold: tuple[str, ...] = ()
    durability: str | None = "sync"
    #: The contenders' function for it, where that does not have the workload's name.
    function: str | None = None
    #: A function whose process is killed first, to leave a store for this workload.
    after: str | None = None
    store: str = "sqlite"
    warm_up: int = 20
    #: The most samples that are worth their time.
    repeats: int = 5


def _same(size):
    return size


def _of(title, size, **options):
    """A figure of tercet's own."""
    options = {"unit": None, "repeats": 1, **options}
    return Workload(title, size, _same, ("workflow",), **options)


_OWN = ("workflow", "graph")
_TERCET = (*_OWN, "graph-def")
_LANGGRAPH = ("langgraph", "langgraph-def")
_CHATS = ("langgraph-def", "langgraph-delta")

WORKLOADS = {
    "chain": Workload(
        "Chain of {size} steps",
        500,
        _same,
        ("commit", "commit-tuned", *_TERCET, "workflow-asyncio", *_LANGGRAPH, "dbos", "temporal"),
        tenfold=_OWN,
    ),
    "fan_out": Workload(
        "Fan-out of {size} steps",
        1000,
        lambda size: size * (size + 1) // 2,
        (*_TERCET, *_LANGGRAPH, "dbos", "temporal", "litgraph"),
        tenfold=_OWN,
    ),
    "many": Workload(
        f"{{size}} runs or threads at once, of {STEPS_A_RUN} steps",
        200,
        lambda size: size * STEPS_A_RUN,
        (
            "workflow",
            "graph-asyncio",
            *_LANGGRAPH,
            "langgraph-functional-async",
            "dbos",
            "temporal",
        ),
        unit="run",
        tenfold=("workflow", "graph-asyncio"),
        warm_up=5,
    ),
    "invoke": Workload(
        "A blocking `invoke` on an existing thread",
        200,
        _same,
        ("graph-def", "langgraph-def"),
        unit="call",
    ),
    "get_state": Workload(
        "`get_state`",
        500,
        lambda size: size * 2 * TURNS_TO_READ,
        ("graph-def", "langgraph-def"),
        unit="call",
    ),
    "answers": Workload(
        "{size} answers to a loop of `interrupt()`",
        200,
        _conversation,
        ("graph-def", *_CHATS),
        unit="answer",
        warm_up=5,
    ),
    "turns": Workload(
        "Chat of {size} turns, a call for each",
        200,
        _conversation,
        (*_OWN, *_CHATS),
        unit="turn",
        warm_up=5,
    ),
    "chat": Workload(
        "Chat of {size} messages in one run",
        300,
        lambda size: checksum(map(message, range(size))),
        (*_OWN, *_CHATS, "langgraph-functional", "dbos"),
        tenfold=_OWN,
    ),
    "agent": Workload(
        "Agent's loop of {size} calls",
        100,
        lambda size: checksum(map(message, range(size))),
        ("workflow",),
        unit="call",
        tenfold=("workflow",),
    ),
    "recovery": Workload(
        "Recovery after {size} steps",
        2000,
        _same,
        (*_OWN, "langgraph-def", "dbos"),
        after="crash",
    ),
    "chain_async": Workload(
        "Chain, `async` durability",
        500,
        _same,
        (*_OWN, "langgraph-def"),
        durability="async",
        function="chain",
    ),
    "chain_unsaved": Workload(
        "Chain, no checkpointer",
        1000,
        _same,
        ("graph", "graph-def", "langgraph-def", "litgraph"),
        durability=None,
        function="chain",
    ),
    "invoke_unsaved": Workload(
        "A blocking `invoke`, no checkpointer",
        200,
        _same,
        ("graph-def", "langgraph-def"),
        unit="call",
        durability=None,
    ),
    "uneven": Workload(
        "Two uneven branches (ideal: 620 ms)",
        5,
        lambda size: 2 * size,
        (*_OWN, "langgraph", "dbos", "litgraph"),
        unit=None,
        warm_up=1,
        repeats=1,
    ),
    "many_postgres": Workload(
        "{size} runs at once on PostgreSQL",
        200,
        lambda size: size * STEPS_A_RUN,
        ("workflow", "dbos"),
        unit="run",
        function="many",
        store="postgres",
        repeats=1,
    ),
    "waiting": _of("{size} waiting runs", 10_000),
    "tokens": _of("A token from a task to a reader", 500),
    "emits": _of("Emits, stored and read", 50_000, unit="emit"),
    "sends": _of("Sends to a run in the same process", 500, unit="send"),
    "wake": _of("A message from another process", 30, warm_up=1),
    "long_wait": _of("A {size}-day wait in `tercet.testing`", 37),
    "importing": Workload(
        "Import", 1, _same, ("trio", *_OWN, "langgraph", "dbos"), unit=None, repeats=1
    ),
}

"""Who is measured, and in which set-up.

A contender's module has a function for each workload. It gets a `Trial`, does the work in each of
`trial.rounds()`, and returns the last result.
"""

import dataclasses
import importlib.util
import shutil

#: No peer is to trace, report or look for a newer version, and imports are to find bytecode.
ENVIRONMENT = {
    "PYTHONDONTWRITEBYTECODE": "",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "VERSION_CHECK_DISABLED": "1",
}


@dataclasses.dataclass(frozen=True)
class Contender:
    title: str
    #: What must be installed, and whose set-ups compete for its best figure.
    package: str
    file: str
    options: dict = dataclasses.field(default_factory=dict)
    #: The most samples that are worth their time.
    repeats: int = 100

    @property
    def module(self):
        return f"{__name__}.{self.file}"

    @property
    def is_installed(self):
        if self.package == "temporalio" and not shutil.which("temporal"):
            return False
        return importlib.util.find_spec(self.package) is not None


def _graph(title, package, loop, **options):
    options |= {"package": package, "loop": loop}
    return Contender(title, package, "graphs", options)


CONTENDERS = {
    "commit": Contender("a bare SQLite commit", "sqlite3", "floor"),
    "commit-tuned": Contender(
        "the same, with tercet's checkpoints", "sqlite3", "floor", {"checkpoints": True}
    ),
    "trio": Contender("trio", "trio", "floor"),
    "workflow": Contender("tercet workflow", "tercet", "workflows", {"loop": "trio"}),
    "workflow-asyncio": Contender(
        "tercet workflow, on asyncio", "tercet", "workflows", {"loop": "asyncio"}
    ),
    "graph": _graph("tercet graph", "tercet", "trio"),
    "graph-def": _graph("tercet graph, `def` nodes", "tercet", None),
    "graph-asyncio": _graph("tercet graph, on asyncio", "tercet", "asyncio"),
    "langgraph": _graph("LangGraph, async nodes", "langgraph", "asyncio"),
    "langgraph-def": _graph("LangGraph, `def` nodes", "langgraph", None),
    "langgraph-delta": _graph("LangGraph, `DeltaChannel`", "langgraph", None, delta=True),
    "langgraph-functional": Contender(
        "LangGraph, functional API", "langgraph", "langgraph_functional"
    ),
    "langgraph-functional-async": Contender(
        "LangGraph, async functional API", "langgraph", "langgraph_functional", {"loop": "asyncio"}
    ),
    "dbos": Contender("DBOS", "dbos", "dbos_workflows"),
    "temporal": Contender("Temporal", "temporalio", "temporal", {"loop": "asyncio"}, repeats=1),
    "litgraph": Contender("litGraph (saves nothing)", "litgraph", "litgraph_graphs"),
}

"""A main agent as a graph. Its planner never waits for the slowest piece of work.

    python examples/planner_graph.py

                 +--> tool ------+
    planner -----+--> sub-agent -+ results      a person's message     a timer
       ^         +--> wait <-----+--------------------+-------------------+
       +---------------+

Each time that anything arrives, the planner decides again, while the other work goes on. Kill it
at any point and run it again. From another terminal, or while it is down, ask for one more module
or tell it to stop:

    python examples/planner_graph.py heapq
    python examples/planner_graph.py stop

The work is to study modules of the standard library. A real planner would call a model.
"""

import ast
import importlib.util
import operator
import sys
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import tercet
from tercet.graph import START, Command, Send, SqliteSaver, StateGraph, get_stream_writer

#: How long each module takes a sub-agent to think about, in seconds. One never finishes in time.
THINKING = {"json": 0.1, "bisect": 0.5, "decimal": 3600.0}
#: After this many seconds with no news the planner is woken, and after two of those it gives up.
PATIENCE = 1.5


class Job(TypedDict):
    module: str


class Study(Job):
    names: list[str]


class State(TypedDict):
    wanted: Annotated[list[str], operator.add]
    started: Annotated[list[str], operator.add]
    #: By job, such as "measure json".
    results: Annotated[dict[str, str], operator.or_]
    silences: int
    report: list[str]


def say(text: str) -> None:
    get_stream_writer()(text)


@tercet.task
def source_of(module: str) -> str:
    spec = importlib.util.find_spec(module) if module in sys.stdlib_module_names else None
    if spec is None or not str(spec.origin).endswith(".py"):
        return ""
    return Path(spec.origin).read_text("utf-8")


async def measure(job: Job) -> None:
    """A tool."""
    lines = len((await source_of(job["module"])).splitlines())
    await tercet.send("results", {f"measure {job['module']}": f"{lines} lines"})


async def read(state: Study) -> dict[str, list[str]]:
    tree = ast.parse(await source_of(state["module"]))
    return {"names": [each.name for each in tree.body if isinstance(each, ast.FunctionDef)]}


async def think(state: Study) -> None:
    await tercet.sleep(THINKING.get(state["module"], 0.1))
    await tercet.send("results", {f"study {state['module']}": f"{len(state['names'])} functions"})


sub_agent = StateGraph(Study).add_sequence([read, think]).add_edge(START, "read").compile()


async def planner(state: State) -> Command[Literal["measure", "study", "wait"]]:
    results, started = state["results"], state["started"]
    modules = [each for each in dict.fromkeys(state["wanted"]) if each != "stop"]
    jobs = [f"measure {module}" for module in modules]
    # What the tool has found decides whether a module gets a sub-agent.
    jobs += [f"study {m}" for m in modules if results.get(f"measure {m}", "0 lines") != "0 lines"]
    pending = [job for job in jobs if job not in results]

    if not pending or "stop" in state["wanted"] or state["silences"] == 2:
        report = [f"{job}: {results.get(job, 'given up')}" for job in sorted(jobs)]
        return Command(update={"report": report}, finish=True)

    new = [job for job in jobs if job not in started]
    for job in new:
        say(f"starting {job}")
    sends = [Send(node, {"module": module}) for node, module in (job.split(" ", 1) for job in new)]
    return Command(update={"started": new}, goto=[*sends, "wait"])


async def wait(state: State) -> dict[str, object]:
    """Only this node blocks. What it takes from a channel is never lost, nor taken twice."""
    ready = await tercet.wait_any("results", "person", tercet.after(PATIENCE))
    results = {job: text for each in ready["results"] for job, text in each.items()}
    heard = [f"finished {job}" for job in results] + [f"asked for {x}" for x in ready["person"]]
    say(", ".join(heard) or "no news")
    silences = 0 if heard else state["silences"] + 1
    return {"results": results, "wanted": ready["person"], "silences": silences}


app = (
    StateGraph(State)
    .add_channel("results", dict[str, str])
    .add_channel("person", str)
    .add_node(planner)
    .add_node(measure)
    .add_node("study", sub_agent)
    .add_node(wait)
    .add_edge(START, "planner")
    .add_edge("wait", "planner")
    .compile(SqliteSaver("planner.db"), name="planner")
)
thread = {"thread_id": "research"}


def main() -> None:
    # None continues a thread from wherever it was.
    first = {"wanted": [*THINKING, "sys"], "silences": 0}
    given = None if app.get_state(thread).created_at else first
    for line in app.stream(given, thread, stream_mode="custom"):
        print(line, flush=True)
    print("report:", *app.get_state(thread).values["report"], sep="\n  ")


if __name__ == "__main__":
    if sys.argv[1:]:
        app.send(thread, "person", sys.argv[1])
    else:
        main()

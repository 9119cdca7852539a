"""A main agent that coordinates sub-agents while a person talks to it.

    python examples/supervisor.py

It launches sub-agents, keeps working, launches more, waits for some, retries a failed one another
way, and writes its report from partial results. Kill it at any point and run it again. While it
runs, talk to it from another terminal:

    tercet send research requests '"heapq"' --store supervisor.db
    tercet call research progress --store supervisor.db

Each sub-agent studies a module of the standard library. A real one would call a model.
"""

import importlib
import importlib.util
import re
import sys
from pathlib import Path

import trio

import tercet
from tercet import Channel, task, workflow

requests = Channel("requests", str)


@task
def read_source(module: str) -> list[str]:
    spec = importlib.util.find_spec(module)
    if spec is None or not str(spec.origin).endswith(".py"):
        raise LookupError(f"{module} has no Python source")
    return re.findall(r"^(?:def|class) (\w+)", Path(spec.origin).read_text("utf-8"), re.MULTILINE)


@task
def introspect(module: str) -> list[str]:
    if module not in sys.stdlib_module_names:
        raise LookupError(f"{module} is not in the standard library")
    return [
        name for name, value in vars(importlib.import_module(module)).items() if callable(value)
    ]


@workflow
async def study(module: str, method: str, thinking: float) -> list[str]:
    """A sub-agent. It is a run of its own, so any worker may execute it."""
    await trio.sleep(thinking)
    names = await (read_source if method == "source" else introspect)(module)
    return [name for name in names if not name.startswith("_")]


@task
async def plan_more(covered: list[str]) -> dict[str, float]:
    """The supervisor's own work: more modules to study, and how long each takes to think about."""
    wanted = {"textwrap": 1.5, "bisect": 2.0, "decimal": 3600.0}
    return {module: thinking for module, thinking in wanted.items() if module not in covered}


@workflow
async def supervise(enough: int) -> dict[str, int]:
    findings: dict[str, int] = {}
    working: dict[tercet.Child[list[str]], tuple[str, str]] = {}

    async def launch(module: str, method: str = "source", thinking: float = 0.2) -> None:
        working[await tercet.spawn(study, module, method, thinking)] = (module, method)
        tercet.emit(f"launched {module}, by {method}")

    def progress() -> dict[str, list[str]]:
        return {"found": list(findings), "working": [module for module, _ in working.values()]}

    async with tercet.open_rpc(progress):
        for module in ("json", "math"):
            await launch(module)
        # Those two run while the supervisor plans.
        for module, thinking in (await plan_more(["json", "math"])).items():
            await launch(module, thinking=thinking)

        while len(findings) < enough:
            ready = await tercet.wait_any(requests, *working)
            for module in ready[requests]:
                await launch(module)
            for child in [child for child in working if child in ready]:
                module, method = working.pop(child)
                try:
                    findings[module] = len(await child.result())
                    tercet.emit(f"{module} has {findings[module]} public names")
                except (LookupError, ImportError) as error:
                    tercet.emit(f"failed: {error}")
                    if method == "source":
                        await launch(module, method="introspection")

    # Sub-agents that are still at work end with their parent.
    tercet.emit(f"going ahead without {', '.join(progress()['working']) or 'waiting'}")
    return findings


async def main(enough: int) -> None:
    async with tercet.open_engine("supervisor.db") as engine:
        run = await engine.start(supervise, enough, run_id="research")
        async with run.stream() as events:
            async for event in events:
                if event.kind == "emit":
                    print(event.data, flush=True)
        print("report:", ", ".join(sorted(await run.result())))


if __name__ == "__main__":
    trio.run(main, int(sys.argv[1]) if sys.argv[1:] else 4)

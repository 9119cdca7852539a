"""Each program shows the same on LangGraph and on tercet. `nox -s langgraph` runs this."""

import functools
import inspect
from pathlib import Path

import pytest

from tests.compat.harness import load, observe, scheduler

HERE = Path(__file__).parent
PAGE = " ".join((HERE.parents[1] / "docs/from-langgraph.md").read_text("utf-8").split())


def cases():
    for path in sorted((HERE / "programs").glob("*.py")):
        module = load(path, "langgraph")
        for name, program in vars(module).items():
            is_async = inspect.isasyncgenfunction(program)
            if not (is_async or inspect.isgeneratorfunction(program)):
                continue
            if program.__module__ != module.__name__:
                continue
            loops = ["asyncio", "trio"] if is_async else ["blocking"]
            for loop in loops[:1] if hasattr(program, "asyncio_only") else loops:
                for how in ["superstep", "independent"][: 2 - hasattr(program, "needs_barrier")]:
                    yield pytest.param(path, name, how, loop, id=f"{path.stem}.{name}-{how}-{loop}")


@functools.cache
def on_langgraph(path, name):
    return observe(getattr(load(path, "langgraph"), name))


@pytest.mark.parametrize(("path", "name", "how", "loop"), list(cases()))
def test_a_program_moves_by_changing_its_imports(path, name, how, loop):
    program = getattr(load(path, "tercet"), name)
    theirs = on_langgraph(path, name)
    with scheduler(how):
        ours = observe(program, loop)
    assert theirs
    if not hasattr(program, "difference"):
        assert ours == theirs
        return
    listed_as, langgraph, tercet = program.difference
    assert langgraph != tercet
    assert (theirs, ours) == (langgraph, tercet)
    assert listed_as in PAGE

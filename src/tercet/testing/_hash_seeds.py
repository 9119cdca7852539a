"""Replaying a journal in other processes, where sets of strings have other orders."""

from __future__ import annotations

import copy
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import cloudpickle  # type: ignore[import-untyped]

from tercet._dsl.concurrency import gather
from tercet._dsl.identity import register
from tercet._dsl.tasks import Task
from tercet._dsl.workflows import Workflow
from tercet._engine.executors import pickling
from tercet._engine.state.replay import replay_entries
from tercet._errors import NondeterminismError, UsageError
from tercet._journal.codec import Json
from tercet._journal.entries import Entry
from tercet._machine import Machine

#: The path comes first, since it may be how tercet itself is found.
_PROGRAM = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from tercet.testing._hash_seeds import main; main()"
)


class _WithoutBodies(pickling.Pickler):
    """A replay runs no task, so their bodies and whatever those use can stay behind."""

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if not isinstance(obj, Task):
            return reduced
        signature = copy.copy(obj._signature)
        signature._function = print
        stubs = {"function": print, "__wrapped__": print, "_signature": signature}
        return _task, (vars(obj) | stubs | {"executor": None, "retry": None, "limit": None},)


def _task(attributes: dict[str, Any]) -> Task[..., Any]:
    task: Task[..., Any] = object.__new__(Task)
    vars(task).update(attributes)
    register(task)
    return task


@contextmanager
def _by_value(workflow: Workflow[..., Any]) -> Iterator[None]:
    """Another process may not be able to import a test's module, and must not run its code."""
    registered = {*cloudpickle.list_registry_pickle_by_value(), "__main__"}
    modules = [
        sys.modules[name]
        for name in set(workflow._modules()) - registered
        if name in sys.modules and not name.startswith("tercet.")
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


async def replay_with_seeds(
    workflow: Workflow[..., Any], run_id: str, entries: list[Entry], count: int
) -> dict[int, Json]:
    """The dumped result under each of `count` hash seeds. Raises if one does not replay."""
    # Its copy could not work this out, having no module.
    workflow._code()
    try:
        with _by_value(workflow):
            pickled = pickling.pack((workflow, run_id, entries), "It", _WithoutBodies)
    except UsageError as error:
        _warn(workflow, str(error.__context__))
        return {}
    request = pickle.dumps(sys.path) + pickle.dumps(pickled)
    own = os.environ.get("PYTHONHASHSEED")
    seeds = [seed for seed in range(1, count + 2) if str(seed) != own][:count]

    async def attempt(seed: int) -> Any:
        environment = os.environ | {"PYTHONHASHSEED": str(seed)}
        command = [sys.executable, "-c", _PROGRAM]
        return await anyio.run_process(command, input=request, env=environment, check=False)

    results = {}
    for seed, process in zip(seeds, await gather(*map(attempt, seeds)), strict=True):
        if process.returncode:
            _warn(workflow, process.stderr.decode(errors="replace").strip().rpartition("\n")[2])
            break
        replays, results[seed] = pickle.loads(process.stdout)
        if not replays:
            raise AssertionError(
                f"With PYTHONHASHSEED={seed}, {workflow.name} does not replay: {results[seed]}"
            )
    return results


def _warn(workflow: Workflow[..., Any], cause: str) -> None:
    warnings.warn(
        f"check_recovery could not try other hash seeds, because {workflow.name} cannot be copied "
        f"to another process: {cause}. Pass hash_seeds=0 to leave them out.",
        stacklevel=4,
    )


def main() -> None:
    # The workflow may print.
    output, sys.stdout = sys.stdout.buffer, sys.stderr
    workflow, run_id, entries = pickling.unpack(pickle.load(sys.stdin.buffer))
    values: list[Json] = []

    def keep_result(machine: Machine) -> None:
        values.append(machine.ending and machine.ending.value)

    try:
        replay_entries(workflow, run_id, entries, pause=keep_result)
    except NondeterminismError as error:
        pickle.dump((False, str(error)), output)
    else:
        pickle.dump((True, values[0]), output)

"""Crashing a workflow after each of its commits in turn, to see that it recovers."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import anyio
import attrs

from tercet._dsl.concurrency import open_group
from tercet._dsl.options import Durability, check_count
from tercet._dsl.workflows import Runnable, as_workflow
from tercet._engine.client.client import Client
from tercet._engine.client.run import Run
from tercet._engine.open import open_with
from tercet._engine.worker.settings import Settings
from tercet._journal import codec
from tercet._journal.entries import Entry
from tercet.stores import MemoryStore
from tercet.stores._protocol import Append, Batch, Claimed, Refusal, Retire
from tercet.testing._engine import JumpingClock, open_jumping_engine
from tercet.testing._hash_seeds import replay_with_seeds
from tercet.testing._stand_ins import StandIns

R = TypeVar("R")
RUN_ID = "under-test"


@attrs.frozen
class Recovery(Generic[R]):
    """The outcome of a successful `check_recovery`.

    Attributes:
        result: The result of the run that had no crash.
        crashes: How many crashes were tried, each in a separate run.
    """

    result: R
    crashes: int


class _Mortal:
    """A view of a store for one engine. After `commits` commits, nothing more gets through."""

    def __init__(self, store: MemoryStore, commits: float) -> None:
        self.died = anyio.Event()
        self.on_death: Callable[[], object] = lambda: None
        self._store = store
        self._commits = commits

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def write(self, batches: Sequence[Batch], *, wait: bool = True) -> list[Refusal | None]:
        if self.died.is_set():
            return ["fenced"] * len(batches)
        results = self._store.write(batches)
        self._commits -= any(isinstance(each, Append) for batch in batches for each in batch)
        if self._commits <= 0:
            self.died.set()
            self.on_death()
        return results

    def claim(self, *args: Any) -> Claimed:
        return Claimed((), None) if self.died.is_set() else self._store.claim(*args)


@attrs.define
class _Trial:
    workflow: Runnable[Any]
    args: tuple[object, ...]
    kwargs: Mapping[str, object]
    drive: Callable[[Run[Any]], Awaitable[object]] | None
    stand_ins: StandIns
    durability: Durability
    crashed: bool = False
    entries: list[Entry] = attrs.Factory(list)

    async def run(self, commits: float) -> Any:
        clock, store = JumpingClock(), MemoryStore()
        client: Client
        async with (
            open_with(store, Settings(), execute=False, clock=clock) as client,
            open_group() as group,
        ):
            run = await client.start(
                self.workflow,
                *self.args,
                kwargs=self.kwargs,
                run_id=RUN_ID,
                durability=self.durability,
            )
            group.start_soon(self._execute, store, commits, clock, client)
            if self.drive is not None:
                await self.drive(run)
            result = await run.result()
            self.entries = await run.history()
            group.cancel_scope.cancel()
        return result

    async def _execute(
        self, store: MemoryStore, commits: float, clock: JumpingClock, client: Client
    ) -> None:
        for lifetime in (commits, math.inf):
            mortal: Any = _Mortal(store, lifetime)
            async with open_jumping_engine(
                mortal, [self.workflow], self.stand_ins, clock
            ) as engine:
                engine._keep_time_for(client)
                mortal.on_death = engine._worker.abandon
                await mortal.died.wait()
                self.crashed = True
            store.write([[Retire(engine._worker.lease.worker)]])


async def passes(check: Callable[[R], object], result: R) -> bool:
    verdict = check(result)
    if inspect.isawaitable(verdict):
        verdict = await verdict
    # A check that only asserts returns nothing.
    return verdict is None or bool(verdict)


async def check_recovery(
    workflow: Runnable[R],
    *args: object,
    kwargs: Mapping[str, object] | None = None,
    drive: Callable[[Run[R]], Awaitable[object]] | None = None,
    stand_ins: StandIns | None = None,
    check: Callable[[R], object] | None = None,
    durability: Durability = "sync",
    hash_seeds: int = 3,
) -> Recovery[R]:
    """Check that a workflow recovers from a crash after any of its commits.

    This runs the workflow once with no crash, and then once for each commit, with a crash right
    after that commit. Each run must replay, and end with the same result as the first. Time skips
    ahead as in `open_test_engine`. If the first run fails, its exception is raised.

    Args:
        workflow: A workflow or a compiled graph.
        *args: Its arguments.
        kwargs: Its keyword arguments.
        drive: An async function that is given each `Run`, and sends the messages and answers that
            the workflow needs. The handle stays valid across the crash.
        stand_ins: As for `open_test_engine`.
        check: For results that may rightly differ between runs. It is given each result, and
            rejects one by raising an exception or by returning a false value other than None.
        durability: As for `tercet.Client.start`.
        hash_seeds: The first run is also replayed in this many other processes, with other hash
            seeds, to catch code that depends on the order of a set.

    Raises:
        AssertionError: A run did not recover, or gave a wrong result. The message names the commit
            or the seed.
    """

    def trial() -> _Trial:
        return _Trial(workflow, args, kwargs or {}, drive, stand_ins or {}, durability)

    async def is_right(result: R) -> bool:
        return bool(result == expected) if check is None else await passes(check, result)

    check_count(hash_seeds, "hash_seeds", least=0)
    target, undisturbed = as_workflow(workflow), trial()
    expected = await undisturbed.run(math.inf)
    if check is not None and not await passes(check, expected):
        raise AssertionError(f"With no crash, the result {expected!r} fails the check.")
    for commits in itertools.count(1):
        current = trial()
        about = f"After a crash at commit {commits}, {target.name}"
        try:
            result = await current.run(commits)
            right = await is_right(result)
        except Exception as error:
            raise AssertionError(f"{about} did not recover: {error}") from error
        if not right and check is None and (again := await trial().run(math.inf)) != expected:
            raise AssertionError(
                f"Even with no crash, {target.name} gave {expected!r} in one run and {again!r} in "
                "another. Each run has its own ids, random numbers and times. If the result holds "
                "any, pass `check=` with a function that tells whether a result is right."
            )
        if not right:
            raise AssertionError(f"{about} gave {result!r}. With no crash it gave {expected!r}.")
        if not current.crashed:
            break
    if hash_seeds:
        replays = await replay_with_seeds(target, RUN_ID, undisturbed.entries, hash_seeds)
        for seed, data in replays.items():
            if not await is_right(result := codec.load(data, target._signature.returns)):
                raise AssertionError(
                    f"Replayed with PYTHONHASHSEED={seed}, {target.name} gave {result!r}. The "
                    f"first time it gave {expected!r}."
                )
    return Recovery(expected, commits - 1)

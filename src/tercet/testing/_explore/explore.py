"""The search itself: which schedules to try, whether each has passed, and what to say if not."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import gc
import inspect
import logging
import os
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

import attrs

from tercet._dsl.logs import FAILURES
from tercet._dsl.options import Durability, check_count
from tercet._dsl.workflows import Runnable, as_workflow
from tercet._engine.client.run import Run
from tercet._errors import InvalidArgument, UsageError
from tercet._journal.codec import safe_repr
from tercet._machine.runner import first_in_first_out
from tercet.graph._agents.approval import tool_name
from tercet.testing._crashes import passes
from tercet.testing._explore import report
from tercet.testing._explore import schedules as plans
from tercet.testing._explore.bodies import Faults, is_among
from tercet.testing._explore.schedules import Chooser, Plan, Step, following, plan_of
from tercet.testing._explore.subtasks import adopting_subtasks
from tercet.testing._explore.trial import Subject, Trial
from tercet.testing._stand_ins import StandIns, StandInTable

R = TypeVar("R")

#: The most trials that shrinking may take.
_SHRINKING = 1000
#: How many new objects there may be before a garbage collection. Python's default is 700 or 2,000.
#: With many more, they would have left the processor's cache by then.
_YOUNG_OBJECTS = 6_000
_EXPLORING = contextvars.ContextVar("tercet exploring", default=False)
_NEEDS_SETUP = (
    "If its tasks or `check` keep state, such as a dict or a fake database, pass `setup=` with a "
    "function that resets it. If they use real time or chance, give them `stand_ins`."
)


@attrs.frozen
class Exploration(Generic[R]):
    """The outcome of a successful `explore`. Its `str` says what was tried.

    Attributes:
        result: The result of the ordinary schedule, or the exception if `may_raise` allowed one.
        schedules: How many schedules were tried.
        exhaustive: Whether those were all that there are.
        why_not: If they were not, the reason.
    """

    result: R
    schedules: int
    exhaustive: bool
    why_not: str | None

    def __str__(self) -> str:
        count = f"{self.schedules:,} schedule{'s' * (self.schedules != 1)} passed"
        return f"{count}: " + (
            "exhaustive" if self.exhaustive else f"not exhaustive, as {self.why_not}"
        )


class _Failure(NamedTuple):
    trial: Trial
    why: str
    cause: BaseException | None = None


@attrs.define
class _Search:
    subject: Subject
    setup: Callable[[], object] | None
    check: Callable[[Any], object] | None
    may_raise: tuple[type[BaseException], ...]
    folder: str | os.PathLike[str] | None
    ordinary: Trial = attrs.field(init=False)
    tried: int = 0
    doubts: dict[str, None] = attrs.Factory(dict)

    async def try_one(self, choose: Chooser) -> tuple[Trial, _Failure | None]:
        if self.setup is not None and inspect.isawaitable(pending := self.setup()):
            await pending
        trial = Trial(self.subject)
        await trial.run(choose)
        if not hasattr(self, "ordinary"):
            self.ordinary = trial
        self.doubts |= trial.gates.doubts
        return trial, await self._judge(trial)

    async def _judge(self, trial: Trial) -> _Failure | None:
        if (error := trial.drive_error) is not None:
            return _Failure(trial, f"drive raised {safe_repr(error)}.", error)
        if (error := trial.drive_fault) is not None and (trial.stuck or self.check is None):
            # The run lacks the rest of the test's messages, which is no fault of the workflow.
            self.doubts[f"drive does not catch {safe_repr(error)}, which left it unfinished"] = None
            return None
        if trial.stuck is not None:
            return _Failure(trial, trial.stuck)
        outcome, given = trial.result, f"The result {safe_repr(trial.result)}"
        if (error := trial.error) is not None:
            outcome, given = error, f"The run raised {safe_repr(error)}"
            expected = trial.expected
            if not is_among(error, [*self.may_raise, *expected]):
                return _Failure(trial, f"{given}. If it may, list that in `may_raise`.", error)
            given += ". That is what `check` was given, and it"
        if self.check is None:
            if error is not None or bool(outcome == self.ordinary.result):
                return None
            usual = safe_repr(self.ordinary.error or self.ordinary.result)
            why = f"{given} is not the ordinary one, {usual}. If both are right, pass `check`."
            return _Failure(trial, why)
        try:
            if await passes(self.check, outcome):
                return None
        except BaseException as raised:
            # What `pytest.fail` and `pytest.raises` raise is no `Exception`.
            if not (isinstance(raised, Exception) or type(raised).__name__ == "Failed"):
                raise
            return _Failure(trial, f"{given} fails the check: {safe_repr(raised)}", raised)
        return _Failure(trial, f"{given} fails the check.", error)

    async def all(self, most: int) -> str | None:
        """Raise if a schedule fails. Returns why the search was not exhaustive, if it was not."""
        plan: Plan | None = ()
        systematic = plans.Systematic(most)
        # Once the schedules are known to be too many, half of those to try are left to chance.
        while plan is not None and not (systematic.overflows and self.tried >= most / 2):
            trial = await self._try_to_pass(following(plan))
            if not plan:
                await self._repeat_ordinary()
            systematic.learn(plan, trial.steps, trial.gates.relevant)
            plan = systematic.next()
        if systematic.has_diverged:
            self.doubts["the same steps did not always lead to the same events"] = None
        if not (systematic.overflows or systematic.has_diverged):
            return "; ".join(self.doubts) or None
        seed, in_order = self.subject.seed, self.tried
        chance = random.Random(seed)
        while self.tried < most:
            await self._try_to_pass(plans.at_random(chance, len(self.ordinary.steps)))
        how = f"{in_order:,} had the fewest departures, and the rest were random, with seed={seed}"
        reasons = [f"there are more than {most:,}"] * systematic.overflows
        return "; ".join([*reasons, *self.doubts, *[how] * (self.tried > in_order)])

    async def only(self, plan: Plan) -> None:
        if plan and self.check is None:
            await self.try_one(following(()))
        trial, failure = await self.try_one(following(plan))
        self.tried += 1
        if plan_of(trial.steps) != plan:
            raise InvalidArgument(
                f"The schedule {plans.plan_to_text(plan)!r} is not one of this run's. The code or "
                "the options have changed since it was found, so leave it out and explore again."
            )
        if failure is not None:
            self._raise(failure)

    async def _try_to_pass(self, choose: Chooser) -> Trial:
        trial, failure = await self.try_one(choose)
        self.tried += 1
        if failure is None:
            return trial
        if trial is not self.ordinary:
            await self._repeat_ordinary()
            plan = await plans.shrink(trial.steps, self._steps_if_failing, _SHRINKING)
            if (again := (await self.try_one(following(plan)))[1]) is None:
                why = f"{failure.why}\nIt passed when it was run again. {_NEEDS_SETUP}"
                again = failure._replace(why=why)
            failure = again
        self._raise(failure)

    async def _steps_if_failing(self, choose: Chooser) -> Sequence[Step] | None:
        trial, failure = await self.try_one(choose)
        return failure and trial.steps

    async def _repeat_ordinary(self) -> None:
        """State that one trial leaves for the next would make every verdict worthless."""
        trial, failure = await self.try_one(following(()))
        is_same = plans.events_hash(trial.steps) == plans.events_hash(self.ordinary.steps)
        if failure is not None or not (is_same or self.doubts):
            name = as_workflow(self.subject.workflow).name
            raise UsageError(
                f"{name} did not do the same when its ordinary schedule was run again. "
                f"{failure.why if failure else 'It took other steps.'}\n{_NEEDS_SETUP}"
            ) from (failure and failure.cause)

    def _raise(self, failure: _Failure) -> NoReturn:
        __tracebackhide__ = True
        trial, workflow = failure.trial, self.subject.workflow
        name, plan = as_workflow(workflow).name, plan_of(trial.steps)
        title = f"{name} fails in the ordinary order:"
        if plan:
            count = f"{len(plan)} departure{'s' * (len(plan) > 1)}"
            title = f"{name} fails with {count} (*) from the ordinary order:"
        lines = [
            title,
            *report.describe(trial.steps),
            failure.why,
            f"To rerun it:   add schedule={plans.plan_to_text(plan)!r} to this call of explore",
            *report.commands(workflow, report.save(trial.store, self.folder, name)),
        ]
        raise AssertionError("\n".join(lines)) from failure.cause


def _errors(failing: Iterable[Any] | None) -> Callable[[str], Exception | None]:
    if isinstance(failing, str) or not isinstance(failing, Iterable | None):
        failing = [failing]
    given = dict(failing) if isinstance(failing, Mapping) else dict.fromkeys(failing or ())
    StandInTable(dict.fromkeys(given, print), "failing").check()
    errors: dict[str, Exception] = {}
    for key, error in given.items():
        name = tool_name(key)
        if isinstance(error, type | None):
            with contextlib.suppress(TypeError):
                error = (error or ConnectionError)(f"explore made {name} fail")
        if not isinstance(error, Exception):
            raise InvalidArgument(
                f"In failing, {name!r} needs an exception, or a class that can be made from a "
                f"message alone; got {error!r}"
            )
        errors[name] = error

    def error_of(name: str) -> Exception | None:
        if failing is None:
            return ConnectionError(f"explore made {name} fail")
        if (error := errors.get(name)) is None:
            return None
        # Each needs a traceback and notes of its own. Not every class can be called with its args.
        fresh: Exception = type(error).__new__(type(error), *error.args)
        fresh.args = error.args
        vars(fresh).update(copy.copy(vars(error)))
        return fresh

    return error_of


@contextlib.contextmanager
def _without_logs() -> Iterator[None]:
    """Each trial would log the same failures, most of which it has caused."""

    def keep(record: logging.LogRecord) -> bool:
        return not _EXPLORING.get()

    token, loggers = _EXPLORING.set(True), [FAILURES, logging.getLogger("tercet")]
    for logger in loggers:
        logger.addFilter(keep)
    try:
        yield
    finally:
        _EXPLORING.reset(token)
        for logger in loggers:
            logger.removeFilter(keep)


@contextlib.contextmanager
def _fewer_collections() -> Iterator[None]:
    """Each trial's engine would survive a collection, which leads to ones of the whole heap."""
    usual = gc.get_threshold()
    is_low = 0 < usual[0] < _YOUNG_OBJECTS
    if is_low:
        gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        if is_low:
            gc.set_threshold(*usual)


async def explore(
    workflow: Runnable[R],
    *args: object,
    kwargs: Mapping[str, object] | None = None,
    check: Callable[[Any], object] | None = None,
    setup: Callable[[], object] | None = None,
    drive: Callable[[Run[R]], Awaitable[object]] | None = None,
    stand_ins: StandIns | None = None,
    failures: int = 0,
    failing: Iterable[Any] | None = None,
    cancel: bool = False,
    crashes: int = 0,
    may_raise: type[Exception] | tuple[type[Exception], ...] = (),
    schedules: int = 1000,
    seed: int = 0,
    schedule: str | None = None,
    max_steps: int = 2000,
    durability: Durability = "sync",
    start: datetime | None = None,
    save_in: str | os.PathLike[str] | None = None,
) -> Exploration[R]:
    """Search for an order of tasks, messages and deadlines in which a workflow goes wrong.

    This runs the workflow on a real engine again and again, each time under another schedule. It
    tries them all if there are no more than `schedules`, and otherwise a seeded sample. A schedule
    fails if `check` rejects it, if the run never ends, or if the run raises an exception that
    neither the schedule's own faults and deadlines nor `may_raise` account for.

    Args:
        workflow: A workflow or a compiled graph.
        *args: Its arguments.
        kwargs: Its keyword arguments.
        check: Is given each result, or the exception if the run has rightly raised one. It rejects
            that by raising or by returning a false value other than None. Without it, every result
            must equal that of the ordinary schedule.
        setup: Is called before each schedule, to reset what the tasks and `check` share. Like
            `check`, it may be async.
        drive: An async function that is given each `Run`, and sends the messages and answers that
            the workflow needs. The schedule decides when each arrives. If one comes too late, the
            exception ends `drive` and is no failure. Nor is one that the schedule has caused.
        stand_ins: As for `open_test_engine`.
        failures: The most attempts that fail in one schedule, each in place of its body.
        failing: The tasks, tools or nodes that may fail, or a mapping from those to the exceptions
            that they raise. The default is any, with `ConnectionError`. It implies `failures=1`.
        cancel: Also cancel the run, at any step.
        crashes: The most crashes of the worker in one schedule.
        may_raise: The exception classes with which the run may rightly end.
        schedules: The most schedules to try.
        seed: Decides the random schedules, and the runs' own ids and random numbers.
        schedule: Run only this schedule, given as the text in a failure's message.
        max_steps: A run that has not ended after this many steps fails.
        durability: As for `tercet.Client.start`.
        start: As for `open_test_engine`.
        save_in: The folder for a failing schedule's store. The default is the temporary folder.

    Raises:
        AssertionError: A schedule failed. The message lists its steps, and has the commands that
            open its journal.
        UsageError: The ordinary schedule did not do the same twice, so `setup` is needed. Or an
            async task blocks the event loop while it waits for another task.
        InvalidArgument: An option is not acceptable.

    Example::

        from tercet.testing import explore

        @tercet.task
        async def fetch(page: int) -> int:
            return page

        @tercet.workflow
        async def total() -> int:
            return sum(await tercet.gather(fetch(1), fetch(2), fetch(3)))

        found = await explore(total, check=lambda result: result == 6)
        assert found.exhaustive and found.schedules == 6
    """
    __tracebackhide__ = True
    as_workflow(workflow)
    failures, crashes = (int(n) if isinstance(n, bool) else n for n in (failures, crashes))
    for name, count in {"failures": failures, "crashes": crashes, "seed": seed}.items():
        check_count(count, name, least=0)
    check_count(schedules, "schedules")
    check_count(max_steps, "max_steps")
    for name, function in {"check": check, "setup": setup, "drive": drive}.items():
        if not (function is None or callable(function)):
            raise InvalidArgument(f"{name} must be a function; got {function!r}")
    allowed = tuple(may_raise) if isinstance(may_raise, tuple | list) else (may_raise,)
    if not all(isinstance(each, type) and issubclass(each, Exception) for each in allowed):
        raise InvalidArgument(f"may_raise takes exception classes; got {may_raise!r}")
    plan = None if schedule is None else plans.plan_from_text(schedule)
    table = StandInTable(stand_ins or {})
    table.check()
    faults = Faults(failures or int(failing is not None), _errors(failing), crashes, bool(cancel))
    began = start.timestamp() if start else time.time() // 1
    if durability == "sync" and not crashes and drive is None:
        # Nothing could tell when the commits are made, and fewer are quicker.
        durability = "exit"
    subject = Subject(
        workflow, args, kwargs or {}, drive, table, faults, durability, seed, began, max_steps
    )
    search = _Search(subject, setup, check, allowed, save_in)
    why_not: str | None = "only the given schedule was tried"
    with (
        first_in_first_out(),
        adopting_subtasks(),
        _without_logs(),
        _fewer_collections(),
        subject.blocked_loop.watching(),
    ):
        if plan is None:
            why_not = await search.all(schedules)
        else:
            await search.only(plan)
    result: Any = search.ordinary.error or search.ordinary.result
    return Exploration(result, search.tried, why_not is None, why_not)

import asyncio
import contextlib
import json
import logging
import math
import operator
import re
import shlex
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Annotated, TypedDict

import anyio
import pytest
import trio

import tercet
from tercet import Channel, Limit, Retry, task, workflow
from tercet.graph import START, InMemorySaver, StateGraph
from tercet.prebuilt import ToolNode
from tercet.testing import explore, open_test_engine
from tercet.testing._explore import blocked_loop, trial
from tercet.types import RetryPolicy, Send, interrupt
from tests.testing import shop
from tests.testing.shop import db

pytestmark = pytest.mark.anyio
both_loops = pytest.mark.parametrize("anyio_backend", ["trio", "asyncio"])
trio_in_ci = pytest.mark.parametrize(
    "anyio_backend", ["trio", pytest.param("asyncio", marks=pytest.mark.slow)]
)
inbox = Channel("inbox", str)
log = []


@pytest.fixture
def anyio_backend():
    return "trio"


@pytest.fixture(autouse=True)
def _any_load(monkeypatch):
    monkeypatch.setattr(trial, "PATIENCE", 100)
    monkeypatch.setattr(trial, "LAST_CHANCE", 0)


@pytest.fixture
def failure(tmp_path):
    """The message of an exploration that must fail."""

    async def message(*args, **options):
        with pytest.raises(AssertionError) as caught:
            await explore(*args, save_in=tmp_path, **options)
        return str(caught.value)

    return message


async def outcomes(target, *args, **options):
    """What each schedule logged and ended with, in an exploration that must be exhaustive."""
    seen = set()

    def note(result):
        ending = type(result).__name__ if isinstance(result, Exception) else result
        seen.add(" ".join(map(str, log if ending is None else [*log, f"={ending}"])))

    found = await explore(target, *args, setup=log.clear, check=note, **options)
    assert found.exhaustive, found
    return seen


@task
async def say(word: str) -> str:
    log.append(word)
    return word


@task
def say_in_thread(word: str) -> str:
    log.append(word)
    return word


@workflow
async def chorus(*parts: str) -> None:
    async def sing(part):
        for word in part:
            await say(word)

    await tercet.gather(*map(sing, parts))


# The planted bugs.

PLANTED = {
    "race": (shop.checkout, {"check": lambda _: db["sold"] == 1}),
    "compensation": (shop.trip, {"check": lambda _: db["held"] == 0, "cancel": True}),
    "approval": (shop.expense, {"check": lambda _: len(db["told"]) == 1, "drive": shop.approve}),
}
TOLD = {
    "race": r"\*   1\. screen\('bob'\) runs \(ordinarily, in_stock\('ann'\) runs\)",
    "compensation": r"1\. hold\(\) runs\n\*   2\. the run is cancelled",
    "approval": r"tell\('approved'\) runs\n\*   3\. a sleep or a timeout in expense .* \+1 day",
}


@trio_in_ci
@pytest.mark.parametrize("bug", PLANTED)
async def test_a_planted_bug_is_found_and_its_mended_version_passes(bug, failure):
    target, options = PLANTED[bug]
    options = {**options, "setup": shop.reset}
    assert not (await explore(target, False, schedule="ordinary", **options)).exhaustive
    message = await failure(target, False, **options)
    assert "fails with 1 departure" in message
    assert re.search(TOLD[bug], message), message
    schedule = re.search("schedule='(.*)'", message)[1]
    again = await failure(target, False, schedule=schedule, **options)
    assert again.partition("To debug")[0] == message.partition("To debug")[0]
    found = await explore(target, True, **options)
    assert found.exhaustive and found.schedules > 2


@pytest.mark.slow
async def test_the_saved_journal_opens_in_the_debugger(failure):
    target, options = PLANTED["race"]
    message = await failure(target, False, setup=shop.reset, **options)
    words = shlex.split(re.search("To debug it: +(.*)", message)[1])
    ended = subprocess.run(
        [sys.executable, "-m", *words, "--until", "3"],
        input="p is_new, buyer\nquit\n",
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    assert "checkout" in ended.stdout
    async with tercet.open_client(words[words.index("--store") + 1]) as client:
        history = await (await client.get("under-test")).history()
    assert [call.name for entry in history for call in entry.calls].count("sell") == 2


# The search.


@trio_in_ci
async def test_every_interleaving_is_tried_once():
    found = await explore(chorus, "ab", "cd", "e", schedules=30)
    assert (found.schedules, found.exhaustive) == (math.factorial(5) // 4, True)
    assert str(found) == "30 schedules passed: exhaustive"
    assert await outcomes(chorus, "ab", "c") == {"a b c", "a c b", "c a b"}


async def test_a_space_that_is_one_too_large_is_not_called_exhaustive():
    found = await explore(chorus, "a", "b", "c", schedules=5, seed=7)
    assert (found.schedules, found.exhaustive) == (5, False)
    assert "more than 5" in str(found) and "seed=7" in str(found)


async def test_a_seed_gives_the_same_schedules_on_both_loops():
    async def tried(seed):
        seen = []
        options = {"setup": log.clear, "check": lambda _: seen.append("".join(log))}
        await explore(chorus, "abc", "def", schedules=8, seed=seed, **options)
        return seen

    on_asyncio = await anyio.to_thread.run_sync(asyncio.run, tried(1))
    assert await tried(1) == on_asyncio != await tried(2)


async def test_a_random_failure_is_shrunk(failure):
    # The few schedules that are tried in order all depart in their first steps.
    def check(_):
        return log.index("l") > log.index("f")

    message = await failure(chorus, "abcdef", "ghijkl", setup=log.clear, check=check, schedules=8)
    assert "fails with 1 departure " in message


async def test_without_a_check_results_must_agree(failure):
    @workflow
    async def first() -> str:
        return await tercet.race(say("a"), say("b"))

    assert "'b' is not the ordinary one, 'a'" in await failure(first)


async def test_a_check_may_raise_or_be_async(failure):
    async def check(_):
        assert log == ["a", "b"], "out of order"

    def fail(_):
        if log != ["a", "b"]:
            pytest.fail("out of order")

    for each in check, fail:
        assert "out of order" in await failure(chorus, "a", "b", setup=log.clear, check=each)


@pytest.mark.parametrize("check", [lambda _: len(log) == 2, lambda _: len(log) < 5])
async def test_state_that_is_not_reset_is_named_as_the_cause(check):
    log.clear()
    with pytest.raises(tercet.UsageError, match="pass `setup=`"):
        await explore(chorus, "a", "b", check=check)


async def test_steps_that_cannot_be_repeated_are_not_called_exhaustive():
    runs = []

    @task
    async def width() -> int:
        runs.append(None)
        return 2 if len(runs) < 3 else 3

    @workflow
    async def fickle() -> None:
        await tercet.gather(*(say("a") for _ in range(await width())))

    found = await explore(fickle, schedules=5)
    assert not found.exhaustive and "same steps" in found.why_not


@pytest.mark.parametrize(
    "options",
    [
        {"schedule": "3"},
        {"schedule": "9:9"},
        {"schedules": 0},
        {"failures": -1},
        {"failing": ["no_such_task"]},
        {"failing": {say: "boom"}},
        {"failing": {say: UnicodeDecodeError}},
        {"may_raise": "KeyError"},
        {"check": True},
        {"stand_ins": {"no_such_task": print}},
    ],
    ids=str,
)
async def test_a_bad_option_is_refused(options):
    with pytest.raises(tercet.InvalidArgument, match=f"{next(iter(options))}|stand-in"):
        await explore(chorus, "a", **options)


# Bodies.


@trio_in_ci
@pytest.mark.parametrize("speak", [say, say_in_thread])
async def test_the_loser_of_a_race_may_have_its_effect_or_not(speak):
    @workflow
    async def hedge() -> str:
        return await tercet.race(speak("a"), speak("b"))

    assert await outcomes(hedge) == {"a =a", "a b =a", "b =b", "b a =b"}


@both_loops
@pytest.mark.parametrize("seconds", [0, 3600])
async def test_bodies_interleave_at_their_sleeps_unless_they_hold_a_lock(seconds, anyio_backend):
    library = trio if anyio_backend == "trio" else asyncio
    locks = []

    @task
    async def add(lock: int) -> None:
        async with locks[lock]:
            seen = len(log)
            await library.sleep(seconds)
            log.append(seen)

    @workflow
    async def twice(first: int, second: int) -> None:
        await tercet.gather(add(first), add(second))

    locks += library.Lock(), library.Lock()
    assert await outcomes(twice, 0, 1) == {"0 0", "0 1"}
    assert await outcomes(twice, 0, 0) == {"0 1"}


@both_loops
@pytest.mark.parametrize("kind", ["async", "def", "other loop"])
async def test_a_body_waits_for_its_turn_after_a_task_that_it_calls(kind, anyio_backend):
    async def outer(word: str) -> None:
        log.append((await say(word)).upper())

    def blocking(word: str) -> None:
        log.append(say_in_thread(word).upper())

    other = {"trio": "asyncio", "asyncio": "trio"}[anyio_backend]
    body = task(blocking if kind == "def" else outer, backend=other if "loop" in kind else None)

    @workflow
    async def nested() -> None:
        await tercet.gather(body("a"), say("b"))

    assert await outcomes(nested) == {"a A b", "a b A", "b a A"}


async def test_a_stand_in_takes_the_place_of_a_body_and_of_its_executor():
    with ProcessPoolExecutor() as pool:
        far = task(print, executor=pool)

        @workflow
        async def job() -> None:
            await tercet.gather(far("a"), say.options(executor=pool)("b"))

        assert await outcomes(job, stand_ins={far: log.append}) == {"a b", "b a"}


@pytest.mark.parametrize("scope", ["run", "fleet"])
async def test_no_schedule_breaks_a_limit(scope):
    @task(limit=Limit("one", concurrent=1, scope=scope))
    async def inside() -> None:
        log.append("in")
        await trio.sleep(1)
        log.append("out")

    @workflow
    async def crowd() -> None:
        await tercet.gather(inside(), inside())

    assert await outcomes(crowd) == {"in out in out"}


async def test_a_thread_that_waits_for_another_task_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(trial, "PATIENCE", 0.05)
    monkeypatch.setattr(trial, "LAST_CHANCE", 100)
    ready = threading.Event()

    @task
    def wait() -> None:
        ready.wait()

    @task
    def signal() -> None:
        ready.set()

    @workflow
    async def pair() -> None:
        await tercet.gather(wait(), signal())

    found = await explore(pair, setup=ready.clear)
    assert not found.exhaustive and "wait() took over" in found.why_not


SUBTASKS = {
    "tercet.gather": lambda: tercet.gather(anyio.sleep(0), anyio.sleep(3600)),
    "tercet.race": lambda: tercet.race(anyio.sleep(3600), anyio.sleep_forever()),
    "asyncio.gather": lambda: asyncio.gather(asyncio.sleep(0)),
    "asyncio.wait_for": lambda: asyncio.wait_for(asyncio.sleep(0), 3600),
}


@pytest.mark.parametrize(
    ("anyio_backend", "how"),
    [("trio", "tercet.gather"), ("trio", "tercet.race"), *(("asyncio", it) for it in SUBTASKS)],
)
async def test_bodies_interleave_at_the_sleeps_of_their_subtasks(how, failure):
    @task
    async def add() -> None:
        seen = len(log)
        await SUBTASKS[how]()
        log.append(seen)

    @workflow
    async def twice() -> None:
        await tercet.gather(add(), add())

    message = await failure(twice, setup=log.clear, check=lambda _: log == [0, 1])
    assert "add() goes on after a sleep" in message and "fails the check" in message


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_sleeps_that_cannot_be_reordered_are_named():
    background = []

    @task
    async def careless(cancels: bool) -> None:
        background.append(asyncio.create_task(asyncio.sleep(3600)))
        await asyncio.sleep(0)
        if cancels:
            background[-1].cancel()

    @task(backend="trio")
    async def elsewhere() -> None:
        await trio.sleep(0)

    @workflow
    async def job(cancels: bool | None) -> None:
        await (elsewhere() if cancels is None else careless(cancels))

    assert (await explore(job, True)).exhaustive
    assert "careless leaves a background task running" in (await explore(job, False)).why_not
    assert "elsewhere sleeps on another event loop" in (await explore(job, None)).why_not
    assert asyncio.get_running_loop().get_task_factory() is None
    for each in background:
        each.cancel()


def plain(word):
    log.append(word)
    return word


async def without_await(word):
    return plain(word)


@trio_in_ci
@pytest.mark.parametrize("stand_in", [None, plain, without_await])
async def test_a_stand_in_may_be_cut_short_after_its_effect(stand_in):
    @workflow
    async def job(timeout: float | None) -> None:
        await say.options(timeout=timeout)("a")
        log.append("known")

    stand_ins = {say: stand_in} if stand_in else {}
    cancelled = await outcomes(job, None, cancel=True, stand_ins=stand_ins)
    assert cancelled == {"a known", "=RunCancelled", *["a =RunCancelled"] * bool(stand_in)}
    timed_out = await outcomes(job, 5, stand_ins=stand_ins)
    assert timed_out == {"a known", "=TaskTimeout", *["a =TaskTimeout"] * bool(stand_in)}


async def test_a_cancelled_body_is_not_taken_for_one_with_a_timer():
    @task
    async def pause() -> None:
        await trio.sleep(0)

    @workflow
    async def job() -> None:
        await pause()

    assert await outcomes(job, cancel=True) == {"", "=RunCancelled"}


@both_loops
async def test_bodies_interleave_between_two_uses_of_a_lock():
    shared = {}

    async def locked(action):
        async with shared["lock"]:
            return action()

    @task
    async def count():
        before = await locked(lambda: shared["count"])
        await locked(lambda: shared.update(count=before + 1))

    @workflow
    async def twice():
        await tercet.gather(count(), count())

    counts = set()
    found = await explore(
        twice,
        setup=lambda: shared.update(lock=anyio.Lock(), count=0),
        check=lambda _: counts.add(shared["count"]),
    )
    assert found.exhaustive and counts == {1, 2}


@both_loops
async def test_a_crash_in_a_shielded_sleep_ends_the_body():
    @task
    async def shielded():
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0)
            await anyio.sleep(60)

    @workflow
    async def main():
        await shielded()
        return "done"

    assert await outcomes(main, crashes=1) == {"=done"}


@both_loops
async def test_stand_ins_reach_a_thread_that_a_task_calls():
    @task
    async def email():
        log.append("real")

    async def node(state):
        await anyio.sleep(0)
        await email()

    app = StateGraph().add_node(node).add_edge(START, "node").compile(InMemorySaver())

    @task
    async def call():
        await app.ainvoke({}, {"thread_id": "1"})

    @workflow
    async def main():
        await call()

    log.clear()
    stand_ins = {email: lambda: log.append("fake")}
    assert "on another engine" in (await explore(main, stand_ins=stand_ins)).why_not
    async with open_test_engine(stand_ins=stand_ins) as engine:
        await engine.run(main)
    assert set(log) == {"fake"}
    await call()
    assert log[-1] == "real"


# Time.


async def test_a_slow_task_can_put_a_later_sleep_past_an_earlier_deadline():
    @workflow
    async def hurried() -> None:
        with trio.move_on_after(10):
            await say("a")
            await trio.sleep(5)
            log.append("rested")

    assert await outcomes(hurried) == {"a rested", "a", ""}
    steps = []
    await explore(hurried, check=lambda _: steps.append(None))
    # Two of them have the deadline pass while the task is under way.
    assert len(steps) - 1 == 4


async def test_timers_keep_their_order():
    @workflow
    async def alarms() -> str:
        async def ring(seconds):
            await trio.sleep(seconds)
            return str(seconds)

        return await tercet.race(ring(2), ring(1))

    assert await outcomes(alarms) == {"=1"}


@trio_in_ci
async def test_timeouts_and_retries(caplog):
    slow = say.options(timeout=0.001, retry=Retry(attempts=2, initial=3600))

    @workflow
    async def job() -> None:
        await slow("a")

    with caplog.at_level(logging.DEBUG):
        assert await outcomes(job) == {"a", "=TaskTimeout"}
    assert not [record for record in caplog.records if record.name.startswith("tercet")]


async def test_a_def_task_keeps_its_result_past_its_timeout_unless_it_is_abandoned():
    @workflow
    async def job(abandon: bool) -> str:
        return await say_in_thread.options(timeout=5, abandon_on_cancel=abandon)("a")

    assert await outcomes(job, False) == {"a =a"}
    assert await outcomes(job, True) == {"a =a", "a =TaskTimeout"}


async def test_a_loop_that_polls_does_not_keep_its_deadline_from_passing():
    @workflow
    async def poll() -> str:
        with trio.move_on_after(60):
            while True:
                await say("a")
        return "gave up"

    found = await explore(poll, max_steps=10)
    assert (found.result, found.exhaustive) == ("gave up", False)


@both_loops
async def test_a_timeout_on_the_real_clock_is_not_called_exhaustive():
    @task
    async def impatient() -> bool:
        with anyio.move_on_after(0.001) as scope:
            await anyio.sleep(3600)
        return scope.cancelled_caught

    @workflow
    async def job() -> bool:
        return await impatient()

    found = await explore(job)
    assert found.result is True and "event loop's clock" in found.why_not


# Messages and children.


@both_loops
async def test_messages_arrive_at_any_point_and_may_be_too_late():
    @workflow
    async def listen() -> None:
        with trio.move_on_after(60):
            for _ in range(2):
                log.append(await inbox.receive())

    async def drive(run):
        async with anyio.create_task_group() as group:
            group.start_soon(run.send, inbox, "a")
            group.start_soon(run.send, inbox, "b")

    assert await outcomes(listen, drive=drive) == {"a b", "b a", "a", "b", ""}


@trio_in_ci
async def test_drive_may_poll():
    @workflow
    async def counter() -> int:
        await say("a")
        return await tercet.ask("How many?")

    async def drive(run):
        while not (questions := await run.questions()):
            await anyio.sleep(60)
        await run.answer(questions[0].id, 3)

    assert (await explore(counter, drive=drive, schedules=6)).result == 3


async def test_a_drive_that_polls_for_ever_is_named_as_the_cause():
    async def drive(run):
        while not await run.questions():
            await trio.sleep(60)

    found = await explore(chorus, drive=drive, max_steps=10, schedules=1)
    assert "drive was still at work" in found.why_not


@both_loops
async def test_the_sleeps_of_drive_take_no_real_time():
    async def drive(run):
        await run.wait_idle()
        await tercet.sleep(3600)
        await tercet.gather(tercet.sleep(3600))
        await run.answer("pay", True)

    shop.reset()
    await explore(shop.expense, True, drive=drive, schedule="ordinary")
    assert db["told"] == ["approved"]


@workflow
async def ask_after_retries() -> bool:
    await say.options(retry=Retry())("a")
    return await tercet.ask("Pay?", id="pay")


async def test_wait_idle_waits_past_a_retry_that_the_schedule_has_caused():
    assert await outcomes(ask_after_retries, drive=shop.approve, failures=2) == {"a =True"}


async def test_steps_and_waits_name_the_question(failure):
    message = await failure(ask_after_retries, drive=shop.approve, check=lambda _: False)
    assert "the answer True to 'Pay?' arrives" in message
    assert "waits for an answer to pay ('Pay?')" in await failure(ask_after_retries)


async def test_a_failure_that_a_handler_passes_on_to_drive_is_not_a_bug():
    @workflow
    async def cart() -> None:
        items = []

        async def add(item: str) -> None:
            items.append(await say(item))

        async with tercet.open_rpc(add):
            await tercet.wait_until(lambda: items)

    async def persist(run):
        try:
            await run.call("add", "a")
        except ConnectionError:
            await run.call("add", "b")

    found = await explore(cart, drive=lambda run: run.call("add", "a"), failures=1)
    assert "drive does not catch ConnectionError" in found.why_not
    assert await outcomes(cart, drive=persist, failures=1) == {"a", "b"}


@trio_in_ci
@pytest.mark.parametrize("is_waiting", [False, True])
async def test_messages_may_reach_a_run_together(is_waiting):
    other = Channel("other", str)

    @workflow
    async def desk() -> None:
        if is_waiting:
            await tercet.ask("Ready?", id="pay")
        ready = await tercet.wait_any(inbox, other)
        log.extend(ready[inbox] + ready[other])

    async def drive(run):
        if is_waiting:
            await shop.approve(run)
        await run.send(inbox, "a")
        await run.send(other, "b")

    assert await outcomes(desk, drive=drive) == {"a", "a b"}


async def test_a_waiting_run_may_take_a_batch(failure):
    @workflow
    async def batch() -> list[str]:
        return await tercet.wait_for(inbox, max_count=2)

    async def drive(run):
        await run.wait_idle()
        await run.send(inbox, "a")
        await run.send(inbox, "b")

    message = await failure(batch, drive=drive)
    assert "1 departure" in message and "batch is slow to read its messages" in message
    assert "['a', 'b'] is not the ordinary one" in message


async def test_drive_may_cancel():
    seen = await outcomes(chorus, "a", drive=lambda run: run.cancel())
    assert seen == {"a", "=RunCancelled"}


async def test_an_error_of_drive_is_a_failure(failure):
    async def drive(run):
        await run.answer("misspelt", True)

    assert "drive raised UnknownName" in await failure(shop.expense, True, drive=drive)


@workflow
async def child(word: str) -> str:
    return await say(word)


@trio_in_ci
async def test_children_interleave():
    @workflow
    async def parent() -> None:
        children = [await tercet.spawn(child, word) for word in "ab"]
        await say("c")
        for each in children:
            await each.result()

    assert len(await outcomes(parent)) == 6


@trio_in_ci
@pytest.mark.parametrize("how", ["cancel", "deadline"])
async def test_a_child_may_be_cancelled_before_it_starts(how):
    @workflow
    async def ship() -> None:
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await say("released")

    @workflow
    async def order() -> None:
        one = await tercet.spawn(ship, deadline=60 if how == "deadline" else None)
        if how == "cancel":
            await one.cancel()
        with contextlib.suppress(tercet.RunCancelled):
            await one.result()

    assert await outcomes(order) == {"released", ""}


async def test_the_run_itself_may_be_cancelled_before_it_starts():
    @workflow
    async def job() -> None:
        with trio.CancelScope(shield=True):
            await say("a")

    assert "=RunCancelled" in await outcomes(job, cancel=True)


async def test_children_reach_a_limit_in_either_order():
    limited = say.options(limit=Limit("one at a time", concurrent=1))

    @workflow
    async def one(word: str) -> None:
        await limited(word)

    @workflow
    async def parent() -> None:
        for each in [await tercet.spawn(one, word) for word in "ab"]:
            await each.result()

    assert await outcomes(parent) == {"a b", "b a"}


async def test_a_child_that_has_no_task_may_still_be_slow():
    @workflow
    async def instant() -> str:
        return "child"

    @workflow
    async def parent() -> str:
        return await tercet.race((await tercet.spawn(instant)).result(), say("task"))

    assert {each.partition("=")[2] for each in await outcomes(parent)} == {"child", "task"}


async def test_a_message_to_another_run_takes_its_own_time():
    @workflow
    async def listener() -> None:
        await say(await inbox.receive() + await inbox.receive())

    @workflow
    async def parent() -> None:
        one = await tercet.spawn(listener)
        await tercet.gather(one.send(inbox, "a"), one.send(inbox, "b"))
        await one.result()

    assert await outcomes(parent) == {"ab", "ba"}


async def test_a_child_with_an_executor_runs_here():
    with ProcessPoolExecutor() as pool:

        @workflow
        async def parent() -> str:
            return await (await tercet.spawn(child, "a", executor=pool)).result()

        assert await outcomes(parent) == {"a =a"}


async def test_either_of_two_children_may_end_an_equal_sleep_first():
    @workflow
    async def child(name):
        await tercet.sleep(1)
        return name

    @workflow
    async def main():
        first, second = [await tercet.spawn(child, name) for name in "ab"]
        return await tercet.race(first.result(), second.result())

    assert await outcomes(main) == {"=a", "=b"}


async def test_sends_that_are_too_late_are_no_failure_in_a_task_group():
    @workflow
    async def main():
        return await inbox.receive()

    async def send_both(run):
        async with anyio.create_task_group() as group:
            for text in "ab":
                group.start_soon(run.send, inbox, text)

    assert await outcomes(main, drive=send_both) == {"=a", "=b"}


@pytest.mark.parametrize("fault", [{"cancel": True}, {"failures": 1}], ids=str)
async def test_a_fault_may_keep_a_run_from_the_question_that_drive_answers(fault):
    @task
    async def hold():
        pass

    @workflow
    async def main():
        try:
            await hold()
            return await tercet.ask("Ship it?", id="ship")
        finally:
            with trio.CancelScope(shield=True):
                await tercet.sleep(5)

    async def approve(run):
        await run.wait_idle()
        await run.answer("ship", True)

    ending = "=RunCancelled" if "cancel" in fault else "=ConnectionError"
    assert await outcomes(main, drive=approve, **fault) == {"=True", ending}


# Runs that do not end well.


@pytest.mark.parametrize("detach", [False, True])
async def test_a_child_that_is_held_is_a_failure_with_its_cause(detach, failure):
    @workflow
    async def child():
        await trio.to_thread.run_sync(str)

    @workflow
    async def main():
        started = await tercet.spawn(child, detach=detach)
        return detach or await started.result()

    assert re.search("The child child .* is held: NotDurableError", await failure(main))


async def test_a_run_that_waits_for_ever_is_a_failure(failure):
    @workflow
    async def stuck() -> None:
        if await tercet.race(say("a"), say("b")) == "b":
            await inbox.receive()

    message = await failure(stuck)
    assert "1 departure" in message and "can never end: stuck waits for inbox" in message


@both_loops
async def test_bodies_that_deadlock_are_a_failure(failure):
    locks = {"a": anyio.Lock(), "b": anyio.Lock()}

    @task
    async def both(first: str, second: str) -> None:
        async with locks[first]:
            await say(first)
            async with locks[second]:
                pass

    @workflow
    async def crossed() -> None:
        await tercet.gather(both("a", "b"), both("b", "a"))

    assert "both('b', 'a') waits for a lock" in await failure(crossed)
    assert not any(lock.locked() for lock in locks.values())


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_wait_for_an_event_is_waited_for_and_then_described(failure, monkeypatch):
    @task
    async def call(delay: float | None) -> None:
        event = asyncio.Event()
        if delay is not None:
            loop = asyncio.get_running_loop()
            threading.Timer(delay, loop.call_soon_threadsafe, [event.set]).start()
        await event.wait()

    @workflow
    async def job(delay: float | None) -> None:
        await call(delay)

    monkeypatch.setattr(trial, "LAST_CHANCE", 0.01)
    message = await failure(job, None)
    assert re.search(r"in Event.wait at test_explore.py:\d+. Nothing woke it in 0.05 s", message)
    monkeypatch.setattr(trial, "LAST_CHANCE", 100)
    assert (await explore(job, 0.02)).result is None


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("waker", ["thread", "timer", "task"])
async def test_a_wake_up_is_waited_for_as_long_as_work_goes_on(waker, monkeypatch):
    loop, events, pending = asyncio.get_running_loop(), [], []

    async def later(delay):
        await asyncio.sleep(0)
        await asyncio.wait([loop.create_future()], timeout=delay)
        events[-1].set()

    @task
    async def begin(delay: float) -> None:
        events.append(event := asyncio.Event())
        timer = threading.Timer(delay, loop.call_soon_threadsafe, [event.set])
        if waker == "timer":
            timer = loop.call_later(delay, event.set)
        elif waker == "task":
            timer = loop.create_task(later(delay))
        else:
            timer.start()
        pending.append(timer)

    @task
    async def wait() -> None:
        await events[-1].wait()

    @workflow
    async def job(delay: float) -> None:
        await begin(delay)
        await wait()

    monkeypatch.setattr(trial, "LAST_CHANCE", 0.01)
    assert (await explore(job, 0.12, schedule="ordinary")).result is None
    monkeypatch.setattr(trial, "LONGEST_WAIT", 0)
    with pytest.raises(tercet.UsageError, match=r"cannot tell.*(thread|task begin).*wait\(\)"):
        await explore(job, 3600)
    pending[-1].cancel()


async def test_a_trio_task_that_a_body_leaves_behind_may_wake_the_run(monkeypatch):
    event = trio.Event()

    async def later():
        await trio.to_thread.run_sync(time.sleep, 0.01)
        await trio.sleep(0.12)
        event.set()

    @task
    async def begin() -> None:
        nursery.start_soon(later)

    @workflow
    async def job() -> None:
        await begin()
        await task(lambda: event.wait(), name="wait")()

    monkeypatch.setattr(trial, "LAST_CHANCE", 0.01)
    async with trio.open_nursery() as nursery:
        assert (await explore(job, schedule="ordinary")).result is None


@pytest.mark.parametrize(
    "make", [threading.Lock, threading.RLock, threading.Condition, threading.Semaphore]
)
async def test_a_thread_that_waits_for_a_lock_lets_its_holder_go_on(make, monkeypatch):
    monkeypatch.setattr(trial, "LAST_CHANCE", 100)
    lock = make()

    @task
    def note(text: str) -> None:
        log.append(text)

    @task
    def guarded(name: str) -> None:
        with lock:
            note(name)
            log.append(name)

    @workflow
    async def pair() -> None:
        await tercet.gather(guarded("a"), guarded("b"))

    found = await explore(
        pair, setup=log.clear, check=lambda _: "".join(log) in ("aabb", "bbaa"), schedules=2
    )
    assert "waits in its thread for a lock" in found.why_not and "took over" not in found.why_not


@both_loops
@pytest.mark.parametrize("holder", ["def", "async", "event"])
async def test_a_body_that_blocks_the_loop_to_wait_for_another_is_named(holder, monkeypatch):
    monkeypatch.setattr(blocked_loop, "INTERVAL", 0.01)
    lock, event = threading.Lock(), threading.Event()

    def holds() -> None:
        with lock:
            say_in_thread("held")

    async def holds_on_the_loop() -> None:
        with lock:
            await say("held")

    def sets() -> None:
        say_in_thread("soon")
        event.set()

    @task
    async def blocks() -> None:
        with (
            contextlib.suppress(Exception),
            contextlib.nullcontext() if holder == "event" else lock,
        ):
            assert holder != "event" or event.wait()

    other = task({"def": holds, "async": holds_on_the_loop, "event": sets}[holder])

    @workflow
    async def pair() -> None:
        await tercet.gather(other(), blocks())

    wait = "Event.wait" if holder == "event" else "Lock.acquire"
    with pytest.raises(tercet.UsageError, match=f"'blocks' blocks the .* {wait} at test_explore"):
        await explore(pair)
    assert not lock.locked()


@pytest.mark.slow
async def test_a_body_may_block_the_loop_for_a_thread_that_is_at_work(monkeypatch):
    monkeypatch.setattr(blocked_loop, "INTERVAL", 0.03)
    lock = threading.Lock()

    @task
    async def blocks() -> None:
        lock.acquire()
        threading.Timer(0.5, lock.release).start()
        with lock:
            pass

    @workflow
    async def job() -> None:
        await blocks()

    assert (await explore(job)).exhaustive


async def test_threads_that_deadlock_are_a_failure(failure, monkeypatch):
    monkeypatch.setattr(trial, "LAST_CHANCE", 0.05)
    locks = {"a": threading.Lock(), "b": threading.Lock()}

    @task
    def nothing() -> None:
        pass

    @task
    def both(first: str, second: str) -> None:
        locks[first].acquire()
        nothing()
        locks[second].acquire()

    @workflow
    async def crossed() -> None:
        await tercet.gather(both("a", "b"), both("b", "a"))

    message = await failure(crossed)
    for lock in locks.values():
        lock.release()
    assert "seems to be deadlocked" in message
    assert len(re.findall(r"waits for a lock.*? in Lock.acquire at test_explore.py", message)) == 2


@both_loops
async def test_two_explorations_can_share_a_loop():
    @workflow
    async def pair() -> None:
        await tercet.gather(say("a"), say("b"))

    with anyio.fail_after(100):
        found = await tercet.gather(explore(pair), explore(pair))
    assert [(each.schedules, each.exhaustive) for each in found] == [(2, True)] * 2


async def test_a_run_that_never_ends_is_a_failure(failure):
    @workflow
    async def endless() -> None:
        while True:
            await say("a")

    message = await failure(endless, max_steps=30)
    assert "has not ended after 30 steps" in message and "       ...\n" in message


async def test_an_exception_is_a_failure_unless_it_is_allowed(failure):
    @workflow
    async def picky() -> None:
        if await tercet.race(say("a"), say("b")) == "b":
            raise KeyError("b")

    assert "raised KeyError('b')" in await failure(picky, check=lambda _: True, cancel=True)
    assert "b =KeyError" in await outcomes(picky, may_raise=KeyError)


@both_loops
async def test_the_caller_can_cancel_an_exploration():
    @workflow
    async def job() -> None:
        await tercet.gather(say_in_thread("a"), say("b"), say("c"))

    async def cancel(word):
        scope.cancel()

    with anyio.CancelScope() as scope:
        await explore(job, setup=log.clear, stand_ins={say: cancel})
    assert scope.cancelled_caught and log == ["a"]


# Faults.


@trio_in_ci
@pytest.mark.parametrize("speak", [say, say_in_thread])
async def test_failures(speak):
    @workflow
    async def job() -> None:
        await speak.options(retry=Retry(attempts=2, on=OSError))("a")

    assert await outcomes(job, failures=True) == {"a"}
    assert await outcomes(job, failures=2) == {"a", "=ConnectionError"}
    assert await outcomes(job, failing={speak: KeyError("no")}) == {"a", "=KeyError"}
    assert await outcomes(job, failing=[shop.hold], failures=2) == {"a"}


@trio_in_ci
@pytest.mark.parametrize("speak", [say, say_in_thread])
async def test_a_crash_repeats_only_the_task_that_it_cuts_short(speak):
    @workflow
    async def job() -> None:
        await speak("a")
        await speak.options(at_most_once=True)("b")

    seen = await outcomes(job, crashes=1)
    assert seen == {"a b", "a a b", "a =TaskInterrupted", "a b =TaskInterrupted"}


@pytest.mark.slow
async def test_drive_and_nested_calls_outlast_a_crash():
    @task
    async def outer() -> str:
        await say("a")
        return await inbox.receive()

    @workflow(channels=[inbox])
    async def job() -> str:
        return await outer()

    seen = await outcomes(job, crashes=1, drive=lambda run: run.send(inbox, "hi"))
    assert seen == {"a =hi", "a a =hi"}


async def test_a_transaction_has_its_effect_once_in_each_schedule(tmp_path):
    def connect():
        connection = sqlite3.connect(tmp_path / "app.db", timeout=60)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    def execute(statement):
        with contextlib.closing(connect()) as connection, connection:
            return connection.execute(statement).fetchall()

    @tercet.transaction(connect)
    def charge(connection: sqlite3.Connection) -> None:
        connection.execute("INSERT INTO charges VALUES (1)")

    @workflow
    async def job() -> None:
        await charge()

    execute("CREATE TABLE charges (cents)")
    found = await explore(
        job,
        crashes=1,
        setup=lambda: execute("DELETE FROM charges"),
        check=lambda _: execute("SELECT * FROM charges") == [(1,)],
    )
    assert (found.exhaustive, found.schedules) == (True, 3)


# Graphs.


class State(TypedDict, total=False):
    words: Annotated[list[str], operator.add]


@trio_in_ci
async def test_a_graph_with_send_and_interrupt(failure):
    def work(word):
        log.append(word)
        return {"words": [word]}

    async def review(state):
        return {"words": [interrupt("Good?")]}

    async def drive(run):
        await run.wait_idle()
        for question in await run.questions():
            await run.answer(question.id, "yes")

    graph = StateGraph(State).add_node(work).add_node(review).add_edge("work", "review")
    graph.add_conditional_edges(START, lambda _: [Send("work", each) for each in "ab"])
    app = graph.compile()
    seen = await outcomes(app, {}, drive=drive)
    assert seen == {f"{order} ={ {'words': ['a', 'b', 'yes']} }" for order in ("a b", "b a")}
    message = await failure(app, {}, drive=drive, setup=log.clear, check=lambda _: log[0] == "a")
    assert "work('b') runs (ordinarily, work('a') runs)" in message
    assert "pass `drive`" in await failure(app, {})


@pytest.mark.parametrize("stand_ins", [{}, {"once": lambda state: log.append("ran")}])
@pytest.mark.slow
async def test_a_def_node_never_runs_twice_for_a_timeout_or_a_failure(stand_ins):
    def once(state):
        log.append("ran")

    graph = StateGraph(State)
    graph.add_node(once, timeout=5, retry_policy=RetryPolicy(max_attempts=2))
    app = graph.add_edge(START, "once").compile()
    seen = await outcomes(app, {}, stand_ins=stand_ins)
    assert {each.partition(" =")[0] for each in seen} == {"ran"}
    app = StateGraph(State).add_node(once, retry_policy=RetryPolicy()).add_edge(START, "once")
    [ending] = await outcomes(app.compile(), {}, failures=1, stand_ins=stand_ins)
    assert ending.startswith("ran ={")


async def test_tools_are_steps_and_fail_as_tools_do():
    def look_up(word: str) -> str:
        """Look a word up."""
        log.append(word)
        return word

    class Chat(TypedDict):
        messages: Annotated[list, operator.add]

    calls = [
        {"id": each, "type": "function", "function": {"name": "look_up", "arguments": arguments}}
        for each in "ab"
        for arguments in [json.dumps({"word": each})]
    ]
    graph = StateGraph(Chat).add_node("tools", ToolNode([look_up], handle_tool_errors=True))
    app = graph.add_edge(START, "tools").compile()
    chat = {"messages": [{"role": "assistant", "content": "", "tool_calls": calls}]}
    seen = await outcomes(app, chat, failing=[look_up])
    assert {each.partition(" ={")[0] for each in seen} == {"a b", "b a", "a", "b"}

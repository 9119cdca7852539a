"""The outline that `show` and the inspector are drawn from."""

import pytest
import trio

import tercet
from tercet._engine.state.summary import Outline
from tercet.testing import open_test_engine

pytestmark = pytest.mark.trio


@tercet.task
async def double(n):
    return 2 * n


async def outline_of(run):
    """Fed an entry at a time, and checked against the changes that it reports."""
    await run.wait_idle()
    outline, known = Outline(run.id), {}
    for entry in await run.history():
        known |= {step.number: step.dump() for step in outline.feed([entry])}
    known |= {step.number: step.dump() for step in outline.notice(run._row)}
    assert known == {step.number: step.dump() for step in outline.steps}
    return outline


def shape(nodes):
    return [(node.get("name", node["branch"]), *shape(node["calls"])) for node in nodes]


def states(outline):
    return [(step.name, step.state) for step in outline.steps if not step.void]


async def test_calls_nest_under_their_branches_tasks_and_workflows():
    @tercet.workflow
    async def inner():
        return await tercet.gather(double(1), double(2))

    @tercet.task
    async def outer():
        return await inner()

    @tercet.workflow
    async def flow():
        await double(0)
        await tercet.gather(tercet.gather(outer()))

    async with open_test_engine() as engine:
        outline = await outline_of(await engine.start(flow))
    nested = ("outer", ("inner", ("0.0", ("double",)), ("0.1", ("double",))))
    assert shape(outline.tree()) == [("double",), ("0.0.0", nested)]
    assert outline.steps[1].result == "[2, 4]"


async def test_a_wait_that_was_cancelled_without_an_entry_is_seen_to_be_over():
    @tercet.workflow
    async def flow():
        await tercet.race(tercet.wait_for("lost"), tercet.ask("same", id="old"), double(1))
        await tercet.ask("same", id="new")

    async with open_test_engine() as engine:
        outline = await outline_of(await engine.start(flow))
    assert [(step.state, step.question) for step in outline.steps] == [
        ("cancelled", None),
        ("cancelled", None),
        ("completed", None),
        ("waiting", "new"),
    ]


async def test_a_retry_reopens_what_its_failure_cancelled_and_keeps_what_finished():
    broken = [True]

    @tercet.task
    async def charge():
        await tercet.wait_for("go")
        if broken:
            raise ValueError("declined")

    @tercet.task
    async def linger():
        await tercet.wait_for("never")

    @tercet.workflow
    async def flow():
        await tercet.gather(double(1), charge(), linger())

    async with open_test_engine() as engine:
        run = await engine.start(flow)
        await run.wait_idle()
        await run.send("go", 1)
        with pytest.raises(ValueError):
            await run.result()
        before = states(await outline_of(run))[:3]
        broken.clear()
        await run.retry()
        outline = await outline_of(run)
    assert before == [("double", "completed"), ("charge", "failed"), ("linger", "cancelled")]
    after = [("double", "completed"), ("charge", "completed"), ("linger", "running")]
    assert states(outline)[:3] == after
    assert [each["error"] for each in outline.steps[1].failures] == ["ValueError: declined"]


async def test_a_fork_shows_the_call_that_it_made_afresh_once():
    @tercet.workflow
    async def flow():
        return await double(await double(1))

    async with open_test_engine() as engine:
        run = await engine.start(flow)
        await run.result()
        outline = await outline_of(await run.fork(at=2))
    assert [(step.preview, step.void) for step in outline.steps] == [
        ("1", False),
        ("2", True),
        ("2", False),
    ]
    assert [node["result"] for node in outline.tree()] == ["2", "4"]


async def test_a_child_lasts_until_it_ends_and_a_detached_one_outlives_its_parent():
    @tercet.workflow
    async def child(wait):
        await trio.sleep_forever() if wait else await double(1)
        return "done"

    @tercet.workflow
    async def flow():
        await (await tercet.spawn(child, False, run_id="a")).result()
        await tercet.spawn(child, True, run_id="b")
        await tercet.spawn(child, True, run_id="c", detach=True)

    async with open_test_engine() as engine:
        run = await engine.start(flow)
        await run.result()
        outline = await outline_of(run)
    spawns = {step.child: (step.state, step.result) for step in outline.steps if step.child}
    assert spawns == {
        "a": ("completed", "'done'"),
        "b": ("cancelled", None),
        "c": ("running", None),
    }
    assert outline.summary(run._row)["children"] == ["a", "b", "c"]

"""`@transaction`, in processes that are killed or frozen at each point."""

import signal

import pytest

import tercet
from tests.support.databases import on
from tests.support.processes import Script
from tests.support.servers import wait_until

SOURCE = """
    import os, signal, sqlite3, sys, trio, tercet
    from tercet._engine.transactions import attempt

    attempt.PATIENCE = 0.1
    url = sys.argv[1]

    def point(name):
        mark(name)
        if os.environ.get("FREEZE_AT") == name:
            del os.environ["FREEZE_AT"]
            signal.raise_signal(signal.SIGSTOP)

    class Marking:
        def close(self):
            if done:
                point("committed")
            super().close()

    done = []

    def connect():
        point("connecting")
        if url.startswith("postgresql"):
            import psycopg
            return type("C", (Marking, psycopg.Connection), {}).connect(url)
        return sqlite3.connect(url, factory=type("C", (Marking, sqlite3.Connection), {}))

    record = attempt.Outcomes.record

    async def marked_record(*args):
        await record(*args)
        point("recorded")
        done.append(True)

    attempt.Outcomes.record = marked_record

    @tercet.transaction(connect)
    def charge(db) -> int:
        point("begun")
        if "DECLINE" in os.environ:
            raise ValueError("declined")
        db.execute(f"INSERT INTO charges VALUES ({os.getpid()})")
        point("written")
        return os.getpid()

    @tercet.task
    def ship() -> None:
        point("journaled")

    @tercet.workflow
    async def order() -> int:
        charged = await charge()
        mark("knows of the charge")
        await ship()
        return charged

    async def main():
        async with tercet.open_engine(workflows=[order], lease=float(sys.argv[2])) as engine:
            run = await engine.start(order, run_id="order")
            print(await run.wait_idle())

    trio.run(main)
"""


def result(store):
    with tercet.connect(store) as client:
        return client.get("order").result()


@on("sqlite3", "psycopg")
def test_a_write_happens_once_wherever_the_process_is_killed(app, tmp_path):
    # On SQLite, the store is in the same file.
    script = Script(tmp_path, SOURCE, store=app.store if app.is_sqlite else None)
    for point in ("begun", "written", "recorded"):
        script.crash(app.url, 15, at=point)
        assert app.charges == []
    script.crash(app.url, 15, at="committed")
    (charged,) = app.charges
    script.crash(app.url, 15, at="journaled")
    assert script.run(app.url, 15).out == "completed"
    assert app.charges == [charged] == [result(script.store)]
    assert script.marks.count("written") == 3


@on("sqlite3")
@pytest.mark.parametrize("point", ["recorded", "committed"])
def test_a_run_that_is_cancelled_after_a_crash_learns_whether_it_wrote(app, tmp_path, point):
    script = Script(tmp_path, SOURCE)
    script.crash(app.url, 15, at=point)
    with tercet.connect(script.store) as client:
        client.get("order").cancel()
    assert script.run(app.url, 15).out == "cancelled"
    wrote = point == "committed"
    assert (len(app.charges), "knows of the charge" in script.marks) == (wrote, wrote)
    assert script.marks.count("begun") == 1


@on("psycopg")
@pytest.mark.parametrize("point", ["connecting", "recorded"])
def test_a_frozen_worker_neither_holds_up_its_successor_nor_writes_after_it(app, tmp_path, point):
    script = Script(tmp_path, SOURCE, store=app.store)
    with script.start(app.url, 0.5, FREEZE_AT=point) as frozen:
        frozen.wait_for(point)
        assert script.run(app.url, 15, DECLINE=1).out == "failed"

        def thawed():
            frozen.signal(signal.SIGCONT)
            return frozen.popen.poll() is not None

        wait_until(thawed, "the first worker to end", 60)
        assert frozen.wait().out == "failed"
    assert app.charges == []


VARYING = """
    import os, sys, trio, tercet
    from typing import TypedDict
    from tercet.checkpoint.sqlite import SqliteSaver
    from tercet.graph import START, StateGraph

    url, durability, caller = sys.argv[1:]

    @tercet.task
    async def price() -> int:
        return os.getpid()

    @tercet.transaction(url)
    def charge(db, cents: int) -> int:
        db.execute(f"INSERT INTO charges VALUES ({cents})")
        return cents

    async def steps(cents):
        await charge(cents)
        mark("charged")
        return cents

    @tercet.task
    async def checkout() -> int:
        return await steps(await price())

    class State(TypedDict):
        cents: int

    async def quote(state):
        return {"cents": os.getpid()}

    async def pay(state):
        await steps(state["cents"])

    graph = StateGraph(State).add_sequence([quote, pay]).add_edge(START, "quote")

    @tercet.workflow
    async def order() -> int:
        return await (checkout() if caller == "task" else steps(await price()))

    async def main():
        if caller == "node":
            app = graph.compile(SqliteSaver(os.environ["TERCET_STORE"]))
            config = {"configurable": {"thread_id": "1"}}
            given = None if "AGAIN" in os.environ else {"cents": 0}
            print((await app.ainvoke(given, config, durability=durability))["cents"])
        else:
            async with tercet.open_engine(workflows=[order]) as engine:
                print(await engine.run(order, run_id="order", durability=durability))

    # So that "async" mode does not get its commit in first by chance.
    from tercet._engine.run import write_buffer
    write_buffer.TRAIL = 60
    trio.run(main)
"""


@on("sqlite3")
@pytest.mark.parametrize(
    ("durability", "caller"),
    [("exit", "workflow"), ("async", "workflow"), ("exit", "task"), ("exit", "node")],
)
@pytest.mark.sampled("caller")
def test_what_led_to_a_write_is_not_lost_in_any_durability_mode(app, tmp_path, durability, caller):
    script = Script(tmp_path, VARYING)
    script.crash(app.url, durability, caller, at="charged")
    charged = int(script.run(app.url, durability, caller, AGAIN=1).out)
    assert app.charges == [charged]

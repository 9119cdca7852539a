"""Records this version's stores: `python -m tests.released.record FOLDER`.

Do it for each release that changes a format, into a new folder. Old folders never change.
Stored tracebacks hold file paths, so record from a folder whose name may be published.
"""

import base64
import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import redis
import trio

import tercet
from tercet.graph import Command
from tests.released import programs
from tests.support import servers
from tests.support.waiting import until


async def record_threads(url):
    for scheduler in ("independent", "superstep"):
        app = programs.graph(scheduler, url)
        done, paused = ({"thread_id": f"{scheduler} {name}"} for name in ("done", "paused"))
        await app.ainvoke({"ask": True}, done)
        await app.ainvoke(Command(resume="yes"), done)
        await app.aupdate_state(done, {"log": ["edited"], "ask": False})
        await app.ainvoke({"log": ["hello"]}, paused)
        await app.ainvoke({"ask": True}, paused)
    app, thread = programs.tally(url), {"thread_id": "tally"}
    for given in {"total": 1}, Command(resume=2), Command(resume=3), {}, Command(resume=4):
        await app.ainvoke(given, thread)
    app = programs.uneven(url)
    for name in "unfolded", "cancelled":
        await app.ainvoke({"total": 5}, {"thread_id": name})
    # The next turn inherits the node's answer and its task.
    await app.ainvoke(Command(resume=10), {"thread_id": "cancelled"})
    await app.acancel({"thread_id": "cancelled"})
    await app.ainvoke(None, {"thread_id": "cancelled"})
    with programs.memory_in(url) as memory:
        await memory.aput(("users", "ada"), "drink", {"likes": "tea"})


async def record_runs(engine):
    for run_id, priority in ("first", 0), ("last", 1), ("urgent", 2):
        options = {"priority": priority, "attributes": {"tenant": "acme"}, "deadline": 9e8}
        run = await engine.start(programs.order, "acme", run_id=run_id, **options)
        if run_id == "first":
            await run.wait_idle()
    runs = {stop: await engine.start(programs.tour, stop, run_id=stop) for stop in programs.STOPS}
    # Once the run has declared the channel, these would be refused and not stored.
    await runs["message"].send("late", "of the wrong type")
    await runs["message"].send("late", "also wrong")
    finished = await engine.start(programs.tour, None, run_id="finished")
    await finished.result()
    await runs["message"].wait_idle()
    await runs["message"].call("add", "item")
    await runs["message"].send("late", 1, message_id="first")

    failed = await engine.start(programs.fragile, run_id="failed")
    await failed.wait_idle()
    await failed.retry()
    await failed.wait_idle()
    await (await failed.fork(at=2, run_id="forked")).wait_idle()
    await (await engine.start(programs.spinning, run_id="held")).wait_idle()
    for run_id in ("cancelled", "clean-up"):
        run = await engine.start(
            programs.tidy, run_id, run_id=run_id, key="tidy", on_busy="enqueue"
        )
        await run.wait_idle()
        await run.cancel()
    await engine.start(programs.fragile, run_id="pending", key="tidy", on_busy="enqueue")
    await engine.schedule("yearly", programs.fragile, cron="0 0 1 1 *", tz="Europe/Paris")
    # Five tasks are stuck at their gates, one waits, and all the other runs have been unloaded.
    await until(lambda: engine._access.driver.executing >= 5 and len(engine._worker.runs) == 6)


async def record_replaced_emits(url):
    async with tercet.open_engine(url) as engine:
        await (await engine.start(programs.speech, run_id="speech")).wait_idle()
    async with tercet.open_engine(url, [programs.speech]) as engine:
        run = await engine.get("speech")
        await run.answer("go on", True)
        await run.result()


async def record_and_die(url):
    programs.recording = True
    tercet.limits.switches = 5000
    await record_threads(url)
    await record_replaced_emits(url)
    async with tercet.open_engine(url, idle=0.2) as engine:
        await record_runs(engine)
        await trio.sleep(0.5)
        os._exit(0)


def record(url, **env):
    command = [sys.executable, "-m", __spec__.name, "--into", url]
    subprocess.run(command, check=True, env={**os.environ, **env})


def record_sqlite(target, **env):
    with tempfile.TemporaryDirectory() as scratch:
        record(f"{scratch}/store.db", **env)
        with contextlib.closing(sqlite3.connect(f"{scratch}/store.db")) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        target.write_bytes(Path(scratch, "store.db").read_bytes())


def main(folder):
    folder.mkdir()
    record_sqlite(folder / "plain.sqlite")
    record_sqlite(folder / "encrypted.sqlite", TERCET_KEYS=programs.KEYS)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "store.db")
        copy.write_bytes((folder / "plain.sqlite").read_bytes())
        export = ["export", "finished", "sleep", "--store", copy, "-o", folder / "export.json"]
        subprocess.run([sys.executable, "-m", "tercet", *export], check=True)
    with servers.Postgres() as postgres:
        record(f"{postgres.url}?schema=released")
        dump = [servers.program("pg_dump"), "-O", "-n", "released", postgres.url]
        subprocess.run([*dump, "-f", folder / "postgres.sql"], check=True)
    with servers.Redis() as server, redis.from_url(server.url) as client:
        record(f"{server.url}?prefix=released")
        keys = {
            key.decode(): base64.b64encode(client.dump(key)).decode() for key in client.keys("*")
        }
        (folder / "redis.json").write_text(json.dumps(keys, indent=0, sort_keys=True))
    (folder / "recorded-at.txt").write_text(f"{time.time():.0f}\n")


if __name__ == "__main__":
    if sys.argv[1] == "--into":
        trio.run(record_and_die, sys.argv[2])
    else:
        main(Path(sys.argv[1]))

"""What a SQLite store spends, counted in bytes, pages and instructions rather than in time."""

import base64
import random
from contextlib import closing

import pytest

from tercet.stores import SqliteStore
from tercet.stores._protocol import (
    LIVE,
    Append,
    Create,
    ExpectHead,
    Fence,
    Post,
    Publish,
    Put,
    Status,
)
from tests.stores.shorthand import LANE, OTHER_LANE, add, apply, finish, row, take, whole


def noise(draw, length):
    """Text that compresses far worse than words do."""
    return base64.b64encode(draw.randbytes(length))[:length].decode()


def log_bytes(path):
    return path.with_name("store.db-wal").stat().st_size


def instructions(store, call):
    """How many steps SQLite's virtual machine takes for the call."""
    steps = []

    def count_with(handler):
        for use in (store._file.read, store._file.write):
            use(lambda db: db.set_progress_handler(handler, 1))

    count_with(lambda: steps.append(1))
    call()
    count_with(None)
    return len(steps)


def test_a_step_writes_one_page_and_an_empty_claim_none(sqlite, path):
    add(sqlite, "a", owner="w")
    before = log_bytes(path)
    assert take(sqlite) == []
    assert log_bytes(path) == before
    apply(sqlite, Fence("a", "w", 0), Append("a", 0, ["e"]))
    assert log_bytes(path) == before + 24 + 4096


def test_steps_overwrite_a_short_log(sqlite, path):
    add(sqlite, "a", owner="w")
    for seq in range(500):
        apply(sqlite, Fence("a", "w", 0), Append("a", seq, ["e"]))
    assert log_bytes(path) < 200 * 4096
    assert len(whole(sqlite, "a").entries) == 500


@pytest.mark.parametrize("length", [511, 512, 16384, 16385])
def test_entries_of_every_size_come_back_as_text(sqlite, length):
    text = noise(random.Random(0), length)
    add(sqlite, "a")
    apply(sqlite, Fence("a", None, 0), Append("a", 0, [text]))
    apply(sqlite, Append("a", 1, [text] * 60))
    assert whole(sqlite, "a").entries == list(enumerate([text] * 61))


@pytest.mark.parametrize("sizes", [(350,) * 4, (600, 100, 600, 100), (80, 1200, 60, 60)])
def test_a_chat_of_500_turns_fits_in_a_megabyte(sqlite, path, sizes):
    draw = random.Random(0)
    thread = {"key": noise(draw, 32), "group": noise(draw, 32), "created": 1.8e9 + 0.1}
    for _ in range(500):
        id = noise(draw, 32)
        new = row(id, fingerprint=noise(draw, 16), wake_at=1, **thread)
        entries = [noise(draw, size) for size in sizes]
        apply(sqlite, Create(new), Append(id, 0, entries), finish(id, 1.8e9 + 0.2))
    sqlite.close()
    assert path.stat().st_size < 1_000_000


def test_purged_space_is_used_again(path):
    sizes = []
    for lap in range(4):
        with closing(SqliteStore(path)) as store:
            for id in (f"{lap}-{n:0100}" for n in range(50)):
                new = row(id, key=f"k{id}", group=f"g{id}", parent=f"p{id}")
                text = "x" * 400
                parts = [Append(id, 0, [text]), Publish(id, 1, text), Put(id, text, run=id)]
                apply(store, Create(new), *parts, Post(id, text, 1, dedupe=id), finish(id))
            assert store.purge(10) == 50
        sizes.append(path.stat().st_size)
    assert sizes == sizes[:1] * 4


def test_look_ups_cost_the_same_however_many_runs_there_are(sqlite):
    def crowd(numbers):
        kinds = [
            {"status": Status.WAITING},
            {"status": Status.WAITING, "wake_at": 500, "group": "g"},
            {"status": Status.HELD, "wake_at": 1},
            {"status": Status.COMPLETED, "key": "thread", "group": "g"},
            {"wake_at": 1, "key": "queue", "group": "g"},
            {"wake_at": 1, "lane": OTHER_LANE, "group": "g"},
            {"owner": "w"},
            {"wake_at": 500, "priority": 5},
        ]
        rows = [row(f"{k}-{n}", **kind) for n in numbers for k, kind in enumerate(kinds)]
        ended = {"status": Status.COMPLETED, "attributes": {"usual": True}}
        rows += [row(f"v{n}", lane=LANE._replace(version=str(n)), **ended) for n in numbers]
        apply(sqlite, *map(Create, rows))

    def costs(lap):
        id = f"new{lap}"
        new = row(id, key="thread", group="g", wake_at=1)
        calls = [
            lambda: take(sqlite, wanted=OTHER_LANE.__ne__),
            lambda: take(sqlite, wanted=OTHER_LANE.__ne__, group="g"),
            lambda: sqlite.runs(parent="p"),
            lambda: sqlite.runs(key="thread", limit=1),
            lambda: sqlite.runs(key="thread", statuses=LIVE),
            lambda: sqlite.runs(statuses=[Status.RUNNING]),
            lambda: sqlite.runs(statuses=LIVE, limit=2),
            lambda: sqlite.runs(limit=2, after="0-1"),
            lambda: sqlite.runs(statuses=[Status.CANCELLED]),
            lambda: sqlite.runs(workflow="rare"),
            lambda: sqlite.runs(attributes={"usual": True}, limit=2),
            lambda: sqlite.count(attributes={"usual": False}),
            lambda: sqlite.count(prefix="fir"),
            lambda: sqlite.oldest_pending(100),
            lambda: sqlite.write([[ExpectHead("thread", None)]]),
            lambda: apply(sqlite, Create(new)),
            lambda: take(sqlite, limit=2),
            lambda: apply(sqlite, finish(id)),
            lambda: add(sqlite, f"old{lap}", key=id, parent=id, status=Status.FAILED),
            lambda: sqlite.purge(10, f"old{lap}"),
        ]
        return [instructions(sqlite, call) for call in calls]

    add(sqlite, "first", key="queue", parent="p", owner="w", status=Status.RUNNING)
    crowd(range(10))
    few = costs(0)
    crowd(range(10, 400))
    for n, (before, after) in enumerate(zip(few, costs(1), strict=True)):
        assert 0 < after < before * 1.2, n


def test_a_claim_costs_the_same_however_many_runs_have_a_lower_priority(sqlite):
    def cost(lap, lower):
        apply(sqlite, *(Create(row(f"{lap} {n}", wake_at=1, priority=-1)) for n in range(lower)))
        add(sqlite, lap, wake_at=50)
        return instructions(sqlite, lambda: take(sqlite, limit=2))

    few = cost("few", 10)
    assert 0 < cost("many", 2000) < few * 1.2

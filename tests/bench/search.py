"""How long lists and counts take among many runs: `python -m tests.bench.search`.

It starts its own PostgreSQL and Redis on loopback, and fills their tables directly, which is
several times quicker than creating the runs. Every answer is checked. Filling takes nearly all of
the time, and grows with the runs. Add the argument 4 for a million.
"""

import collections
import contextlib
import itertools
import json
import tempfile
import time

from tercet.stores import open_store
from tercet.stores._network import wire
from tercet.stores._protocol import Create, Lane, RunRow, Status
from tercet.stores._search import BLOCK_BITS
from tests.bench.report import duration, table
from tests.bench.trial import scaled
from tests.support import servers

RUNS, PAGE = scaled(250_000), 50
HALF, RARE = RUNS // 2, max(RUNS // 50, 10)
LANES = [Lane("default", name, name) for name in ("order", "refund")]
ALL = range(1, RUNS + 1)
DONE = {"statuses": [Status.COMPLETED]}

#: For each search, its filters and the numbers of the runs that match.
SEARCHES = {
    "No filter": ({}, ALL),
    "A rare status": ({"statuses": [Status.FAILED]}, ALL[::RARE]),
    "A rare workflow": ({"workflow": "refund"}, ALL[1::RARE]),
    "An attribute that 1% have": ({"attributes": {"tenant": 5}}, ALL[4::100]),
    "The prefix of 100 ids": ({"prefix": "old-000001"}, ALL[99:199]),
    "The prefix of the older half": ({"prefix": "old-"}, ALL[:HALF]),
    "The time of the older half": ({"until": HALF + 1}, ALL[:HALF]),
    "That attribute, that time and the usual status": (
        {"attributes": {"tenant": 5}, "until": HALF + 1, **DONE},
        ALL[4:HALF:100],
    ),
    "That time and the usual status": (
        {"until": HALF + 1, **DONE},
        [n for n in ALL[:HALF] if n % RARE != 1],
    ),
}


def name(n):
    return f"old-{n:08}" if n <= HALF else f"{n * 2654435761 % 2**32:08x}{n:024x}"


def chunks():
    """Lists of the runs, each run with its number."""
    for first in range(0, RUNS, 5000):
        yield [(n, run(n)) for n in ALL[first : first + 5000]]


def run(n):
    status = Status.FAILED if n % RARE == 1 else Status.COMPLETED
    fields = {"status": status, "attributes": {"tenant": n % 100}}
    return RunRow(name(n), LANES[n % RARE == 2], name(n), "f" * 16, float(n), float(n), **fields)


def create(store):
    for chunk in chunks():
        store.write([[Create(row) for _, row in chunk]])


def fill_postgres(server):
    fixed = {"unread": 0, "live": False, "blocked": False}
    columns = ",".join(f'"{column}"' for column in [*wire._dump_row(run(1)), *fixed])
    with server.connect() as connection:
        connection.execute("SET search_path = tercet")
        with connection.cursor().copy(f"COPY runs ({columns}) FROM STDIN") as copy:
            for _, row in itertools.chain.from_iterable(chunks()):
                copy.write_row([*wire._dump_row(row).values(), *fixed.values()])
        connection.execute("INSERT INTO tercet_terms SELECT unnest(terms), n, id FROM runs")
        counted = "SELECT 0, lane, status, count(*) FROM runs GROUP BY lane, status"
        connection.execute(f"INSERT INTO tercet_counts {counted}")
        connection.execute("VACUUM ANALYZE")


def fill_redis(server):
    with server.connect() as client:
        client.set("tercet:counter/", RUNS)
        for chunk in chunks():
            sets, rows, counts = collections.defaultdict(dict), {}, collections.Counter()
            for n, row in chunk:
                fields = wire._present(wire._dump_row(row)) | {"n": n}
                rows[row.id] = json.dumps(fields)
                counts[f"{row.status} {fields['lane']}"] += 1
                member, block = f"{n:019}{row.id}", n >> BLOCK_BITS
                for field in ("status", "workflow"):
                    sets[f"{field}/{fields[field]}"][member] = 0
                sets[f"term/{fields['terms'][0]}"][member] = 0
                sets[f"times/{block:x}"][member] = row.created
                sets["ids/"][f"{block:010x} {row.id} {n}"] = 0
            client.hset("tercet:runs/", mapping=rows)
            for key, members in sets.items():
                client.zadd(f"tercet:{key}", members)
            for field, count in counts.items():
                client.hincrby("tercet:counts/", field, count)


def best_time(call, expected):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - began)
        if answer != expected:
            raise RuntimeError(f"expected {expected!r:.200}, got {answer!r:.200}")
    return duration(min(times))


def measure(store, filters, numbers):
    newest = [name(n) for n in numbers[-PAGE:][::-1]]
    listing = best_time(lambda: [row.id for row in store.runs(limit=PAGE, **filters)], newest)
    return f"{listing} / {best_time(lambda: store.count(**filters), len(numbers))}"


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.Postgres() as postgres,
        servers.Redis() as redis,
    ):
        stores = {
            "Memory": (":memory:", create),
            "SQLite": (f"{folder}/store.db", create),
            "PostgreSQL": (postgres.url, lambda _: fill_postgres(postgres)),
            "Redis": (redis.url, lambda _: fill_redis(redis)),
        }
        columns = []
        for url, fill in stores.values():
            with contextlib.closing(open_store(url)) as store:
                fill(store)
                columns.append([measure(store, *search) for search in SEARCHES.values()])
    header = [f"List {PAGE} / count, of {RUNS:,} runs", *stores]
    print(table(header, list(zip(SEARCHES, *columns, strict=True))))


if __name__ == "__main__":
    main()

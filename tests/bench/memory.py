"""The cost of long-term memory's calls. Run `python -m tests.bench.memory`."""

import contextlib
import functools
import random
import statistics
import tempfile
import time

from tercet.store.base import PutOp
from tercet.store.sqlite import SqliteStore
from tercet.stores import open_store
from tests.bench.report import duration, table
from tests.bench.trial import scaled

DIMS = 1536
VECTOR = random.Random(0).choices(range(-99, 99), k=DIMS)
VALUE = {"text": "x" * 200, "kind": "fact"}


def cpu_time(call):
    def once():
        started = time.process_time()
        call()
        return time.process_time() - started

    return duration(statistics.median(once() for _ in range(7)))


def rows(target):
    index = {"dims": DIMS, "embed": lambda texts: [VECTOR] * len(texts)}
    with contextlib.closing(open_store(target)) as opened:
        store, sizes = SqliteStore(opened, index=index), sorted({*map(scaled, (100, 1000, 5000))})
        for size in sizes:
            store.batch(PutOp((str(size),), str(n), VALUE) for n in range(size))
            store.batch(PutOp((f"plain {size}",), str(n), VALUE, False) for n in range(size))
        for size in sizes:
            plain = (f"plain {size}",)
            calls = [
                functools.partial(store.get, plain, "7"),
                functools.partial(store.put, plain, "7", VALUE, False),
                functools.partial(store.search, plain, filter={"kind": "fact"}),
                functools.partial(store.search, (str(size),), query="q"),
            ]
            yield [f"{size:,}", *map(cpu_time, calls)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        searches = ["`search` with a filter", "`search` with a query"]
        header = ["Items in the namespace", "`get`", "`put`", *searches]
        print(table(header, list(rows(f"{folder}/memory.db"))))

"""The cost of long-term memory's calls. Run `python -m tests.bench.memory [STORE_URL]`."""

import contextlib
import functools
import random
import statistics
import sys
import tempfile
import time

from tercet.store.base import PutOp
from tercet.store.sqlite import SqliteStore
from tercet.stores import open_store

DIMS = 1536
VECTOR = random.Random(0).choices(range(-99, 99), k=DIMS)
VALUE = {"text": "x" * 200, "kind": "fact"}


def milliseconds(call):
    def once():
        started = time.process_time()
        call()
        return 1000 * (time.process_time() - started)

    return float(f"{statistics.median(once() for _ in range(7)):.2g}")


def main(target):
    index = {"dims": DIMS, "embed": lambda texts: [VECTOR] * len(texts)}
    with contextlib.closing(open_store(target)) as opened:
        store, sizes = SqliteStore(opened, index=index), (100, 1000, 10_000)
        for size in sizes:
            store.batch(PutOp((str(size),), str(n), VALUE) for n in range(size))
            store.batch(PutOp((f"plain {size}",), str(n), VALUE, False) for n in range(size))
        print("Items | get | put | search with a filter | search with a query")
        for size in sizes:
            plain = (f"plain {size}",)
            calls = [
                functools.partial(store.get, plain, "7"),
                functools.partial(store.put, plain, "7", VALUE, False),
                functools.partial(store.search, plain, filter={"kind": "fact"}),
                functools.partial(store.search, (str(size),), query="q"),
            ]
            print(size, *(f"{milliseconds(call):g}" for call in calls), sep=" | ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if len(sys.argv) > 1 else f"{folder}/memory.db")

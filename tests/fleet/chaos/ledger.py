"""One record of what every process of a chaos test has done, which the audit then reads.

Processes write to it through a named pipe, since they have to go on when their disk is full.
Times are from the monotonic clock, which all the processes on a machine share.
"""

import collections
import functools
import json
import logging
import os
import threading
import time
import types


@functools.cache
def _pipe(path):
    return os.open(path, os.O_WRONLY)


def _line(event, fields):
    fields = {"event": event, "at": time.monotonic(), "pid": os.getpid(), **fields}
    return json.dumps(fields).encode() + b"\n"


def record(event, **fields):
    # A pipe keeps a write in one piece if it is under 4 KiB.
    os.write(_pipe(os.environ["CHAOS_LEDGER"]), _line(event, fields))


class _LogHandler(logging.Handler):
    def emit(self, entry):
        record("log", text=self.format(entry)[-1500:])


def _record_stalls():
    """A process that is frozen, or starved by a busy machine, can lose its lease."""
    while True:
        since = time.monotonic()
        time.sleep(0.2)
        if time.monotonic() - since > 1:
            record("stalled", since=since)


def watch_this_process():
    logging.getLogger("tercet").addHandler(_LogHandler())
    logging.getLogger("tercet").setLevel(logging.INFO)
    threading.Thread(target=_record_stalls, daemon=True).start()


class Ledger:
    """The reading end. It keeps a copy in `ledger.jsonl`, to be looked at after a failure."""

    def __init__(self, folder):
        self.pipe, self.copy = folder / "ledger", folder / "ledger.jsonl"
        self._events = collections.defaultdict(list)
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self):
        os.mkfifo(self.pipe)
        self._reader.start()
        self._own_end = os.open(self.pipe, os.O_WRONLY)
        return self

    def __exit__(self, *error):
        os.close(self._own_end)
        self._reader.join()

    def _read(self):
        with open(self.pipe, "rb") as pipe, open(self.copy, "wb", buffering=0) as copy:
            for line in pipe:
                copy.write(line)
                fields = json.loads(line)
                self._events[fields.pop("event")].append(types.SimpleNamespace(**fields))

    def record(self, event, **fields):
        os.write(self._own_end, _line(event, fields))

    def __call__(self, event, **fields):
        """The events of one kind that have these values, oldest first."""
        found = [*self._events[event]]
        return [it for it in found if fields.items() <= vars(it).items()] if fields else found

"""Journals written by hand, for tests of the code that only reads entries."""

from tercet._journal import codec
from tercet._journal.entries import Call, Entry, Kind


class Journal(list):
    """A list of entries, in which an entry's index is its number and its time."""

    def __init__(self):
        super().__init__()
        self.add(Kind.CREATED)

    def add(self, kind, call="", data=None, then=()):
        """Append an entry. `then` holds the calls that the code made in response."""
        seq = len(self)
        self.append(Entry(seq, kind, seq, seq, 0, call, data, list(then)))
        return self[-1]


def task(call_id, name="work", **fields):
    return Call(call_id, "task", name, **fields)


def error(message, kind=ValueError):
    return codec.dump_error(kind(message))

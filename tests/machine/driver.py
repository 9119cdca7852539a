"""Driving a machine by hand, with no engine, store or clock."""

from tercet import task
from tercet._dsl.context import Shared, WorkflowContext
from tercet._journal import codec
from tercet._journal.entries import FORMAT, Entry, Kind

START = 1_700_000_000.0


@task
async def step(*args):
    raise AssertionError("a machine runs no task")


class Driver:
    """Use it in a `with` block. Times are seconds since `START`."""

    def __init__(self, main, seed="seed", version=FORMAT["machine"]):
        shared = Shared("run", versions=FORMAT | {"machine": version})
        self.machine = WorkflowContext(main, shared, "", seed).machine
        self.journal = []
        self.withdrawn = []
        self.time = 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.machine.close()

    def feed(self, kind, call="", data=None, at=None, now=None):
        at = self.time if at is None else at
        self.time = max(self.time, at, now or 0)
        entry = Entry(len(self.journal) + 1, kind, START + at, START + self.time, 0, call, data)
        self.machine.advance(entry)
        self.journal.append(entry)
        self.withdrawn += self.machine.take_commands().withdrawn

    def start(self):
        self.feed(Kind.STARTED)
        return self

    def finish(self, call, value=None, **times):
        self.feed(Kind.RETURNED, call, codec.dump(value), **times)

    def fail(self, call, error, **times):
        self.feed(Kind.RAISED, call, codec.dump_error(error), **times)

    def deliver(self, call, message, **times):
        self.feed(Kind.RECEIVED, call, [[[codec.dump(message)]], {}], **times)

    @property
    def open(self):
        """What each open call's arguments look like, by its id."""
        return {call.id: call.command.preview() for call in self.machine.open.values()}

    @property
    def result(self):
        ending = self.machine.ending
        assert ending is not None, f"it still waits, at {self.machine.where()}"
        if ending.kind is Kind.FAILED:
            raise ending.value
        return ending.value


def value_of(function, **options):
    """What a plain function gives when a workflow calls it."""

    async def main():
        return function()

    with Driver(main, **options) as driver:
        return driver.start().result

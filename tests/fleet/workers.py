"""Real `tercet worker` processes, and a way to keep them from a SQLite store."""

import contextlib
import os
import sqlite3

from tests.support.processes import Script


@contextlib.contextmanager
def write_lock(path):
    with contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def has_logged(process, text):
    return text.encode() in os.pread(process._outputs[1].fileno(), 1 << 16, 0)


class Workers:
    """Starts workers for the workflows of `module`, which may call `mark`."""

    def __init__(self, folder, store, module):
        source = "import tercet._cli\nif __name__ == '__main__': tercet._cli.main()"
        self.script = Script(folder, source, name="launch.py", store=store)
        self._module = module

    def start(self, *options):
        return self.script.start("worker", self._module, *options)

    def marks(self, word):
        """The other words of each mark that starts with this one."""
        return [each[1:] for each in map(str.split, self.script.marks) if each[0] == word]

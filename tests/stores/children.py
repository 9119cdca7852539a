"""Real processes that use a SQLite store."""

import contextlib
import subprocess
import sys
import textwrap
from pathlib import Path

_PRELUDE = """
import os, sys, time
from tercet._errors import StoreError
from tercet.stores import *
from tercet.stores._protocol import *
from tests.stores.shorthand import *
path = sys.argv[1]
"""


@contextlib.contextmanager
def child(code, path, *args):
    """Run `code` with `path` set, and with pipes to talk over. It is killed on the way out."""
    command = [sys.executable, "-u", "-c", _PRELUDE + textwrap.dedent(code), str(path), *args]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def hear(process):
    return process.stdout.readline().strip()


def tell(process):
    print(file=process.stdin, flush=True)


def output(code, path):
    with child(code, path) as process:
        lines = process.stdout.read().splitlines()
        assert process.wait() == 0
    return lines

"""Writing the performance page: the prose of `page.md`, with one run's figures filled in."""

import collections
import importlib.metadata
import os
import platform
import re
import sqlite3
import string
import subprocess
import textwrap
import time
from pathlib import Path

import psutil

from tests.bench import chart
from tests.bench.contenders import CONTENDERS
from tests.bench.trial import ROOT

_PEERS = {
    "langgraph": "LangGraph",
    "dbos": "DBOS",
    "temporalio": "Temporal's Python SDK",
    "litgraph": "litGraph",
}
_SERVERS = {
    "PostgreSQL": "pg_config --version",
    "Redis": "redis-server --version",
    "Temporal's CLI": "temporal --version",
}


def _output(command):
    try:
        return subprocess.run(command.split(), cwd=ROOT, capture_output=True, text=True).stdout
    except FileNotFoundError:
        return ""


def _item(text):
    return textwrap.fill(text, 100, initial_indent="- ", subsequent_indent="  ")


class Conditions:
    """The machine and the software of a run. Make one when the run begins."""

    def __init__(self, folder):
        self._began, self._cpu, self._load = time.monotonic(), psutil.cpu_times(), os.getloadavg()
        self._commit = _output("git describe --always --dirty --exclude=*").strip()
        mounts = [
            each for each in psutil.disk_partitions(True) if folder.startswith(each.mountpoint)
        ]
        self._file_system = max(mounts, key=lambda each: len(each.mountpoint)).fstype

    def describe(self, results, failures):
        items = [self._machine(), self._versions(results)]
        if failures:
            items.append(
                f"**Failed**, and so missing or with fewer samples: {', '.join(failures)}."
            )
        return {"conditions": "\n".join(map(_item, items))}

    def _machine(self):
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        cpu = psutil.cpu_times()
        stolen = (cpu.steal - self._cpu.steal) / (sum(cpu) - sum(self._cpu))
        return (
            f"**Machine.** {os.cpu_count()} cores ({model[1] if model else platform.machine()}), "
            f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, and stores on "
            f"{self._file_system}. The run took {(time.monotonic() - self._began) / 60:.0f} "
            f"minutes. The load average was {self._load[0]:.1f} when it began, and a hypervisor "
            f"took {stolen:.0%} of the CPU time."
        )

    def _versions(self, results):
        took_part = {CONTENDERS[contender].package for _, contender, _ in results}
        versions = [
            f"tercet at commit {self._commit}",
            f"Python {platform.python_version()}",
            f"SQLite {sqlite3.sqlite_version}",
        ]
        for package, name in _PEERS.items():
            if package in took_part:
                versions.append(f"{name} {importlib.metadata.version(package)}")
        for name, command in _SERVERS.items():
            if number := re.search(r"\d+(\.\d+)+", _output(command)):
                versions.append(f"{name} {number[0]}")
        return f"**Versions.** {', '.join(versions)}."


def fill(parts):
    template = string.Template(Path(__file__).with_name("page.md").read_text("utf-8"))
    measured = {name: text for name, text in parts.items() if text}
    return template.substitute(collections.defaultdict(lambda: "Not measured.", measured))


def write(path, results, parts):
    path.write_text(fill(parts), "utf-8")
    path.with_name("performance.svg").write_text(chart.draw(results), "utf-8")

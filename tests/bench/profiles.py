"""Where the time of tercet's workloads goes, by layer: `python -m tests.bench.profiles`.

py-spy samples the thread of the engine's event loop, whether it is working or waiting.
"""

import collections
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.contenders import CONTENDERS
from tests.bench.report import table
from tests.bench.trial import ROOT, Trial, scaled
from tests.bench.workloads import WORKLOADS

CASES = [
    ("chain", "workflow"),
    ("many", "workflow"),
    ("fan_out", "graph"),
    ("many", "graph-asyncio"),
    ("invoke", "graph-def"),
    ("answers", "graph-def"),
    ("chain_unsaved", "graph-def"),
]
SECONDS = 5
#: A sample belongs to the layer of its innermost frame that matches one of these.
LAYERS = {
    "Store": r"/tercet/stores/",
    "Other threads": r"(get_events|select) \(|/thread_pool\.py|/_thread_cache\.py|/bridge\.py",
    "Event loop": r"/(trio|anyio|asyncio)/",
    "Machine": r"/tercet/_machine/",
    "Journal": r"/tercet/_journal/",
    "Engine": r"/tercet/(_engine|_dsl)/",
    "Graph": r"/tercet/graph/",
}


def layer_of(stack):
    """None if the stack is another thread's, or is no part of the workload."""
    if not re.search(r"unrolled_run|_run_once|/trio/_core/_run\.py", stack):
        return None
    if re.search(r"_find_and_load|rounds \(", stack):
        return None
    for frame in reversed(stack.split(";")):
        for layer, pattern in LAYERS.items():
            if re.search(pattern, frame):
                is_private = layer == "Event loop" and "/_machine/" in stack
                return "Machine" if is_private else layer
    return None


def repeat(workload, contender, size):
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        with tempfile.TemporaryDirectory() as folder:
            Trial(workload, contender, size, folder).run()


def row(workload, contender):
    size = scaled(WORKLOADS[workload].size)
    program = f"from {__spec__.name} import repeat; repeat({workload!r}, {contender!r}, {size})"
    with tempfile.NamedTemporaryFile("r", errors="replace") as samples:
        spy = [Path(sys.executable).with_name("py-spy"), "record", "--format=raw", "--rate=500"]
        spy += ["--idle", "--nonblocking", "--full-filenames", f"--output={samples.name}"]
        subprocess.run([*spy, "--", sys.executable, "-c", program], cwd=ROOT, capture_output=True)
        counts = collections.Counter()
        for stack, count in re.findall(r"^(.*) (\d+)$", samples.read(), re.MULTILINE):
            counts[layer_of(stack)] += int(count)
    total = counts.total() - counts[None]
    assert total > 100 * SECONDS, f"py-spy took only {total} samples of {workload}"
    title = WORKLOADS[workload].title.format(size=f"{size:,}")
    shares = [f"{counts[layer] / total:.0%}" if counts[layer] else "" for layer in LAYERS]
    return [title, CONTENDERS[contender].title, *shares]


if __name__ == "__main__":
    print(table(["Workload", "Contender", *LAYERS], [row(*case) for case in CASES]))

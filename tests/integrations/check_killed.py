"""`kill -9` before each write to the store. $KILL_EVERY=n tries only every nth write, up to 16."""

import collections
import itertools
import json
import multiprocessing
import os
import signal

import pytest
from click.testing import CliRunner

from tercet._cli import main
from tests.integrations import killed
from tests.integrations.libraries import LIBRARIES
from tests.support.model_server import Reply

EVERY = int(os.environ.get("KILL_EVERY", "1"))
#: One test tries every this many writes, so that no test takes long.
STRIDE = 16
# Each process is forked from one that has imported the libraries, which takes seconds.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        killed.__name__,
        "pydantic_ai.models.openai",
        "openai.resources.chat",
        "openai.resources.responses",
    ]
)

ITEMS = ["tea", "coffee"]
SAID = "reserved tea; reserved coffee; tea costs 3; coffee costs 6; 3 of tea; "
SAID += "paid for ['coffee', 'tea']"


def script(request):
    if request.instructions == "clerk":
        first = Reply(calls=[("price", {"item": request.prompt})])
        return Reply(request.results[0]) if request.turn else first
    calls = [("reserve", {"item": item}) for item in ITEMS]
    calls += [*(("clerk", {"input": item}) for item in ITEMS), ("stock", {"item": "tea"})]
    replies = [Reply(calls=calls), Reply(calls=[("charge", {})]), Reply("; ".join(request.results))]
    return replies[request.turn]


def run(*args):
    process = PROCESSES.Process(target=killed.main, args=args, daemon=True)
    process.start()
    process.join(100)
    process.kill()
    return process.exitcode


def show(folder):
    """The run, and by name the number of its calls that have completed."""
    arguments = ["show", "r", "--json", "--store", str(folder / "store.db")]
    shown = CliRunner().invoke(main, arguments)
    about = json.loads(shown.stdout) if shown.exit_code == 0 else {"calls": []}
    completed, todo = collections.Counter(), list(about["calls"])
    for call in todo:
        todo += call["calls"]
        completed[call.get("name")] += call.get("state") == "completed"
    return about, completed


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.timeout(300)
@pytest.mark.parametrize("first", range(EVERY // 2, STRIDE, EVERY))
@pytest.mark.parametrize("library", LIBRARIES)
def test_no_finished_call_is_repeated_after_a_kill(library, first, server, tmp_path):
    server.script = script
    for number, writes in enumerate(itertools.count(first, STRIDE)):
        (folder := tmp_path / str(writes)).mkdir()
        arguments = library, ["trio", "asyncio"][number % 2], folder, server.env
        server.env["OPENAI_API_KEY"] = "before"
        if (code := run(*arguments, writes)) == 0:
            break
        assert code == -signal.SIGKILL
        _, done = show(folder)
        before = {name: len(lines(folder / f"{name}.log")) for name in ("effects", "mcp")}
        # The killed process's last request may still be on its way, so the next has another key.
        server.env["OPENAI_API_KEY"] = key = f"after-{writes}"

        assert run(*arguments, None) == 0, writes
        about, _ = show(folder)
        assert about["result"] == [SAID, 7, sorted(ITEMS)], writes
        assert about["usage"]["model_calls"] == 7
        asked = sum(request.key == key for request in server.requests)
        assert asked == 7 - done["shop.model"] - done["clerk.model"], writes
        effects = lines(folder / "effects.log")
        again = collections.Counter(line.split()[0] for line in effects[before["effects"] :])
        again["stock"] = len(lines(folder / "mcp.log")) - before["mcp"]
        for tool, calls in {"reserve": 2, "price": 2, "charge": 1, "stock": 1}.items():
            assert again[tool] == calls - done[tool], (writes, tool)
        # A call that was cut short has the same key when it is made again, and no other has it.
        assert len(set(effects)) == len({line.split()[-1] for line in effects}) == 5, writes
    assert writes > 10

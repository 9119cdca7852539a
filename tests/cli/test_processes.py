"""The commands that stay running, as real processes that get real signals."""

import contextlib
import json
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from tercet._engine.messaging import declarations
from tercet.stores import open_store
from tercet.stores._protocol import Lease
from tests.support.servers import wait_until


def log():
    return Path("log.txt").read_text().splitlines() if Path("log.txt").exists() else []


def read_until(process, text):
    for line in process.stderr:
        if text in line:
            return line
    raise AssertionError(f"it ended without printing {text!r}")


@pytest.mark.parametrize(
    ("stop", "backend"), [(signal.SIGINT, "asyncio"), (signal.SIGKILL, "trio")]
)
def test_an_interrupted_run_resumes_where_it_stopped(cli, stop, backend):
    process = cli.start("run", "shop.py:errand", "--run-id", "e", "--backend", backend)
    wait_until(lambda: "slow began" in log(), "the slow task")
    assert "▶ slow()" in cli("show", "e").stdout
    process.send_signal(stop)
    _, said = process.communicate(timeout=60)
    resume = "run shop.py:errand --run-id e"
    if stop == signal.SIGINT:
        assert process.returncode == 130 and said.endswith(f"To resume:\n  tercet {resume}\n")
    Path("go").touch()
    resumed = cli(*resume.split())
    assert resumed.stdout == '"LAST"\n'
    assert resumed.stderr == "Resuming run e\nfetch: fetched last\n"
    assert log() == ["fetch first", "slow began", "slow began", "slow ended", "fetch last"]


def test_a_run_that_waits_says_how_to_move_it_on(cli):
    process = cli.start("run", "shop.py:delegate")
    cli(*read_until(process, "tercet answer").split()[1:-1], 4)
    assert process.communicate(timeout=60)[0] == "[4]\n"


def test_a_worker_serves_calls_and_hands_over_on_sigterm(cli):
    worker = cli.start("worker", "shop", "chat.py", "--queue", "q", "--lease", "1h")
    read_until(worker, "is serving")
    assert cli.json("run", "chat.py", '{"log": ["skip"]}', "--queue", "q")["status"] == "completed"
    cli("run", "shop.py:counter", "--queue", "q", "--detach", "--run-id", "c")
    assert (cli.json("call", "c", "add", -5), cli.json("call", "c", "peek")) == (-5, -5)
    assert "OverflowError: too much" in cli("call", "c", "add", 101, code=1).stderr
    assert "peek" in cli.error("call", "c", "poke", code=3)
    assert [cli.json("call", "c", "add", 0, "--call-id", "a") for _ in range(2)] == [-5, -5]
    assert "other arguments" in cli.error("call", "c", "add", 1, "--call-id", "a", code=7)

    cli("run", "shop.py:errand", "--queue", "q", "--detach", "--run-id", "e")
    wait_until(lambda: "slow began" in log(), "the slow task")
    worker.send_signal(signal.SIGTERM)
    read_until(worker, "Stopping")
    Path("go").touch()
    assert worker.wait(60) == 0
    assert log() == ["fetch first", "slow began", "slow ended"]
    assert cli.json("show", "e")["worker"] is None
    cli("run", "shop.py", "--run-id", "e")
    assert log()[3:] == ["fetch last"]


def test_a_waiting_run_whose_worker_died_shows_that_nobody_reads_its_mail(cli, monkeypatch):
    cli.settle("shop.py:review", [], run_id="r")
    with contextlib.closing(open_store()) as store:
        store.claim(Lease("dead", 3600), time.time() + 4 * 86400, lambda lane: True, 1)
        cli("send", "r", "approval", "true")
        later = time.time() + 60
        monkeypatch.setattr(time, "time", lambda: later)
        shown = cli("show", "r").stdout
    assert "no worker has taken it" in shown and "tercet send" not in shown


def test_namesakes_are_refused_before_a_store_is_created(cli):
    Path("twin.py").write_text("import tercet\n@tercet.workflow\nasync def echo(): ...")
    assert "shop.py:echo and twin.py:echo" in cli.error("worker", "shop.py", "twin.py")
    assert not Path("tercet.db").exists()


def test_ctrl_c_ends_tail_quietly(cli):
    cli.settle("shop.py:review", [], run_id="r")
    process = cli.start("tail", "r")
    assert process.stdout.readline() == "run started\n"
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 130


def test_a_second_signal_ends_a_worker_at_once(cli):
    cli("run", "shop.py:errand", "--detach")
    worker = cli.start("worker", "shop.py", "--grace", "1h", "--json")
    read_until(worker, "is serving")
    wait_until(lambda: "slow began" in log(), "the slow task")
    worker.send_signal(signal.SIGINT)
    assert json.loads(read_until(worker, "Stopping"))["level"] == "info"
    worker.send_signal(signal.SIGINT)
    assert worker.wait(60) == -signal.SIGINT


@pytest.mark.parametrize("command", [["worker"], ["serve", "--port", 0]])
def test_a_signal_while_the_engine_opens_stops_it_in_good_order(command, cli, monkeypatch):
    cli("run", "shop.py:echo", 7, "--detach")
    publish = declarations.publish

    async def signalled(*args):
        # Called and not raised, so that a lack of a handler does not end the tests' process.
        signal.getsignal(signal.SIGTERM)(signal.SIGTERM, None)
        await publish(*args)

    monkeypatch.setattr(declarations, "publish", signalled)
    cli(*command, "shop.py")
    assert cli.json("workers") == []


def test_serve_executes_and_serves(cli):
    cli("run", "shop.py:echo", 7, "--detach", "--run-id", "e")
    server = cli.start("serve", "shop.py", "--port", 0, "--json")
    url = json.loads(server.stdout.readline())["url"]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        assert page.status == 200
    cli("tail", "e")
    server.send_signal(signal.SIGTERM)
    assert server.wait(60) == 0


def test_serve_names_what_keeps_it_from_listening(cli):
    cli("run", "shop.py:echo", 7)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in cli.error("serve", "--port", port)


def test_a_reader_that_leaves_early_causes_no_traceback(cli):
    cli("run", "shop.py:echo", 7)
    process = cli.start("ls", stdout=subprocess.PIPE)
    process.stdout.close()
    assert (process.stderr.read(), process.wait(60)) == ("", 141)
    process.stdout = None

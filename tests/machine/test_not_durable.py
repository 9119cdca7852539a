"""What a replay could not repeat is refused, before it happens, with the user's line."""

import asyncio
import contextlib
import logging
import socket
import subprocess
import sys
import threading

import anyio
import pytest
import trio

import tercet
from tests.machine.driver import Driver, step


def connect(path):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))


CONNECTS_AT = connect.__code__.co_firstlineno + 2
DEEDS = {
    "trio thread": lambda path: trio.to_thread.run_sync(path.touch),
    "anyio thread": lambda path: anyio.to_thread.run_sync(path.touch),
    "asyncio thread": lambda path: asyncio.to_thread(path.touch),
    "trio file": lambda path: trio.open_file(path, "w"),
    "trio path": lambda path: trio.Path(path).touch(),
    "anyio path": lambda path: anyio.Path(path).touch(),
    "trio process": lambda path: trio.run_process([sys.executable, "-c", f"open('{path}', 'w')"]),
    "anyio process": lambda path: anyio.run_process([sys.executable, "-c", f"open('{path}', 'w')"]),
    "trio listener": lambda path: trio.open_tcp_listeners(0, host="127.0.0.1"),
    "trio socket": lambda path: trio.open_unix_socket(path),
    "anyio listener": lambda path: anyio.create_tcp_listener(local_host="127.0.0.1"),
    "asyncio socket": lambda path: asyncio.open_unix_connection(path),
    "readable": lambda path: trio.lowlevel.wait_readable(0),
    "asyncio sleep": lambda path: asyncio.sleep(1),
    "asyncio checkpoint": lambda path: asyncio.sleep(0),
    "asyncio event": lambda path: asyncio.Event().wait(),
    "blocking socket": lambda path: connect(path),
    "blocking process": lambda path: subprocess.run(["touch", path]),
    "plain thread": lambda path: threading.Thread(target=path.touch).start(),
    "asyncio group": lambda path: asyncio.TaskGroup().__aenter__(),
    "asyncio loop": lambda path: asyncio.run(None),
    "trio loop": lambda path: trio.run(trio.sleep, 0),
    "anyio loop": lambda path: anyio.run(anyio.sleep, 0),
    "asyncio timeout": lambda path: asyncio.timeout(1).__aenter__(),
}


@pytest.mark.parametrize("deed", DEEDS)
def test_io_threads_and_asyncio_are_refused_with_the_users_line(deed, tmp_path):
    async def main():
        await DEEDS[deed](tmp_path / "effect")

    with Driver(main) as driver, pytest.raises(tercet.NotDurableError) as caught:
        driver.start()
    lines = (main.__code__.co_firstlineno + 1, DEEDS[deed].__code__.co_firstlineno)
    assert any(f"{__file__}:{n}," in str(caught.value) for n in (*lines, CONNECTS_AT))
    assert "Move it into a @task" in str(caught.value)
    assert not (tmp_path / "effect").exists()


def test_asyncio_gather_is_refused_with_the_name_of_what_to_use():
    async def main():
        with contextlib.closing(step()) as call:
            await asyncio.gather(call)

    with Driver(main) as driver, pytest.raises(tercet.NotDurableError, match=r"tercet\.gather"):
        driver.start()


def test_a_log_handler_may_use_a_thread_on_a_workflows_behalf():
    class Shipper(logging.Handler):
        def emit(self, record):
            thread = threading.Thread(target=shipped.append, args=(record.msg,))
            thread.start()
            thread.join()

    async def main():
        logger.warning("hello")

    shipped = []
    logger = logging.Logger("shipped")
    logger.addHandler(Shipper())
    with Driver(main) as driver:
        assert driver.start().result is None
    assert shipped == ["hello"]


def test_waking_another_runs_branch_is_explained():
    shared = trio.Event()

    async def wake():
        shared.set()

    with Driver(shared.wait) as waiting, Driver(wake) as waking:
        waiting.start()
        with pytest.raises(AssertionError, match=r"tercet\.Channel"):
            _ = waking.start().result

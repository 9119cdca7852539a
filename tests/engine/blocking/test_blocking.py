"""`tercet.connect`: calls, timeouts, streams, threads, forks and the end of a client."""

import contextlib
import gc
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

import tercet
from tercet._dsl.bridge import SideLoop
from tests.support.processes import Script
from tests.support.servers import wait_until

words = tercet.Channel("words", str)


@tercet.workflow
async def echo(times: int) -> list[str]:
    heard = []
    for _ in range(times):
        heard.append(await words.receive())
        tercet.emit(heard[-1])
    return heard


@contextlib.contextmanager
def worker(store):
    async def serve(task_status):
        async with tercet.open_engine(store, [echo]):
            task_status.started()
            await trio.sleep_forever()

    side = SideLoop("trio")
    side.call(lambda: side.loop.group.start(serve))
    try:
        yield
    finally:
        side.close()
        side.join()


def test_a_run_is_started_found_and_awaited(store_url):
    with worker(store_url), tercet.connect(store_url) as client:
        first, second = client.start(echo, 1, run_id="a"), client.start(echo, 0, run_id="b")
        first.send(words, "hello")
        assert first.result() == ["hello"]
        assert [run.id for run in client.list(after=second)] == ["a"]
        assert isinstance(client.list()[0], tercet.BlockingRun)
        assert client.run(echo, 0, timeout=30) == []
        with pytest.raises(tercet.RunFinished):
            client.get("a").send(words, "late")


def test_a_timeout_ends_the_wait_and_loses_nothing(sqlite_url):
    with worker(sqlite_url), tercet.connect(sqlite_url) as client:
        run = client.start(echo, 2)
        with pytest.raises(TimeoutError, match="`result` took longer than its timeout"):
            run.result(timeout=0.01)
        with pytest.raises(tercet.InvalidArgument, match="timeout must be"):
            run.result(timeout="1")
        said = []
        with run.stream(timeout=0.002) as events:
            while len(said) < 2:
                try:
                    said += [event.data] if (event := next(events)).kind == "emit" else []
                except TimeoutError:
                    run.send(words, f"word {len(said)}", message_id=str(len(said)))
        assert said == run.result() == ["word 0", "word 1"]
        assert [event.data for event in run.stream() if event.kind == "emit"] == said


def test_a_timeout_that_may_be_meant_for_the_workflow_is_refused():
    @tercet.workflow
    async def poll(timeout: int = 1) -> None: ...

    with tercet.connect(":memory:") as client:
        with pytest.raises(tercet.InvalidArgument, match="'timeout' is both an option"):
            client.run(poll, timeout=5)
        assert client.list() == []
        assert [[5], {}] in client.start(poll, timeout=5).history()[0].data


def test_a_stream_that_is_dropped_is_closed(sqlite_url):
    with tercet.connect(sqlite_url) as client:
        watcher = client._session.loop().client._watcher
        events = client.start(echo, 1).stream()
        assert len(watcher._watches) == 1
        del events
        wait_until(lambda: not watcher._watches, "the stream to close")


def test_threads_share_a_client(sqlite_url):
    def converse(number):
        run = client.start(echo, 1)
        run.send(words, str(number))
        return run.result()

    with worker(sqlite_url), tercet.connect(sqlite_url) as client, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(converse, range(24))) == [[str(each)] for each in range(24)]


def own_threads():
    return {each for each in threading.enumerate() if each.name.startswith("tercet")}


def test_closing_ends_the_calls_of_other_threads_and_the_clients_own_threads(sqlite_url):
    before = own_threads()
    with ThreadPoolExecutor(1) as pool:
        with tercet.connect(sqlite_url) as client:
            assert own_threads() <= before
            run = client.start(echo, 1)
            waiting = pool.submit(run.result)
            wait_until(lambda: client._session.loop().client._watcher._watches, "the wait")
        with pytest.raises(tercet.UsageError, match="closed during `result`"):
            waiting.result()
    assert own_threads() <= before
    with pytest.raises(tercet.UsageError, match="client is closed"):
        run.status()
    client.close()


def test_a_client_is_closed_once_neither_it_nor_a_handle_is_in_use(sqlite_url):
    before = own_threads()
    run = tercet.connect(sqlite_url).start(echo, 1)
    gc.collect()
    assert run.status() == "pending"
    del run
    gc.collect()
    wait_until(lambda: own_threads() <= before, "the client's threads to end")


def test_workflow_code_is_refused_and_a_task_is_not(sqlite_url):
    @tercet.task
    def count() -> int:
        return len(client.list())

    @tercet.workflow
    async def counting(in_task: bool) -> int:
        return await count() if in_task else len(client.list())

    with tercet.connect(sqlite_url) as client:
        assert tercet.run(counting, True, store=sqlite_url) == 1
        with pytest.raises(tercet.UsageError, match="Workflow code cannot use a client"):
            tercet.run(counting, False, store=sqlite_url)


def test_ctrl_c_ends_a_wait_and_an_open_client_does_not_hold_up_the_exit(tmp_path):
    app = Script(
        tmp_path,
        """
        import threading, tercet
        client = tercet.connect()
        run = client.start("never")
        threading.Thread(target=run.result, daemon=True).start()
        try:
            mark("waiting")
            run.result()
        except KeyboardInterrupt:
            print(run.status())
        """,
    )
    with app.start() as process:
        process.wait_for("waiting")
        process.signal(signal.SIGINT)
        assert process.wait() == (0, "pending", "")


def test_a_ctrl_c_that_does_not_wake_the_waiting_thread_still_ends_its_wait(sqlite_url):
    """One that comes just before the wait is like this, and so is one that another thread gets."""
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with tercet.connect(sqlite_url) as client:
            run = client.start("never")
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                run.result()
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.sampled("store_url")
def test_a_client_and_its_handles_work_after_forks_in_the_midst_of_calls(tmp_path, store_url):
    app = Script(
        tmp_path,
        """
        import os, sys, threading, warnings, tercet
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        client = tercet.connect()
        run, done = client.start("inbox", run_id="inbox"), threading.Event()
        events = run.stream()

        def keep_busy():
            while not done.wait(0.002):
                client.start("noise").status()

        threads = [threading.Thread(target=keep_busy) for _ in range(3)]
        [each.start() for each in threads]
        for number in range(3):
            if not (child := os.fork()):
                client.start("child", run_id=f"child {number}")
                run.send("words", number)
                try:
                    next(events)
                except tercet.UsageError:
                    client.close() if number % 2 else None
                    sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
        done.set()
        [each.join() for each in threads]
        print(len(client.list(workflow="child")), client.get("inbox")._run._row.mail)
        """,
        store=store_url,
    )
    assert app.run() == (0, "3 3", "")

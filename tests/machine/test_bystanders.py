"""Logging, imports, tracing, tools, other threads and the rest of the process see no change."""

import copy
import cProfile
import gc
import inspect
import io
import linecache
import logging
import os
import pdb
import pickle
import pstats
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time
import traceback
import types
import uuid
import warnings
from datetime import UTC, datetime

import cloudpickle
import freezegun
import pytest
import time_machine
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import tercet
from tests.machine.driver import START, value_of

LATER = START + 1e6


def run_script(folder, code, *launcher):
    (folder / "script.py").write_text(textwrap.dedent(code))
    command = [sys.executable, *launcher, "script.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_log_record_has_the_real_time_and_reaches_its_file(tmp_path):
    handler = logging.FileHandler(tmp_path / "log", delay=True)
    handler.setFormatter(logging.Formatter("%(created)d"))
    logger = logging.Logger("filed")
    logger.addHandler(handler)
    value_of(lambda: logger.warning("hello"))
    handler.close()
    assert int((tmp_path / "log").read_text()) > LATER


def test_a_module_that_is_imported_in_a_workflow_sees_the_real_world(tmp_path, monkeypatch):
    code = "import os, time\nat, key, text = time.time(), os.urandom(1), open(os.devnull).close()"
    (tmp_path / "imported_late.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    assert value_of(lambda: __import__("imported_late").at) > LATER


def test_a_module_is_not_a_bystander_for_how_its_name_begins():
    namespace = {"__name__": "logging_helpers", "time": time}
    assert value_of(eval("lambda: time.time()", namespace)) == START


def test_warnings_and_tracebacks_read_their_source_lines(tmp_path):
    (tmp_path / "source.txt").write_text("the line\n")
    path = str(tmp_path / "source.txt")

    def read():
        shown = warnings.formatwarning("careful", UserWarning, path, 1)
        linecache.clearcache()
        return (
            shown,
            linecache.getline(path, 1),
            "".join(traceback.format_list([(path, 1, "f", None)])),
        )

    assert all("the line" in text for text in value_of(read))


def test_a_span_has_real_times_and_ids_and_the_code_in_it_does_not():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def read():
        return time.time(), random.random()

    traced = provider.get_tracer("shop").start_as_current_span("read")(read)
    assert value_of(traced) == value_of(traced) == value_of(read)
    first, second = exporter.get_finished_spans()
    assert first.end_time > first.start_time > LATER * 1e9
    assert first.context.span_id != second.context.span_id


def test_a_debugger_has_the_real_clock_and_files(tmp_path):
    commands = f"p open({str(tmp_path / 'seen')!r}, 'w').write(str(time.time()))\ncontinue\n"

    def debugged():
        pdb.Pdb(stdin=io.StringIO(commands), stdout=io.StringIO(), nosigint=True).set_trace()
        return time.time()

    tracer = sys.gettrace()
    try:
        assert value_of(debugged) == START
    finally:
        sys.settrace(tracer)
    assert float((tmp_path / "seen").read_text()) > LATER


@pytest.mark.parametrize("timer", [None, time.perf_counter, time.process_time])
def test_a_profiler_measures_workflow_code(timer):
    def busy():
        sum(range(100_000))
        return time.time()

    with cProfile.Profile(*filter(None, [timer])) as profile:
        assert value_of(busy) == START
        time.sleep(0.001)
    spent = {name: row[3] for (_, _, name), row in pstats.Stats(profile).stats.items()}
    assert 0 < spent["busy"] < 60
    assert "<built-in method time.sleep>" in spent


def test_a_workflow_that_is_run_from_a_debuggers_prompt_is_still_durable():
    def hook(frame, event, argument):
        sys.setprofile(None)
        seen.append(value_of(time.time))

    seen = []
    sys.setprofile(hook)
    len(seen)
    assert seen == [START]


def test_coverage_sees_the_lines_of_a_workflow(tmp_path):
    code = """
        import time, tercet

        @tercet.workflow
        async def main():
            began = time.time()
            await tercet.sleep(0.001)
            return began

        tercet.run(main, store=":memory:")
    """
    run_script(tmp_path, code, "-m", "coverage", "run", "--include=script.py")
    report = [sys.executable, "-m", "coverage", "report", "--fail-under=100"]
    subprocess.run(report, cwd=tmp_path, check=True)


def test_another_thread_sees_no_change_during_a_step(tmp_path):
    def other():
        began.wait()
        (tmp_path / "file").write_text(os.urandom(1).hex())
        time.sleep(0)
        random.seed(1)
        seen.extend([time.time(), datetime.now().timestamp(), random.random(), uuid.uuid4()])
        with pytest.raises(FileNotFoundError) as caught:
            open(tmp_path / "missing").close()
        seen.append(len(caught.traceback))

    def main():
        began.set()
        thread.join()
        return uuid.uuid4()

    seen, began, thread = [], threading.Event(), threading.Thread(target=other)
    thread.start()
    own = value_of(main)
    assert min(seen[:2]) > LATER
    assert seen[2] == random.Random(1).random()
    assert seen[3] != own == value_of(uuid.uuid4)
    assert seen[4] == 1


def test_finalizers_and_signal_handlers_are_not_the_workflows(tmp_path):
    class Garbage:
        def __del__(self):
            (tmp_path / "finalized").touch()

    def main():
        gc.collect()
        signal.raise_signal(signal.SIGUSR1)
        return time.time()

    previous = signal.signal(signal.SIGUSR1, lambda *_: (tmp_path / "signalled").touch())
    garbage = Garbage()
    garbage.itself = garbage
    del garbage
    try:
        assert value_of(main) == START
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert sorted(os.listdir(tmp_path)) == ["finalized", "signalled"]


def test_a_callback_of_the_collector_has_the_real_clock():
    def callback(phase, info):
        seen.append(time.time())

    seen = []
    gc.callbacks.append(callback)
    try:
        assert value_of(lambda: (gc.collect(0), time.time()))[1] == START
    finally:
        gc.callbacks.remove(callback)
    assert min(seen) > LATER


@pytest.mark.parametrize("function", [time.time, open, os.stat, datetime.now, uuid.uuid4])
def test_a_redirected_function_is_still_itself(function):
    def look():
        copies = [pickle.loads(dumps(function)) for dumps in (pickle.dumps, cloudpickle.dumps)]
        assert copies == [function, function] == [copy.copy(function), copy.deepcopy(function)]
        return function.__qualname__, function.__doc__, hash(function), inspect.isroutine(function)

    assert value_of(look) == look()
    assert type(time.time) is type(open) is types.BuiltinFunctionType


def test_names_that_were_bound_before_tercet_was_imported(tmp_path):
    code = """
        from datetime import datetime, UTC
        from time import time
        import gc, sys, pydantic

        class Order(pydantic.BaseModel):
            at: datetime = pydantic.Field(default_factory=datetime.now)

        now = datetime.now
        import tercet
        gc.freeze()

        @tercet.workflow
        async def main():
            assert tercet.now() == now(UTC) == Order().at.astimezone(UTC)
            assert tercet.now().timestamp() == time()
            import numpy
            return numpy.random.rand()

        assert "numpy" not in sys.modules
        drawn = tercet.run(main, store="runs.db", run_id="run")
        assert tercet.replay(main, "run", store="runs.db").result == drawn
    """
    run_script(tmp_path, code)


@tercet.task
def year_in_a_task():
    return datetime.now().year, time.gmtime(time.time()).tm_year


@tercet.workflow
async def years():
    return datetime.now(UTC).year, time.gmtime(time.time()).tm_year, *await year_in_a_task()


@pytest.mark.parametrize("tick", [False, True])
@pytest.mark.parametrize("travel", [freezegun.freeze_time, time_machine.travel])
def test_a_users_test_may_set_the_clock(travel, tick):
    with travel(datetime(2001, 6, 1, tzinfo=UTC), tick=tick):
        assert tercet.run(years, store=":memory:") == (2001,) * 4
    assert value_of(lambda: (time.time(), datetime.now().timestamp())) == (START, START)
    assert min(time.time(), datetime.now().timestamp()) > LATER


@pytest.mark.parametrize("travel", ["freezegun.freeze_time", "time_machine.travel"])
def test_tercet_may_be_imported_while_the_clock_is_set(travel, tmp_path):
    code = f"""
        import datetime, time, freezegun, time_machine

        with {travel}("2001-06-01"):
            import tercet

        @tercet.workflow
        async def main():
            return tercet.now().timestamp() == time.time() == datetime.datetime.now().timestamp()

        assert tercet.run(main, store=":memory:")
    """
    run_script(tmp_path, code)

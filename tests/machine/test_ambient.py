"""The clock, chance and the environment in workflow code: durable, or stopped at the line."""

import asyncio
import contextlib
import dataclasses
import datetime as dt
import glob
import os
import random
import secrets
import shutil
import socket
import sqlite3
import sys
import tempfile
import time
import uuid
import zoneinfo
from datetime import UTC, date, datetime
from pathlib import Path
from random import randint
from time import time as seconds

import attrs
import dateutil.tz
import numpy as np
import pendulum
import pydantic
import pytest
import pytz

import tercet
from tercet._journal.entries import seal
from tests.machine.driver import START, Driver, step, value_of

SHARED = random.Random()
THEN = datetime.fromtimestamp(START)


class Model(pydantic.BaseModel):
    at: datetime = pydantic.Field(default_factory=datetime.now)
    seconds: float = pydantic.Field(default_factory=time.time)
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)
    share: float = pydantic.Field(default_factory=random.random)


@attrs.define
class Defined:
    at: datetime = attrs.Factory(datetime.now)


@dataclasses.dataclass
class Data:
    day: date = dataclasses.field(default_factory=date.today)


class Moment(datetime):
    pass


def replayed(main, journal):
    with Driver(main) as driver:
        driver.machine.replay(journal)
        return driver.result


CLOCKS = {
    "time": (lambda: time.time(), START),
    "imported by name": (lambda: seconds(), START),
    "called from C": (lambda: next(iter(time.time, None)), START),
    "time_ns": (lambda: time.time_ns(), int(START) * 10**9),
    "monotonic": (lambda: time.monotonic(), START),
    "monotonic_ns": (lambda: time.monotonic_ns(), int(START) * 10**9),
    "perf_counter": (lambda: time.perf_counter(), START),
    "clock_gettime": (lambda: time.clock_gettime(time.CLOCK_REALTIME), START),
    "gmtime": (lambda: time.gmtime(), time.gmtime(START)),
    "gmtime of a time": (lambda: time.gmtime(0).tm_year, 1970),
    "localtime": (lambda: time.localtime(), time.localtime(START)),
    "ctime": (lambda: time.ctime(), time.ctime(START)),
    "asctime": (lambda: time.asctime(), time.ctime(START)),
    "strftime": (lambda: time.strftime("%Y-%m"), "2023-11"),
    "strftime of a time": (lambda: date(2001, 2, 3).strftime("%Y-%m"), "2001-02"),
    "now": (lambda: datetime.now(), THEN),
    "now in a zone": (lambda: dt.datetime.now(tz=UTC), datetime.fromtimestamp(START, UTC)),
    "utcnow": (lambda: datetime.utcnow(), datetime(2023, 11, 14, 22, 13, 20)),
    "today": (lambda: (date.today(), datetime.today()), (THEN.date(), THEN)),
    "subclass": (lambda: (type(now := Moment.now()), now), (Moment, THEN)),
    "pydantic": (lambda: (Model().at, Model().seconds), (THEN, START)),
    "attrs": (lambda: Defined().at, THEN),
    "dataclass": (lambda: Data().day, THEN.date()),
    "pendulum": (lambda: pendulum.now().timestamp(), START),
    "pendulum in a zone": (lambda: pendulum.now("Asia/Tokyo").hour, 7),
    "zoneinfo": (lambda: datetime.now(zoneinfo.ZoneInfo.no_cache("Asia/Seoul")).hour, 7),
    "pytz": (lambda: datetime.now(pytz.timezone("Asia/Dili")).hour, 7),
    "dateutil": (lambda: datetime.now(dateutil.tz.gettz.nocache("Asia/Jayapura")).hour, 7),
    "uuid1": (lambda: uuid.uuid1().time, int(START) * 10**7 + 0x01B21DD213814000),
}


@pytest.mark.filterwarnings("ignore:.*utcnow")
@pytest.mark.parametrize("spelling", CLOCKS)
def test_each_clock_gives_the_journals_time(spelling):
    read, expected = CLOCKS[spelling]
    # Often enough for the interpreter to specialize the call, first outside a workflow.
    for _ in range(100):
        read()
    assert value_of(lambda: [read() for _ in range(100)]) == [expected] * 100


def test_the_clock_moves_with_the_journal():
    async def main():
        began = time.monotonic()
        await step()
        return time.monotonic() - began

    with Driver(main) as driver:
        driver.start().finish("0:0", at=90)
        assert driver.result == replayed(main, driver.journal) == 90


def shuffled():
    cards = list(range(52))
    random.shuffle(cards)
    return tuple(cards)


CHANCES = {
    "random": lambda: random.random(),
    "imported by name": lambda: randint(0, 2**60),
    "shuffle": shuffled,
    "gauss": lambda: random.gauss(),
    "randbytes": lambda: random.randbytes(8),
    "a new generator": lambda: random.Random().random(),
    "a shared generator": lambda: SHARED.uniform(0, 1),
    "seeded afresh": lambda: (random.seed(), random.random()),
    "uuid4": lambda: uuid.uuid4(),
    "uuid1": lambda: uuid.uuid1(),
    "pydantic id": lambda: Model().id,
    "pydantic number": lambda: Model().share,
    "numpy": lambda: np.random.rand(),
    "numpy normal": lambda: np.random.normal(size=1)[0],
    "numpy choice": lambda: tuple(np.random.choice(99, 20, replace=False)),
    "numpy as scipy uses it": lambda: np.random.mtrand._rand.rand(),
    "numpy generator": lambda: np.random.default_rng().random(),
    "numpy state": lambda: np.random.RandomState().rand(),
    **({"uuid7": lambda: uuid.uuid7()} if sys.version_info >= (3, 14) else {}),
}


@pytest.mark.parametrize("spelling", CHANCES)
def test_chance_follows_from_the_runs_seed_and_leaves_the_process_alone(spelling):
    def draw():
        return [CHANCES[spelling]() for _ in range(51)]

    def shared_state():
        return random.getstate(), SHARED.getstate(), repr(np.random.get_state())

    outside = draw()
    before = shared_state()
    first = value_of(draw)
    assert shared_state() == before
    outside += draw()
    assert value_of(draw) == first
    assert len({*first, *value_of(draw, seed="another"), *outside}) == 4 * 51


def test_a_seed_that_the_code_gives_means_what_it_always_does():
    def draw():
        random.seed(1)
        np.random.seed(2)
        state = random.getstate()
        first = random.random()
        random.setstate(state)
        return first, random.random(), np.random.rand(), random.Random(3).gauss()

    assert value_of(draw) == draw()


def test_the_standard_library_does_not_disturb_tercets_own_generator():
    def draw():
        return tercet.uuid4(), random.random(), uuid.uuid4(), tercet.random().random()

    expected = random.Random("seed")
    first, _, _, last = value_of(draw)
    assert first == uuid.UUID(int=expected.getrandbits(128), version=4)
    assert last == expected.random()


def test_a_query_draws_nothing_from_the_workflow():
    async def main():
        first = random.random()
        await step()
        return first, random.random(), time.time()

    with Driver(main) as driver:
        assert (
            driver.start().machine.inspect(lambda: (random.random(), time.time()), START)[1]
            == START
        )
        driver.finish("0:0")
        assert driver.result == replayed(main, driver.journal)


DEEDS = {
    "urandom": lambda path: os.urandom(4),
    "secrets": lambda path: secrets.token_hex(),
    "a secret choice": lambda path: secrets.choice("abc"),
    "SystemRandom": lambda path: random.SystemRandom().gauss(),
    "sleep": lambda path: time.sleep(60),
    "processor time": lambda path: time.process_time(),
    "process times": lambda path: os.times(),
    "read": lambda path: open(path / "old").close(),
    "write": lambda path: open(path / "new", "w").close(),
    "write code": lambda path: open(path / "new.py", "w").close(),
    "read_text": lambda path: (path / "old").read_text(),
    "touch": lambda path: (path / "new").touch(),
    "exists": lambda path: (path / "old").exists(),
    "iterdir": lambda path: list(path.iterdir()),
    "glob": lambda path: glob.glob(f"{path}/*"),
    "unlink": lambda path: (path / "old").unlink(),
    "rename": lambda path: (path / "old").rename(path / "new"),
    "mkdir": lambda path: (path / "new").mkdir(),
    "copy": lambda path: shutil.copy(path / "old", path / "new"),
    "tempfile": lambda path: tempfile.mkstemp(dir=path),
    "numpy file": lambda path: np.save(path / "new", [1]),
    "sqlite": lambda path: sqlite3.connect(path / "new"),
    "system": lambda path: os.system(f"touch {path}/new"),
    "fork": lambda path: os.fork() or os._exit(0),
    "look-up": lambda path: socket.getaddrinfo("127.0.0.1", 1),
    "symlink": lambda path: (path / "new").symlink_to("old"),
    "is_symlink": lambda path: (path / "old").is_symlink(),
    "input": lambda path: input(),
    "all variables": lambda path: dict(os.environ),
    "variables' items": lambda path: list(os.environ.items()),
    "set a variable": lambda path: os.environ.update(SHOP_MODE="1"),
}


@pytest.mark.parametrize("deed", DEEDS)
def test_what_cannot_be_durable_is_stopped_at_its_line(deed, tmp_path):
    (tmp_path / "old").touch()
    with pytest.raises(tercet.NotDurableError, match="Move it into a @task") as caught:
        value_of(lambda: DEEDS[deed](tmp_path))
    assert f"{__file__}:{DEEDS[deed].__code__.co_firstlineno}," in str(caught.value)
    assert os.listdir(tmp_path) == ["old"]
    assert "SHOP_MODE" not in os.environ


def test_code_and_installed_data_may_be_read():
    metadata = next(Path(pytest.__file__).parents[1].glob("pytest-*.dist-info")) / "METADATA"

    def read():
        return metadata.read_bytes(), Path(__file__).resolve().read_text(), Path("a/b").resolve()

    assert value_of(read) == read()


READS = {
    "item": lambda: os.environ["SHOP_PIN"] if "SHOP_PIN" in os.environ else None,  # noqa: SIM401
    "get": lambda: os.environ.get("SHOP_PIN"),
    "getenv": lambda: os.getenv("SHOP_PIN"),
    "bytes": lambda: (value := os.getenvb(b"SHOP_PIN")) and value.decode(),
    "expandvars": lambda: os.path.expandvars("$SHOP_PIN").replace("$SHOP_PIN", "") or None,
}


def set_pin(monkeypatch, value):
    monkeypatch.setenv("SHOP_PIN", value or "")
    if value is None:
        monkeypatch.delenv("SHOP_PIN")


@pytest.mark.parametrize("spelling", READS)
@pytest.mark.parametrize(("old", "new"), [("pin-1", "pin-2"), ("pin-1", None), (None, "pin-2")])
def test_a_replay_finds_that_a_variable_has_changed(monkeypatch, spelling, old, new):
    async def main():
        try:
            return [READS[spelling]() for _ in range(100)][-1]
        except Exception:
            return "caught"

    set_pin(monkeypatch, old)
    with Driver(main) as driver:
        assert driver.start().result == old
    assert len(driver.journal[0].calls) == 1
    assert "pin-" not in seal(driver.journal[0])
    monkeypatch.setenv("SHOP_OTHER", "changed")
    assert replayed(main, driver.journal) == old
    set_pin(monkeypatch, new)
    with pytest.raises(tercet.NondeterminismError, match=r"(?s)SHOP_PIN.*<lambda>") as e:
        replayed(main, driver.journal)
    assert "pin-" not in str(e.value)


def test_a_variable_that_changes_under_a_loaded_run_stops_it_at_once(monkeypatch):
    async def main():
        await step(os.getenv("SHOP_PIN"))
        return os.getenv("SHOP_PIN")

    set_pin(monkeypatch, "pin-1")
    with Driver(main) as driver:
        driver.start()
        set_pin(monkeypatch, "pin-2")
        with pytest.raises(tercet.NondeterminismError, match="SHOP_PIN had another value"):
            driver.finish("0:0")


def test_a_replay_finds_that_local_time_has_changed(monkeypatch):
    async def local():
        return datetime.now()

    async def aware():
        return datetime.now(UTC)

    try:
        with monkeypatch.context() as patch, Driver(local) as first, Driver(aware) as second:
            first.start(), second.start()
            patch.setenv("TZ", "ODD-03:17")
            time.tzset()
            assert replayed(aware, second.journal) == second.result
            with pytest.raises(tercet.NondeterminismError, match="11820 s"):
                replayed(local, first.journal)
    finally:
        time.tzset()


def test_a_run_of_version_1_keeps_what_it_did_and_is_stopped_only_at_a_new_line(tmp_path):
    async def main():
        with contextlib.suppress(tercet.NotDurableError):
            await asyncio.sleep(1)
        time.sleep(0)
        await step(path.read_text(), os.getenv("PATH"), random.random())
        path.read_text()

    async def as_it_ran():
        await step("text", os.environ["PATH"], random.Random(1).random())

    path = tmp_path / "file"
    path.write_text("text")
    with Driver(as_it_ran) as old:
        # Version 1 recorded nothing about the environment.
        del old.start().journal[0].calls[0]
    random.seed(1)
    with Driver(main, version=1) as driver:
        driver.machine.replay(old.journal)
        with pytest.raises(tercet.NotDurableError, match="opened a file"):
            driver.finish("0:0")
    with pytest.raises(tercet.NotDurableError, match="asyncio"):
        replayed(main, old.journal)

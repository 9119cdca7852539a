import dataclasses
import json
import subprocess
import threading
import traceback
import urllib.error

import attrs
import pydantic
import pytest

from tercet._errors import StoreError, TaskFailed, TaskTimeout
from tercet._journal.codec import (
    describe_error,
    dump_error,
    error_leaves,
    load_error,
    plain,
    same_error,
    to_text,
)
from tercet._limits import limits
from tests.support.values import PAIR, Box, Declined, stored


class Slotted(Exception):
    __slots__ = ("code",)

    def __new__(cls, *, code):
        return super().__new__(cls)

    def __init__(self, *, code):
        self.code = code

    def __str__(self):
        return f"code {self.code}"


@attrs.frozen
class Frozen(Exception):
    code: int


@dataclasses.dataclass(frozen=True)
class Data(Exception):
    code: int


class Batch(ExceptionGroup):
    def __new__(cls, errors, code):
        self = super().__new__(cls, "batch", errors)
        self.code = code
        return self


class Mixed(KeyError, OSError):
    pass


class Response:
    def __init__(self):
        self.status_code, self.token, self.lock = 429, "s3cret", threading.Lock()


class Refused(Exception):
    def __init__(self, response):
        self.response, self.extra = response, {"ok": 1, "lock": response.lock}

    def __str__(self):
        return f"refused, locked: {self.response.lock.locked()}"


class Signup(pydantic.BaseModel):
    age: int = pydantic.Field(gt=0)
    name: str

    @pydantic.field_validator("name")
    @classmethod
    def named(cls, name):
        raise ValueError("no such name")


def caught(fn):
    try:
        fn()
    except BaseException as exc:
        return exc
    pytest.fail("nothing was raised")


def rebuilt(exc):
    return load_error(stored(dump_error(exc)))


def charge():
    raise ValueError("boom")


@pytest.mark.parametrize(
    ("exc", "names"),
    [
        (ValueError(), ""),
        (ValueError(f"a\0b \ud800 {PAIR}", 2**70), ""),
        (KeyError("k"), ""),
        (Declined(code=(4, 2), retry=True), "code retry"),
        (Slotted(code=1), "code"),
        (Frozen(1), "code"),
        (Data(1), "code"),
        (Mixed("a"), ""),
        (TaskTimeout("slow"), "errno"),
        (StoreError("full"), "errno"),
        (OSError(2, "gone"), "errno strerror filename"),
        (OSError(18, "across", "a", None, "b"), "errno filename filename2"),
        (BlockingIOError(11, "again", 5), "characters_written"),
        (StopIteration(3), "value"),
        (ImportError("no", name="m", path="p"), "name path msg"),
        (caught(lambda: b"\xff".decode()), "object start end reason encoding"),
        (caught(lambda: "é".encode("ascii")), "object start"),
        (caught(lambda: compile("a b", "f.py", "exec")), "lineno offset text filename"),
        (caught(lambda: json.loads("{")), "pos doc"),
        (caught(lambda: threading.Lock().nothing), "name"),
        (subprocess.CalledProcessError(1, ["ls"], b"out"), "returncode cmd stdout"),
        (urllib.error.URLError("down"), "reason"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_exception_keeps_its_class_arguments_attributes_and_message(exc, names):
    again = rebuilt(exc)
    assert (type(again), again.args, str(again)) == (type(exc), exc.args, str(exc))
    for name in names.split():
        assert getattr(again, name) == getattr(exc, name)
    assert dump_error(again) == dump_error(exc)


def test_groups_causes_and_notes_are_kept_and_context_is_not():
    inner = KeyError("k")
    inner.__cause__, inner.__context__ = OSError("disk"), ValueError("unrelated")
    inner.add_note("while saving")
    data = dump_error(ExceptionGroup("all", [inner, Batch([TypeError("t")], 7)]))
    group = load_error(stored(data))
    first, batch = group.exceptions
    assert (type(group), group.args) == (ExceptionGroup, ("all", [first, batch]))
    assert (first.__notes__, first.__context__) == (["while saving"], None)
    assert repr(first.__cause__) == "OSError('disk')"
    assert (type(batch), batch.code, batch.message) == (Batch, 7, "batch")
    assert [describe_error(leaf) for leaf in error_leaves(data)] == [
        "ExceptionGroup: all (2 sub-exceptions)",
        "KeyError: 'k'",
        "OSError: disk",
        "Batch: batch (1 sub-exception)",
        "TypeError: t",
    ]
    assert load_error(data) is not load_error(data)


def test_the_original_traceback_prints_and_neither_shows_in_the_message_nor_grows():
    data = dump_error(caught(charge))
    with pytest.raises(ValueError, match=r"\Aboom\Z") as raised:
        try:
            raise KeyError("a context of its own")
        except KeyError:
            raise load_error(data)  # noqa: B904
    assert raised.value.__cause__ is None
    for printed in ("".join(traceback.format_exception(raised.value)), str(raised.getrepr())):
        assert "ValueError: boom" in printed
    assert 'in charge\n    raise ValueError("boom")' in "".join(traceback.format_tb(raised.tb))
    assert dump_error(raised.value) == data
    assert "in charge" in plain(data)["traceback"]


def test_what_cannot_be_stored_degrades_and_the_class_still_matches():
    data = dump_error(Refused(Response()))
    exc = load_error(stored(data))
    assert isinstance(exc, Refused)
    assert str(exc) == "refused, locked: False"
    assert (exc.response.status_code, exc.extra["ok"]) == (429, 1)
    assert "s3cret" not in to_text(data)
    with pytest.raises(AttributeError, match=r"Response could not be stored.*'token'"):
        _ = exc.response.token
    assert dump_error(exc) == data


def test_an_attribute_whose_class_is_missing_degrades():
    text = to_text(dump_error(Declined(code=Box(1)))).replace(
        "tests.support.values:Box", "gone:Box"
    )
    exc = load_error(json.loads(text))
    assert (type(exc), repr(exc.code)) == (Declined, "Box(item=1)")
    assert to_text(dump_error(exc)) == text


def test_an_httpx_error_keeps_its_class_and_status():
    httpx = pytest.importorskip("httpx")
    response = httpx.Response(503, request=httpx.Request("GET", "http://localhost/"))
    exc = caught(response.raise_for_status)
    again = rebuilt(exc)
    assert (type(again), str(again), again.response.status_code) == (type(exc), str(exc), 503)


@pytest.mark.parametrize(
    "fail", [lambda: Signup(age=0, name="x"), lambda: Signup.model_validate_json("[]")]
)
def test_a_pydantic_validation_error_is_rebuilt(fail):
    exc = caught(fail)
    again = rebuilt(exc)
    assert (type(again), str(again)) == (pydantic.ValidationError, str(exc))
    assert again.errors(include_context=False) == exc.errors(include_context=False)


def test_a_missing_class_becomes_task_failed_which_dumps_as_the_original():
    data = {"~error": {"class": "billing.errors:Overdrawn", "args": ["by 5"]}}
    exc = load_error(data)
    assert (type(exc), str(exc)) == (TaskFailed, "billing.errors.Overdrawn: by 5")
    assert dump_error(exc) == {"~error": data["~error"] | {"stand_in": True}}


@pytest.mark.parametrize(
    "exc", [SystemExit(3), KeyboardInterrupt(), BaseExceptionGroup("g", [GeneratorExit()])]
)
def test_only_exceptions_are_rebuilt(exc):
    with pytest.raises(TaskFailed, match=type(exc).__name__):
        raise rebuilt(exc)


def test_dumping_an_awkward_exception_never_fails(monkeypatch):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    monkeypatch.setattr(limits, "value_bytes", 20_000)
    loop, cycle, chain, shared = ValueError("loop"), [], ValueError(0), ValueError()
    loop.__cause__ = loop.me = loop
    cycle.append(cycle)
    for n in range(2000):
        chain, chain.__cause__ = ValueError(n), chain
    for _ in range(60):
        shared = ExceptionGroup("twice", [shared, shared])
    wide = ExceptionGroup("wide", [ValueError(n) for n in range(2000)])
    noted = ValueError(*range(9000))
    noted.__notes__ = ["note"] * 9000
    huge = ValueError("😀" * 50_000)
    for exc in (Unprintable(), loop, ValueError(cycle), chain, shared, wide, noted, huge):
        data = dump_error(exc)
        assert len(to_text(data)) <= limits.value_bytes
        assert isinstance(load_error(stored(data)), type(exc))


def test_exceptions_that_hold_one_another_stay_small():
    exc = ValueError("root")
    for _ in range(20):
        outer = RuntimeError(exc)
        outer.__cause__ = outer.inner = exc
        outer.me = outer.again = exc = outer
    data = dump_error(exc)
    assert len(to_text(data)) < 200_000
    assert (len(error_leaves(data)), type(load_error(data).inner.inner)) == (21, RuntimeError)


def test_same_error_compares_class_and_arguments_only():
    noted = caught(charge)
    noted.add_note("attempt 2")
    data = dump_error(noted)
    assert same_error(data, dump_error(ValueError("boom")))
    assert not same_error(data, dump_error(ValueError("bang")))
    assert not same_error(data, dump_error(KeyError("boom")))
    assert not same_error(data, dump_error(type("ValueError", (Exception,), {})("boom")))
    locks = threading.Lock(), threading.Lock()
    assert same_error(*(dump_error(ValueError(lock)) for lock in locks))

"""Values of other libraries, and of tercet's graphs."""

import copy
import datetime as dt
import re
import subprocess
import sys
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pendulum
import pytest
import pytz
from dateutil import tz

from tercet._errors import CodecError, LimitExceeded
from tercet._journal.codec import dump, fingerprint, load, plain, preview, to_text
from tercet.graph import Command, Send
from tests.journal.test_codec_values import assert_survives
from tests.support.values import round_trip

PADDED = np.dtype({"names": ["a", "b"], "formats": ["u1", ("<f8", (2,))], "offsets": [0, 8]})
FOLD = dt.datetime(2024, 10, 27, 2, 30)


@pytest.mark.parametrize(
    "value",
    [
        *(np.float64(1.5), np.float32(0.1), np.float16("nan"), np.uint64(2**64 - 1), np.int8(-3)),
        *(np.True_, np.complex64(1j), np.str_("a\0"), np.str_(""), np.bytes_(b"a"), np.void(b"ab")),
        *(np.datetime64("2024-01-02T03", "ns"), np.datetime64("NaT"), np.timedelta64(3, "D")),
        *(np.timedelta64("NaT", "s"), np.zeros(1, PADDED)[0]),
        *(np.arange(6).reshape(2, 3).T, np.arange(9.0)[::2], np.array(1), np.zeros((0, 3))),
        *(np.array([np.inf, 1]), np.array(["a", "é"]), np.array([1], ">i2"), np.ones(2, PADDED)),
        *(np.array(["2024-01-02"], "M8[D]"), np.array([1j]), np.array([b"a"]), {np.int64(1): 2}),
        *(re.compile("a+", re.IGNORECASE), re.compile(b"\xff")),
        *(pytz.utc, pytz.FixedOffset(90), pytz.timezone("Etc/GMT+3"), pytz.timezone("Asia/Tokyo")),
        *(pytz.timezone("Europe/Paris").localize(FOLD, is_dst) for is_dst in (False, True)),
        *(tz.UTC, tz.tzoffset("X", 60), tz.tzstr("EST5EDT"), tz.gettz("Europe/Paris")),
        FOLD.replace(tzinfo=tz.gettz("Europe/Paris"), fold=1),
        *(
            pendulum.timezone("Europe/Paris"),
            pendulum.fixed_timezone(3600),
            pendulum.naive(1, 2, 3),
        ),
        *(pendulum.instance(FOLD.replace(fold=fold), "Europe/Paris") for fold in (0, 1)),
        *(pendulum.datetime(2024, 1, 2), pendulum.parse("2024-01-02T03:04:05.6+02:00")),
        *(pendulum.date(2024, 1, 2), pendulum.time(1, 2), pendulum.duration(months=1, days=-9.5)),
        FOLD.replace(tzinfo=pendulum.timezone("Europe/Paris")),
        *(Send("a", {"b": (1,)}), Command(), Command(resume=None)),
        Command(update={"a": 1}, goto=["b", Send("c", 1)], graph=Command.PARENT),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_with_its_own_type(value):
    assert_survives(value)
    if isinstance(value, dt.datetime):
        again = round_trip(value)
        assert (again.utcoffset(), again.fold) == (value.utcoffset(), value.fold)


def test_an_array_comes_back_exact_and_writable():
    array = np.random.default_rng(0).normal(size=(40, 50))
    array.flags.writeable = False
    loaded = round_trip(array, npt.NDArray[np.float64])
    assert loaded.tobytes() == array.tobytes()
    loaded += 1
    assert load([[1, 2]], np.ndarray).shape == (1, 2)


def test_equal_arrays_have_one_fingerprint():
    dirty = np.frombuffer(b"\xff" * PADDED.itemsize, PADDED).copy()
    dirty["a"], dirty["b"] = 0, 0
    assert fingerprint(dump(dirty)) == fingerprint(dump(np.zeros(1, PADDED)))
    assert fingerprint(dump(np.zeros(2))) != fingerprint(dump(np.zeros(2, int)))


def test_numpy_values_read_as_numbers():
    data = dump([np.float32(1.5), np.array([[1, np.nan]])])
    assert plain(data) == [1.5, [[1.0, "nan"]]]
    assert preview(data) == "[1.5, array(shape=[1, 2], dtype='<f8')]"
    assert plain(dump(np.zeros((2**40, 0)))) == []


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.array([{}]), "Python objects.*tolist"),
        (np.zeros(1, [("a", object)]), "Python objects"),
        (np.ma.array([1], mask=[True]), "MaskedArray.*plain ndarray"),
        (np.longdouble(1), "astype"),
        (FOLD.replace(tzinfo=tz.tzrange("A", 0, "B")), "tzrange"),
    ],
)
def test_what_would_come_back_changed_is_refused(value, message):
    with pytest.raises(CodecError, match=message):
        dump(value)


def test_a_huge_array_is_refused_before_it_is_copied():
    with pytest.raises(LimitExceeded, match="value_bytes"):
        dump(np.broadcast_to(0, (2**40,)))


@pytest.mark.parametrize(
    "data",
    [
        {"~numpy.array": ["|O", [1], {"~bytes": "AAAAAAAAAAA="}]},
        {"~numpy.array": ["<f8", [2**40], {"~bytes": ""}]},
        {"~numpy.scalar": ["|O", 1]},
        {"~dateutil.zone": "/etc/localtime"},
        {"~pytz.zone": ["../UTC"]},
        {"~pattern": ["(", 0]},
    ],
)
def test_damaged_data_is_refused(data):
    with pytest.raises(CodecError):
        load(data)


@pytest.mark.parametrize("zone", [pytz.utc, tz.UTC, pendulum.UTC, tz.tzoffset("X", 0)])
def test_a_fixed_offset_in_a_datetime_is_stored_as_in_version_1(zone):
    assert dump(FOLD.replace(tzinfo=zone)) == {"~datetime": "2024-10-27T02:30:00+00:00"}


def test_a_command_without_a_resume_value_still_has_none_when_copied():
    command = Command(goto="a")
    assert copy.deepcopy(round_trip(command, Command[Literal["a"]])) == command != Command(resume=0)


def python(code, *args, env=None):
    command = [sys.executable, "-c", f"import sys\nfrom tercet._journal.codec import *\n{code}"]
    done = subprocess.run([*command, *args], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_local_zone_is_stored_as_its_offset():
    code = (
        "import datetime as dt, dateutil.tz as tz; print(dump(dt.datetime(2024, 7, 1, tzinfo=%s)))"
    )
    shown = python(code % "tz.tzlocal()", env={"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"})
    assert shown == "{'~datetime': '2024-07-01T00:00:00+02:00'}"


def test_no_library_is_imported_until_a_value_needs_it():
    code = """
libraries = {"numpy", "pytz", "dateutil", "pendulum", "langchain_core", "pydantic"}
load(dump([(1,), type("Text", (str,), {})("a"), KeyError(1)]))
preview(from_text(sys.argv[1]))
print(libraries & set(sys.modules), load(from_text(sys.argv[1])).sum())
"""
    assert python(code, to_text(dump(np.arange(4)))) == "set() 6"


def test_classes_that_a_library_loads_lazily_are_found():
    from langchain_core.documents import Document
    from langchain_core.messages import HumanMessage, ToolMessage
    from pydantic import HttpUrl

    values = [HumanMessage("a"), ToolMessage("b", tool_call_id="1"), Document("c")]
    values.append(HttpUrl("http://localhost/"))
    code = "print(load(from_text(sys.argv[1])))"
    assert python(code, to_text(dump(values, Any))) == repr(values)


def test_data_cannot_choose_a_module_of_such_a_library():
    code = """
for module in ("langchain_core.messages.block_translators.groq", "langchain_core.load.load"):
    try:
        load({"~object": [f"{module}:Missing", {}]})
    except ValueError as error:
        print("cannot find" in str(error), module in sys.modules)
"""
    assert python(code).split() == ["True", "False"] * 2

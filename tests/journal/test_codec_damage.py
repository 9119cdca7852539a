"""Damaged data gives one of two errors, and starts no code. TERCET_FUZZ sets the fuzz's size."""

import contextlib
import dataclasses
import os
import random
import sys
import traceback
import types
from fractions import Fraction
from typing import Any

import pytest

from tercet._errors import CodecError, LimitExceeded, TaskFailed
from tercet._journal import codec
from tests.support.values import SAMPLES, Order, Page, stored

calls = []


class Ordinary:
    def __new__(cls, *args):
        calls.append("new")


@dataclasses.dataclass
class Watched:
    a: int

    def __post_init__(self):
        calls.append("post_init")

    def __setattr__(self, name, value):
        calls.append("setattr")


class WatchedError(Exception):
    def __init__(self, *args):
        calls.append("init")


def function(*args):
    calls.append("function")


@pytest.fixture(autouse=True)
def modules(monkeypatch):
    module = types.ModuleType("lazy")
    module.__getattr__ = calls.append
    vars(module).update(Ordinary=Ordinary, function=function, Watched=Watched, Error=WatchedError)
    monkeypatch.setitem(sys.modules, "lazy", module)
    calls.clear()


@pytest.mark.parametrize("name", ["Ordinary", "function", "Missing", "Watched.__init__", ""])
def test_data_cannot_call_what_it_names(name):
    name = f"lazy:{name}"
    for data in ({"~object": [name, {}]}, {"~enum": [name, "A", 1]}, {"~custom": [name, 1]}):
        with pytest.raises(CodecError):
            codec.load(data)
    assert type(codec.load_error({"~error": {"class": name, "args": ["a"]}})) is TaskFailed
    assert calls == []


def test_no_constructor_runs_for_a_class_of_a_safe_kind():
    value = codec.load({"~object": ["lazy:Watched", {"a": 1}, {}, {"__class__": 1}]})
    error = codec.load_error({"~error": {"class": "lazy:Error", "args": ["a"]}})
    assert (vars(value), type(error), calls) == ({"a": 1}, WatchedError, [])


def test_a_missing_module_is_named_and_not_imported(tmp_path, monkeypatch):
    (tmp_path / "billing_models.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CodecError, match="class Invoice: import billing_models"):
        codec.load({"~object": ["billing_models:Invoice", {}]})
    assert "billing_models" not in sys.modules


@pytest.mark.parametrize("state", [{"object": b"a", "start": -(2**40)}, {"object": 5, "start": 0}])
def test_a_damaged_unicode_error_is_safe_to_print(state):
    state = codec.dump(state | {"end": state["start"] + 1})
    record = {"class": "builtins:UnicodeDecodeError", "args": ["bad"], "state": state}
    error = codec.load_error({"~error": record})
    assert (error.object, str(error)) == (None, "bad")


@pytest.mark.parametrize("text", ["", "{", "NaN", "[1,]", "9" * 5000, "[" * 100_000], ids=len)
def test_bad_text_is_refused(text):
    with pytest.raises((CodecError, LimitExceeded)):
        codec.from_text(text)


def test_data_that_would_take_quadratic_time_is_refused_both_ways():
    keys = [n * sys.hash_info.modulus for n in range(300)]
    terms = [2**100_001, 2**100_001 + 1]
    for data, hint in [
        ({"~set": keys}, Any),
        ({"~dict": [[key, 0] for key in keys]}, Any),
        (keys, set[int]),
        (dict.fromkeys(map(str, keys), 0), dict[int, int]),
        ({"~fraction": codec.dump(terms)}, Any),
    ]:
        with pytest.raises(LimitExceeded):
            codec.load(data, hint)
    for value in (set(keys), dict.fromkeys(keys), Fraction(*terms)):
        with pytest.raises(LimitExceeded):
            codec.dump(value)
    assert codec.load(codec.dump(set(range(300)))) == set(range(300))


def test_a_huge_range_in_the_wrong_place_is_not_expanded():
    huge = {"~range": [1, 2**50, 1]}
    page = codec.dump(Page(items=[]))["~object"][:3]
    models = [{"~object": [*page, {"set": [], key: huge}]} for key in ("set", "unset")]
    for data in ({"~fraction": huge}, {"~timezone": huge}, {"~set": huge}, *models):
        with pytest.raises(CodecError, match=r"expected (list|str), found"):
            codec.load(data)
    for items in (huge, {"~ipv4network": "10.0.0.0/8"}):
        with pytest.raises(CodecError, match="write plain JSON"):
            codec.load({"items": items}, Page[int])


def test_an_unknown_tag_is_named():
    with pytest.raises(CodecError, match=r"unknown tag '~matrix'.*newer tercet"):
        codec.load([{"~matrix": []}])


def spots(data):
    """Every (container, key) in the data."""
    keys = data if type(data) is dict else range(len(data)) if type(data) is list else ()
    for key in keys:
        yield data, key
        yield from spots(data[key])


def test_mutated_data_loads_or_gives_a_codec_error():
    rng = random.Random(0)
    error = Order([])
    try:
        raise OSError(2, "gone", error) from UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad")
    except OSError as exc:
        exc.add_note("a note")
        corpus = [(codec.dump(value), type(value)) for value in [*SAMPLES, *[exc] * 9]]
    places = list(spots([data for data, _ in corpus]))
    pieces = [holder[key] for holder, key in places] + [-1, 2**62, 1e308, "x" * 99]
    keys = [key for _, key in places if type(key) is str]
    outcomes = set()
    for _ in range(int(os.environ.get("TERCET_FUZZ", "3000"))):
        data, hint = rng.choice(corpus)
        root = [stored(data)]
        for _ in range(rng.randint(1, 3)):
            holder, key = rng.choice(list(spots(root)))
            if holder is root or rng.random() < 0.6:
                holder[key] = stored(rng.choice(pieces))
            elif (item := holder.pop(key)) and type(holder) is dict:
                holder[rng.choice(keys)] = item
        [data] = root
        hint = rng.choice([Any, hint, rng.choice(corpus)[1]])
        try:
            codec.load(data, hint)
        except (CodecError, LimitExceeded):
            outcomes.add("refused")
        else:
            outcomes.add("loaded")
            codec.check_shape(data, codec.shape(hint))
        assert codec.preview(data).isprintable()
        for view in (codec.plain, codec.fingerprint, codec.describe_error, codec.error_leaves):
            with contextlib.suppress(CodecError, LimitExceeded):
                view(data)
        with contextlib.suppress(CodecError, LimitExceeded):
            rebuilt = codec.load_error(data)
            assert isinstance(rebuilt, Exception)
            assert traceback.format_exception(rebuilt)
    assert outcomes == {"loaded", "refused"}

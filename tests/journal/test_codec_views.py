import dataclasses
import datetime as dt
from decimal import Decimal

import pytest

from tercet._journal.codec import dump, fingerprint, plain, preview
from tests.support.values import SAMPLES, Colour, Line, Order, Point


def mark(value):
    return fingerprint(dump(value))


def test_fingerprints_do_not_drift():
    assert mark([[5], {}]) == "YWgJBYMFKvY"
    assert mark([[Line("a"), Colour.RED], {"b": {1: {2, 3}}}]) == "9kI2Jtj5nAc"


def test_a_fingerprint_ignores_order_in_dicts_and_sets():
    assert mark({"a": 1, "b": {1: 2, (3,): {8, 0}}}) == mark({"b": {(3,): {0, 8}, 1: 2}, "a": 1})


def test_different_values_have_different_fingerprints():
    values = [*SAMPLES, 1, "1", [1, 2], [2, 1], Line("a"), Line("a", True), Line("a", 1.0)]
    assert len({mark(value) for value in values}) == len(values)


def test_a_default_made_by_a_class_is_left_out():
    options = dataclasses.make_dataclass("Options", [("depth", int, 1)])
    field = ("options", options, dataclasses.field(default_factory=options))
    old, new = (dataclasses.make_dataclass("Job", fields) for fields in ([], [field]))
    assert mark(old()) == mark(new()) != mark(new(options(2)))


@pytest.mark.parametrize(
    "value", [[1, "a", None], (1,), {"a": {2}}, {1: b"x"}, Decimal("1.5"), Point(1, 2), set()]
)
def test_a_preview_reads_like_python(value):
    assert preview(dump(value)) == repr(value)


def test_a_preview_is_cut_to_its_width_and_reads_no_further():
    class Trap:
        def __repr__(self):
            pytest.fail("read too far")

    assert preview([*range(50), Trap()], 15) == "[0, 1, 2, 3,..."
    assert preview(dump("a\n" * 99), 10) == "'a\\na\\n..."
    assert preview({"~object": ["m:\x1b[2J", {}]}) == "?[2J()"


def test_plain_drops_the_tags():
    value = {1: Order([Line("a")], dt.date(2024, 1, 2)), (1, 2): {Colour.RED}, "n": float("nan")}
    assert plain(dump(value)) == {
        "1": {"lines": [{"sku": "a", "count": 1}], "due": "2024-01-02", "total": 1},
        "(1, 2)": ["red"],
        "n": "nan",
    }

import collections
import dataclasses
import datetime as dt
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NewType,
    NotRequired,
    SupportsInt,
    TypedDict,
    TypeVar,
)

import pytest
from typing_extensions import TypeAliasType

from tercet._errors import CodecError
from tercet._journal.codec import check_shape, describe_shape, dump, load, plain, shape
from tests.support.values import (
    SAMPLES,
    Access,
    Account,
    Box,
    Colour,
    Ids,
    Level,
    Line,
    Order,
    Page,
    Point,
    User,
    anatomy,
    round_trip,
    stored,
)

Tree = TypeAliasType("Tree", "int | tuple[Tree, ...]")
NOON = dt.datetime(2024, 1, 2, 12, tzinfo=dt.UTC)


class Movie(TypedDict):
    title: str
    seen: "NotRequired[dt.date]"


@dataclasses.dataclass
class Gift(Line):
    note: str = None
    wrap: "NotImportedHere" = 0  # noqa: F821


@dataclasses.dataclass
class Parcel:
    ribbons: list[str] = ("red",)


@dataclasses.dataclass
class Add:
    left: "Add | Mul | int"


@dataclasses.dataclass
class Mul:
    left: "Add | Mul | int"


FITTING = [
    (3, float),
    (2**70, float),
    (Level.LOW, int),
    (None, None),
    (None, int | None),
    (True, int | bool),
    ("2024-01-02", dt.date | str),
    ([1], tuple[int, ...] | list[int]),
    ({"sku": "a"}, Line | dict),
    (NOON, dt.date),
    ((1, "a"), tuple[int, str]),
    ((), tuple[()]),
    (Point(1), tuple[int, int]),
    (Point(1), Sequence[int]),
    ("ab", Sequence[str]),
    ({"a": 1}, Iterable[str]),
    (frozenset({1}), AbstractSet[int]),
    (collections.Counter("a"), dict[str, int]),
    ({1: (2,)}, Mapping[int, tuple[int]]),
    (Gift("a"), Line),
    (Parcel(), Parcel),
    (Gift("a", wrap=b"x"), Gift),
    (Box("a"), Box[str]),
    (Page(items=[1]), Page[int]),
    (Page[int](items=[1]), Page),
    ({"title": "a", "more": 1}, Movie),
    (1, Annotated[int, []]),
    (1, NewType("Id", int)),
    ("a", Literal["a", 1]),
    (Colour.RED, Literal[Colour.RED]),
    ((1, (2,)), Tree),
    (KeyError("a"), LookupError),
    *((b"x", hint) for hint in (TypeVar("T"), SupportsInt, Callable[[], int], "Later", object)),
]


@pytest.mark.parametrize(("value", "hint"), FITTING)
def test_a_hint_that_fits_changes_nothing(value, hint):
    assert anatomy(round_trip(value, hint)) == anatomy(value)
    check_shape(dump(value), stored(shape(hint)))


@pytest.mark.parametrize(
    ("value", "hint", "message"),
    [
        (3.7, int, "expected int, found float 3.7"),
        (3.0, int, "expected int, found float"),
        ("false", bool, "expected bool, found str 'false'"),
        (True, int, "expected int, found bool"),
        (True, float, "expected float, found bool"),
        (1, bool, "expected bool, found int"),
        (None, str, "expected str, found None"),
        (0, None, "expected None, found int"),
        ("1", int | None, r"expected int \| None, found str"),
        (True, Literal[1], r"expected Literal\[1\], found bool"),
        ("ab", list[str], r"expected list\[str\], found str"),
        ((1,), list[int], r"expected list\[int\], found tuple"),
        ((1,), tuple[int, int], r"expected tuple\[int, int\], found"),
        ({"a": [1, "2"]}, dict[str, list[int]], r"expected int, found str.*\$\['a'\]\[1\]"),
        ({False: 2}, dict[int, int], "expected int, found bool"),
        ([1.5], list[int] | None, r"expected int, found float.*\$\[0\]"),
        (Order([Line(5)]), Order, r"expected str, found int.*\$.lines\[0\].sku"),
        (Box(1), Box[str], r"expected str, found int.*\$.item"),
        (Point(1), Line, "expected Line, found Point"),
        ({}, Movie, r"Movie requires this field.*\$.title"),
        (dt.date(2024, 1, 1), dt.datetime, "expected datetime, found date"),
        ("blue", Colour, "expected Colour"),
        ("soon", dt.datetime, "expected datetime, found str 'soon'"),
        ({"sku": "a", "cuont": 2}, Line, "Line"),
        ((1, ("a",)), Tree, r"found str.*\$\[1\]\[0\]"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_everywhere(value, hint, message):
    with pytest.raises(CodecError, match=message):
        dump(value, hint)
    with pytest.raises(CodecError, match=message):
        load(dump(value), hint)
    with pytest.raises(CodecError, match=message):
        check_shape(dump(value), stored(shape(hint)))


def test_a_shape_accepts_every_value_that_loads_as_its_class():
    corpus = [stored(dump(value)) for value in SAMPLES] + [{"~purepath": "a/b"}]
    classes = {base for value in SAMPLES for base in type(value).__mro__}
    loaded = 0
    for cls in classes - {Generic}:
        wanted = shape(cls)
        for data in corpus:
            try:
                load(data, cls)
            except CodecError:
                continue
            check_shape(data, wanted)
            loaded += 1
    assert loaded > len(corpus)


def test_a_shape_refuses_a_path_of_the_other_flavour():
    with pytest.raises(CodecError, match="expected PurePosixPath, found windowspath"):
        check_shape({"~windowspath": "C:/a"}, shape(PurePosixPath))


@pytest.mark.parametrize(
    ("typed", "hint", "value"),
    [
        ([1, "a"], tuple[int, str], (1, "a")),
        ([1], tuple, (1,)),
        ([[1]], set[tuple[int, ...]], {(1,)}),
        ([1], AbstractSet[int], {1}),
        ([1], collections.deque[int], collections.deque([1])),
        ({"1": "red"}, dict[int, Colour], {1: Colour.RED}),
        ({"a": 2}, collections.Counter[str], collections.Counter("aa")),
        ("2024-01-02T12:00:00Z", dt.datetime | None, NOON),
        (90, dt.timedelta, dt.timedelta(seconds=90)),
        ("a/b", Path, Path("a/b")),
        (str(uuid.UUID(int=1)), uuid.UUID, uuid.UUID(int=1)),
        (1.1, Decimal, Decimal("1.1")),
        ("1/3", Fraction, Fraction(1, 3)),
        ("aGk=", bytes, b"hi"),
        ("GREY", Colour, Colour.GREY),
        ("red", Literal[Colour.RED], Colour.RED),
        (3, Access, Access.READ | Access.WRITE),
        ([1], Point, Point(1)),
        (
            {"lines": [{"sku": "a"}], "due": "2024-01-02"},
            Order,
            Order([Line("a")], dt.date(2024, 1, 2)),
        ),
        ({"x": 1}, Line | Point, Point(1)),
        ({"item": [1]}, Box[tuple[int]], Box((1,))),
        ({"sku": "a", "note": None}, Gift, Gift("a")),
        ({"title": "a", "seen": "2024-01-02"}, Movie, {"title": "a", "seen": NOON.date()}),
        ({"userName": "ann"}, User, User(userName="ann")),
        ([1], Ids, Ids([1])),
        ([1, [2]], Tree, (1, (2,))),
        ([{"~tuple": ["a"]}], list[tuple[Path]], [(Path("a"),)]),
    ],
)
def test_typed_json_loads_as_the_hinted_type_but_is_not_dumped_as_it(typed, hint, value):
    assert anatomy(load(typed, hint)) == anatomy(value)
    assert load(plain(dump(value)), hint) == value
    check_shape(typed, stored(shape(hint)))
    with pytest.raises(CodecError, match="expected"):
        dump(typed, hint)


def test_typed_json_goes_through_the_constructor():
    assert load({"secret": "s", "cents": 2}, Account).cents == 200


@pytest.mark.parametrize(
    ("typed", "hint", "message"),
    [
        ([{"sku": "a", "cuont": 2}], list[Line], r"it has sku, count \(at \$\[0\]\['cuont'\]"),
        ({"count": 2}, Line, r"requires this field \(at \$.sku"),
        ({"sku": "a", "count": True}, Line, "expected int, found bool"),
        ("blue", Colour, "one of RED, GREY"),
        (True, Level, "found bool"),
        ("hello!", bytes, "base64"),
        ("1e999999999", Fraction, "1/3"),
        ({"1": 1, " 1": 2}, dict[int, int], "two spellings"),
        ({"joined": 5.5}, User, "userName"),
    ],
)
def test_mistyped_json_says_what_is_wrong(typed, hint, message):
    with pytest.raises(CodecError, match=message):
        load(typed, hint)


def test_nested_unions_are_not_tried_exponentially():
    typed = "wrong"
    for _ in range(60):
        typed = {"left": typed}
    with pytest.raises(CodecError, match="found str 'wrong'"):
        load(typed, Add)


def test_a_shape_names_its_type():
    assert shape(Any) is None
    hints = [Any, int, list[int], dict[str, Line | None], tuple[int, ...], Box[str]]
    assert [describe_shape(stored(shape(hint))) for hint in hints] == [
        *("Any", "int", "list[int]", "dict[str, Line | None]", "tuple[int, ...]", "Box[str]")
    ]

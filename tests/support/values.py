"""Classes and sample values for the codec's tests, and a comparison that also sees types."""

import collections
import dataclasses
import datetime as dt
import enum
import functools
import ipaddress
import types
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import attrs
import pydantic

from tercet._journal.codec import dump, from_text, load, to_text

T = TypeVar("T")
PAIR = chr(0xD83D) + chr(0xDE00)


class Colour(enum.Enum):
    RED = "red"
    GREY = (1, 2)


class Level(enum.IntEnum):
    LOW = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclasses.dataclass
class Line:
    sku: str
    count: int = 1


@dataclasses.dataclass
class Order:
    lines: list[Line]
    due: dt.date | None = None
    total: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.total = sum(line.count for line in self.lines)
        self.label = f"{self.total} items"

    @functools.cached_property
    def stream(self):
        return iter(self.lines)


@dataclasses.dataclass(frozen=True, slots=True)
class Box(Generic[T]):
    item: T


@attrs.frozen(cache_hash=True)
class Account:
    _secret: str
    cents: int = attrs.field(default=0, converter=lambda euros: euros * 100)

    @functools.cached_property
    def letters(self):
        return iter(self._secret)


class User(pydantic.BaseModel, extra="allow"):
    name: str = pydantic.Field(alias="userName")
    joined: dt.datetime | None = None
    tags: list[str] = []
    _visits: int = 0


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Ids(pydantic.RootModel[list[int]]):
    pass


class Declined(Exception):
    def __init__(self, *, code, retry=False):
        super().__init__(f"declined with {code}")
        self.code, self.retry = code, retry


def _visited():
    user = User(userName="ann", joined="2024-01-02T03:04:05", mood=(1, 2), name="an extra")
    user._visits = 3
    return user


PARIS = ZoneInfo("Europe/Paris")
SAMPLES = [
    *(None, True, 0, -0.0, 1.0, 1e300, float("nan"), float("-inf"), complex(-0.0, float("nan"))),
    *(2**53 - 1, 2**53, -(2**70), -(7**6000)),
    *("", "a\0b", "é😀", "\ud800", PAIR, f"a{PAIR}{PAIR}😀", b"\0\xff", bytearray(b"x")),
    *([], (), (1, 2), {(1, 2)}, frozenset({"a", 1, None}), range(1, 2**70, 3)),
    *({}, {"b": 1, "a": 2}, {1: "a", "1": "b"}, {None: 1, (1,): 2, False: 3}, {PAIR: 1}),
    *({"~tuple": [1]}, {"~": 1}, {"~a": 1, "~b": 2}, {"$ref": "#"}, {"": 1}),
    collections.OrderedDict(b=1, a=2),
    collections.OrderedDict({"~set": 1}),
    collections.Counter("abca"),
    collections.defaultdict(list, {1: [2]}),
    collections.deque([1, (2,)], maxlen=3),
    types.SimpleNamespace(a=(1,)),
    *(Decimal("1.10"), Decimal("-0"), Decimal("NaN"), Fraction(-1, 3), uuid.UUID(int=5)),
    *(Path("a/b"), PurePosixPath("/a"), PureWindowsPath("C:/a")),
    *(ipaddress.ip_address("::1"), ipaddress.ip_network("10.0.0.0/8")),
    *(dt.date(1, 1, 1), dt.time(1, 2, 3, 4), dt.time(1, tzinfo=PARIS, fold=1), PARIS, dt.UTC),
    *(dt.timedelta(-1, 2, 3), dt.timedelta.max, dt.datetime(2024, 1, 1)),
    dt.datetime(2024, 1, 1, tzinfo=dt.UTC),
    dt.datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1),
    dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-5), "EST")),
    dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(microseconds=5))),
    *(Colour.RED, Colour.GREY, Level.LOW, Access.READ | Access.WRITE, Access(0)),
    *(Point(1), Order([Line("a", 2)], dt.date(2024, 1, 1)), Box((1,)), {Box(1): {Box(2)}}),
    *(Account("s", 2), _visited(), Page[int](items=[1]), Ids([1]), User.model_construct()),
    *(Declined(code=402), [KeyError("k")], OSError(2, "gone", "a.txt")),
    ExceptionGroup("two", [ValueError(1), ExceptionGroup("one", [Declined(code=(1,))])]),
]


def stored(data):
    return from_text(to_text(data))


def round_trip(value, hint=Any):
    return load(stored(dump(value, hint)), hint)


def anatomy(value):
    """Equal for two values only if their types match at every level too."""
    cls = type(value)
    if cls is int:
        return value
    if isinstance(value, enum.Enum):
        inside = value
    elif isinstance(value, BaseException):
        inside = str(value), anatomy(value.args), anatomy(vars(value))
    elif isinstance(value, pydantic.BaseModel):
        inside = anatomy(value.__getstate__())
    elif isinstance(value, Box):
        inside = anatomy(value.item)
    elif isinstance(value, set | frozenset):
        inside = sorted((anatomy(item) for item in value), key=repr)
    elif isinstance(value, dict):
        pairs = [(anatomy(key), anatomy(item)) for key, item in value.items()]
        inside = pairs, getattr(value, "default_factory", None)
    elif isinstance(value, list | tuple | collections.deque):
        inside = [anatomy(item) for item in value], getattr(value, "maxlen", None)
    else:
        inside = value if cls is str else repr(value)
    return cls, inside

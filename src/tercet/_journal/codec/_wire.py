"""Dumped data as text, and how a tag is told from a plain dict.

A tagged value is an object with one key, which starts with "~". A user's dict of that form is
itself tagged when dumped, so the test is never ambiguous.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Self, TypeAlias

from tercet._errors import CodecError

from ._faults import public

Json: TypeAlias = Any

VERSION = 2

#: JavaScript rounds larger integers.
MAX_INT = 2**53 - 1

#: A JSON parser would join the surrogates on either side of this into one character.
SURROGATE_SEAM = re.compile("(?<=[\ud800-\udbff])(?=[\udc00-\udfff])")
SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")


def untag(data: Json) -> tuple[str, Json]:
    """The tag and its payload, or "" and the data itself."""
    if type(data) is dict and len(data) == 1:
        [(key, payload)] = data.items()
        if key[:1] == "~":
            return key, payload
    return "", data


def unhide(data: Json) -> Json:
    """The data inside any `~hidden` tags that are around it."""
    while untag(data)[0] == "~hidden":
        data = data["~hidden"]
    return data


def dump_text(text: str) -> Json:
    if text.isascii() or not SURROGATE_PAIR.search(text):
        return text
    return {"~str": SURROGATE_SEAM.split(text)}


def load_text(data: Json) -> str:
    if type(data) is str:
        return data
    return "".join(expect(expect(data, dict)["~str"], list))


def expect(data: Json, kind: type) -> Any:
    if type(data) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {type(data).__name__}")
    return data


def _writer(sort_keys: bool) -> Callable[[Json, int], Iterable[str]]:
    encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False, sort_keys=sort_keys)
    make = getattr(json.encoder, "c_make_encoder", None)
    if make is None:
        return lambda data, _: encoder.iterencode(data)
    # JSONEncoder.encode builds this anew at each call, which is most of the cost of a small value.
    quote = json.encoder.encode_basestring_ascii
    return make(None, encoder.default, quote, None, ":", ",", sort_keys, False, False)  # type: ignore[no-any-return]


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f'{name} is not JSON; write {{"~float": "{float(name)}"}}')


_write = _writer(sort_keys=False)
_write_sorted = _writer(sort_keys=True)
_reader = json.JSONDecoder(parse_constant=_refuse_constant)


def to_text(data: Json) -> str:
    """Strict, compact JSON, in ASCII."""
    try:
        return "".join(_write(data, 0))
    except Exception as exc:
        raise public(exc, "not dumped data") from None


def sorted_text(data: Json) -> str:
    return "".join(_write_sorted(data, 0))


class Unreadable(str):
    """Stored text that could not be decrypted. Whoever parses it is told the reason."""

    reason: str

    def __new__(cls, text: str, reason: str = "") -> Self:
        self = super().__new__(cls, text)
        self.reason = reason
        return self


def from_text(text: str) -> Json:
    if isinstance(text, Unreadable):
        raise CodecError(text.reason)
    try:
        if text.startswith("[") and text.endswith("]"):
            # Most of `decode`'s time on an entry goes to looking for space around it.
            data, end = _reader.raw_decode(text)
            if end == len(text):
                return data
        return _reader.decode(text)
    except Exception as exc:
        raise public(exc, "invalid JSON") from None

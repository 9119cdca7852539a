"""Reading a JSON object whose arrays are too long to hold in memory.

Only the punctuation of the top two levels is read here. `json` parses everything below them.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TextIO

_CHUNK = 4 * 2**20
#: This close to the end of what has been read, a number, word or escape may be incomplete.
_MARGIN = 16
_SIGNIFICANT = re.compile(r"[^ \t\r\n]")


class BadJson(Exception):
    """The text is not the JSON that was asked for. The message says where."""


class JsonStream:
    def __init__(self, file: TextIO, parse_float: Callable[[str], Any] = float) -> None:
        self._file = file
        self._decoder = json.JSONDecoder(parse_float=parse_float)
        self._text = ""
        self._position = 0
        self._lines_dropped = 0
        self._at_end = False

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end of the file."""
        while not (found := _SIGNIFICANT.search(self._text, self._position)):
            self._position = len(self._text)
            if self._at_end:
                return ""
            self._read_more()
        self._position = found.start()
        return found[0]

    def names(self) -> Iterator[Any]:
        """The names in the next object. After each, read its value with `value` or `items`."""
        for _ in self._each("{", "}"):
            name = self.value()
            self._take(":")
            yield name

    def items(self) -> Iterator[Any]:
        """The values in the next array."""
        for _ in self._each("[", "]"):
            yield self.value()

    def value(self) -> Any:
        """The next value, whole."""
        self.peek()
        while True:
            sure = len(self._text) + (1 if self._at_end else -_MARGIN)
            try:
                value, end = self._decoder.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                unterminated = error.msg.startswith("Unterminated")
                if self._at_end or (error.pos < sure and not unterminated):
                    at = len(self._text) if unterminated else error.pos
                    raise self._bad(error.msg.removesuffix(" at"), at) from None
            except (ValueError, RecursionError) as error:
                raise self._bad(str(error), self._position) from None
            else:
                if end < sure:
                    self._position = end
                    return value
            self._read_more()

    def end(self) -> None:
        if self.peek():
            raise self._bad("Extra data", self._position)

    def _each(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._take(",")
                yield
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise self._bad(f"Expecting {character!r}", self._position)
        self._position += 1

    def _read_more(self) -> None:
        self._lines_dropped += self._text.count("\n", 0, self._position)
        self._text, self._position = self._text[self._position :], 0
        # An incomplete value is parsed again from its start. Doubling keeps that linear.
        more = self._file.read(max(_CHUNK, len(self._text)))
        self._text, self._at_end = self._text + more, not more

    def _bad(self, problem: str, position: int) -> BadJson:
        line = self._lines_dropped + self._text.count("\n", 0, position) + 1
        if position == len(self._text):
            return BadJson(f"it ends too soon, at line {line}")
        return BadJson(f"{problem} at line {line}")

"""Reading what people type: JSON values, files of JSON, a workflow's arguments and durations.

A word can often be read in two ways, as `42` is a number or a string. It has its *readings*, the
likeliest first, and the first that fits the expected type is used.
"""

from __future__ import annotations

import contextlib
import inspect
import io
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import click

from tercet._cli.exits import CommandFailed
from tercet._dsl.workflows import Workflow
from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._limits import limits

#: Positional and keyword arguments.
Arguments: TypeAlias = tuple[Sequence[Any], dict[str, Any]]

_PYTHON = {"True": True, "False": False, "None": None}
_ASSENT = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
#: With its white space, a file may be this many times as long as the largest value.
_MOST_PADDING = 8

#: For commands that take values, so that `-5` is one. `readings` refuses real options.
TAKES_VALUES = {"ignore_unknown_options": True}


def path_of(name: str) -> Path:
    """A path as it was typed. A shell leaves `~` alone in quotes, and after `=` or `@`."""
    # `Path.expanduser` raises for a name such as `~draft.json`, which is not a user's home.
    return Path(os.path.expanduser(name))


def title_of(name: str) -> str:
    """What messages call the file that `open_text` opens."""
    return "Standard input" if name == "-" else repr(name)


@contextlib.contextmanager
def open_text(name: str) -> Iterator[TextIO]:
    """Open a file of JSON, or standard input for `-`, and name the cause if it cannot be read."""
    if name == "-" and sys.stdin is None:
        raise CommandFailed("Cannot read standard input: it is closed.")
    try:
        with contextlib.ExitStack() as stack:
            file: Any = (
                sys.stdin.buffer if name == "-" else stack.enter_context(path_of(name).open("rb"))
            )
            buffered = io.BufferedReader(file)
            stack.callback(buffered.detach)
            text = io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]))
            stack.callback(text.detach)
            yield text
    except UnicodeError as error:
        raise CommandFailed(
            f"{title_of(name)} is not valid text: {error}. Save it as UTF-8."
        ) from None
    except OSError as error:
        raise CommandFailed(f"Cannot read {name!r}: {error.strerror}.") from None


def read_value(name: str) -> Any:
    """The JSON value in a file. One that is too large is refused before it is read whole."""
    most = limits.value_bytes
    pieces, length, significant = [], 0, 0
    with open_text(name) as file:
        while piece := file.read(2**20):
            pieces.append(piece)
            length += len(piece)
            # Indentation is not stored, so it does not count toward the value's size.
            significant += len(piece) - sum(map(piece.count, " \t\r\n"))
            if significant > most or length > _MOST_PADDING * most:
                raise LimitExceeded(
                    f"{title_of(name)} is too large: a value may have {most:,} bytes of JSON "
                    "(limits.value_bytes). Pass the file's path instead, and read it in a task."
                )
    return parse_json("".join(pieces), title_of(name))


def file_mode(path: Path) -> int:
    """0 if nothing is there. Unlike `Path.exists`, it names the cause of any other failure."""
    try:
        return path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0
    except OSError as error:
        raise CommandFailed(f"Cannot read {str(path)!r}: {error.strerror}.") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members and members[key] != value:
            raise ValueError(f"the key {key!r} is given twice, with different values")
        members[key] = value
    return members


def parse_json(text: str, what: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        near = error.doc[max(0, error.pos - 15) : error.pos + 15]
        place = f"line {error.lineno}, column {error.colno}, near {near!r}"
        problem = f"{error.msg.removesuffix(' at')} at {place}" if near.strip() else "it is empty"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError as error:
        problem = str(error)
    raise CommandFailed(f"{what} is not valid JSON: {problem}.")


def readings(word: str) -> list[Any]:
    if word == "-" or word.startswith("@"):
        name = word.removeprefix("@")
        if name != "-" and not file_mode(path_of(name)):
            raise CommandFailed(
                f"There is no file {name!r}. For the text itself, write '\"{word}\"'."
            )
        return [read_value(name)]
    if re.match(r"--?[A-Za-z]", word):
        raise click.NoSuchOption(word.partition("=")[0], ctx=click.get_current_context())
    if word.lstrip().startswith(("{", "[", '"', "'", "\u201c", "\ufeff")):
        return [parse_json(word.removeprefix("\ufeff"), "The value")]
    if word in _PYTHON:
        return [_PYTHON[word], word]
    try:
        value = json.loads(word)
    except ValueError:
        return [word, _ASSENT[word.lower()]] if word.lower() in _ASSENT else [word]
    return [word, value] if type(value) is float and not math.isfinite(value) else [value, word]


def fitting(values: Sequence[Any], check: Callable[[codec.Json], object]) -> Any:
    """The first reading that `check` takes once it is dumped, or else the likeliest."""
    for value in values if len(values) > 1 else ():
        try:
            check(codec.dump(value, Any))
        except CodecError:
            continue
        return value
    return values[0]


def arguments_for(workflow: Workflow[..., Any], words: Sequence[str]) -> Arguments:
    """Each word is one argument, or `name=value`.

    A lone array or object that does not fit as one argument is tried as all of them.
    """
    signature = workflow._signature
    args: list[list[Any]] = []
    kwargs: dict[str, list[Any]] = {}
    for word in words:
        name, equals, value = word.partition("=")
        # Until the positional parameters are filled, an unknown name is part of a value.
        is_filled = len(args) + len(kwargs) >= len(signature.names.by_position)
        takes_any = signature.names.takes_any_keyword and name.isidentifier() and is_filled
        if equals and (takes_any or name in signature._parameters):
            if name in kwargs:
                raise CommandFailed(f"The argument {name!r} is given twice.")
            kwargs[name] = readings(value)
        else:
            args.append(readings(word))
    problems = []
    for form in _forms(args, kwargs):
        try:
            return _bound(workflow, *form)
        except TypeError as error:
            problems.append(error)
    # An error about a type is more likely to be the cause than one about the count of arguments.
    problem = next((each for each in problems if isinstance(each, CodecError)), problems[0])
    takes = signature._signature.replace(return_annotation=inspect.Signature.empty)
    raise CommandFailed(f"{problem}\nIt takes {takes}, each as JSON.")


def _forms(
    args: list[list[Any]], kwargs: dict[str, list[Any]]
) -> Iterator[tuple[list[list[Any]], dict[str, list[Any]]]]:
    """The readings of the arguments as given, then those of a lone array or object spread out."""
    yield args, kwargs
    only = args[0][0] if len(args) == 1 and not kwargs else None
    if type(only) is list:
        yield [[value] for value in only], {}
    elif type(only) is dict:
        yield [], {name: [value] for name, value in only.items()}


def _bound(
    workflow: Workflow[..., Any], args: list[list[Any]], kwargs: dict[str, list[Any]]
) -> Arguments:
    signature = workflow._signature
    bound = signature.check(args, kwargs)
    for name, given in bound.arguments.items():
        parameter, hint = signature._signature.parameters[name], signature._parameters[name]

        def choose(values: list[Any], hint: Any = hint) -> Any:
            return fitting(values, lambda data: codec.load(data, hint))

        if parameter.kind is parameter.VAR_POSITIONAL:
            bound.arguments[name] = tuple(map(choose, given))
        elif parameter.kind is parameter.VAR_KEYWORD:
            bound.arguments[name] = {key: choose(values) for key, values in given.items()}
        else:
            bound.arguments[name] = choose(given)
    workflow._dump_arguments(bound.args, bound.kwargs, codec.NOT_STORED)
    return bound.args, bound.kwargs


class Seconds(click.ParamType):  # type: ignore[type-arg]
    name = "duration"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        text = str(value).strip()
        parts = re.findall(r"(\d+\.?\d*|\.\d+) ?(ms|[smhdw]|$) ?", text)
        if not parts or "".join(map("".join, parts)) != text.replace(" ", ""):
            self.fail(f"{text!r} is not a duration. Write 90, 90s, 15m, 1h30m, 7d or 2w.")
        if len(parts) > 1 and not parts[-1][1]:
            self.fail(f"{text!r} ends in a number with no unit.")
        return sum(float(number) * _UNITS[unit or "s"] for number, unit in parts)

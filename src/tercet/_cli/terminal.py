"""Everything that the command prints goes through here, so that users' text stays text.

A line is plain strings and (string, style) pairs. None is ever read as markup, and characters that
a terminal would act on are shown as escapes.
"""

from __future__ import annotations

import json
import logging
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, TextIO, TypeAlias

Part: TypeAlias = str | tuple[str, str]
Line: TypeAlias = str | Sequence[Part]

# Controls, line separators, the marks that reorder text, and lone surrogates.
_BEYOND_ASCII = "\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_ACTIVE = re.compile(f"[\x00-\x1f{_BEYOND_ASCII}]")
_ACTIVE_IN_JSON = re.compile(f"[{_BEYOND_ASCII}]")

STYLES = {
    "pending": "blue",
    "running": "cyan",
    "waiting": "yellow",
    "retrying": "yellow",
    "held": "bold magenta",
    "completed": "green",
    "failed": "red",
    "cancelled": "dim",
}


def inert(text: str) -> str:
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def without_passwords(text: str) -> str:
    """For messages that may quote a store's URL, as one about a misplaced argument does."""
    text = re.sub(r"(?i)((?:postgres|redis)[\w+]*:/+)[^\n]*@", r"\1***@", text)
    return re.sub(r"(?i)(password=)[^\s&]+", r"\1***", text)


def _parts(line: Line) -> list[tuple[str, str]]:
    parts = [line] if isinstance(line, str) else line
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return [(inert(text), style) for text, style in pairs]


def _write(stream: TextIO, lines: Iterable[Line], crop: bool) -> None:
    if not stream.isatty():
        plain = ("".join(text for text, _ in _parts(line)).rstrip() for line in lines)
        stream.write("".join(f"{line}\n" for line in plain))
        stream.flush()
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream)
    for line in lines:
        text = Text.assemble(*_parts(line))
        if crop:
            text.truncate(console.width, overflow="ellipsis")
        console.print(text, soft_wrap=True)


def show(*lines: Line, crop: bool = False) -> None:
    """Print to standard output. With `crop`, a terminal gets only what fits of each line."""
    _write(sys.stdout, lines, crop)


def tell(*lines: Line) -> None:
    """Print to standard error."""
    if lines:
        _write(sys.stderr, lines, crop=False)


def to_json(value: Any, indent: int | None = None) -> str:
    narrow = not (sys.stdout.encoding or "").lower().startswith("utf")
    text = json.dumps(value, indent=indent, ensure_ascii=narrow)
    return _ACTIVE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def print_json(value: Any, one_line: bool = False) -> None:
    print(to_json(value, 2 if sys.stdout.isatty() and not one_line else None), flush=True)


def report(as_json: bool, data: Any, *lines: Line) -> None:
    """A command's result, in whichever form was asked for."""
    if as_json:
        print_json(data)
    else:
        show(*lines)


def brief(value: Any, width: int = 200) -> str:
    text = to_json(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def status(word: str) -> tuple[str, str]:
    return word, STYLES[word]


def columns(rows: Sequence[Sequence[Part]]) -> list[Line]:
    """Rows of cells, padded to line up."""
    from rich.cells import cell_len

    cells = [_parts(list(row)) for row in rows]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*cells, strict=True)]
    lines: list[Line] = []
    for row in cells:
        line: list[Part] = []
        for cell, width in zip(row, widths, strict=True):
            line += [cell, " " * (width - cell_len(cell[0]) + 2)]
        lines.append(line[:-1])
    return lines


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 59.5:
        return f"{seconds:.1f}s" if seconds < 9.95 else f"{seconds:.0f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours < 24 else f"{hours // 24}d{hours % 24:02}h"


def relative(when: float, now: float) -> str:
    return f"in {duration(when - now)}" if when > now else f"{duration(now - when)} ago"


def moment(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(when))


class LogLines(logging.Handler):
    """Shows the log on standard error, with the run and the task that each line comes from."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        # As in any handler, a message that does not fit its arguments must not fail its task.
        try:
            self._show(record)
        except Exception:
            self.handleError(record)

    def _show(self, record: logging.LogRecord) -> None:
        message, level = without_passwords(self.format(record)), record.levelname.lower()
        about = {name: getattr(record, f"tercet_{name}", None) for name in ("run_id", "task")}
        if self._as_json:
            line = {"time": record.created, "level": level, "logger": record.name}
            print(to_json(line | about | {"message": message}), file=sys.stderr)
            return
        first, *rest = message.split("\n")
        style = {"warning": "yellow", "error": "red", "critical": "red"}.get(level, "")
        heading = f"{level}: " if style else ""
        # tercet's own messages name their run and task.
        if about["run_id"] and record.name.partition(".")[0] != "tercet":
            heading += f"[{' '.join(filter(None, about.values()))}] "
        stamp = time.strftime("%H:%M:%S ", time.localtime(record.created))
        tell([(stamp, "dim"), (heading + first, style)], *(f"    {line}" for line in rest))

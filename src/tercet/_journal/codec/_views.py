"""Dumped data as people read it. Nothing here needs the classes that the data names.

No view shows what is inside `~hidden` or `~secret`, or an attribute whose name starts with "_".
"""

import binascii
import contextlib
from collections.abc import Iterable
from typing import Any

from ._faults import Fault, public
from ._names import short
from ._numpy import array_items
from ._stdlib import BY_TAG
from ._wire import Json, expect, load_text, untag

#: What is shown in place of a hidden value, and in place of a secret.
HIDDEN = "<hidden>"
_MASK = "**********"
#: Tags whose payload may be a list in which only the first item is of interest to people.
_FIRST_ITEM = (
    *("~deque", "~defaultdict", "~datetime", "~time", "~pattern"),
    *("~pytz.zone", "~pendulum.datetime", "~pendulum.time"),
)
_WRAPPERS = {"~ordereddict": "OrderedDict", "~counter": "Counter", "~namespace": "namespace"}
_ERROR_PARTS = ("args", "members", "notes", "traceback", "cause")
_CALLS = {"~range": "range", "~timedelta": "timedelta", "~fraction": "Fraction"}
_CAPITALS = {"~decimal": "Decimal", "~uuid": "UUID", "~path": "Path", "~zone": "ZoneInfo"}


def object_fields(payload: Json) -> dict[str, Json]:
    return dict(payload[1] | (payload[2] if len(payload) > 2 else {}))


def error_record(data: Json) -> dict[str, Json]:
    tag, record = untag(data)
    if tag != "~error" or type(record) is not dict:
        raise Fault("damaged data: expected a stored exception")
    return record


def error_message(record: Json) -> str:
    """The message as people may see it."""
    return load_text(record["shown"]) if "shown" in record else original_message(record)


def original_message(record: Json) -> str:
    return load_text(record["message"] if "message" in record else record["args"][0])


def describe_error(data: Json) -> str:
    """Such as "ValueError: boom"."""
    try:
        record = error_record(data)
        name, message = short(record["class"]), error_message(record)
    except Exception as exc:
        raise public(exc) from None
    return f"{name}: {message}" if message else name


def format_error(data: Json) -> str:
    """`describe_error`, and then the notes and traceback. Members and causes follow, alike."""
    lines: list[str] = []
    for error in error_leaves(data):
        record = error_record(error)
        lines.append(("Caused by " if lines else "") + describe_error(error))
        lines += map(load_text, record.get("notes", []))
        if "traceback" in record:
            lines += ["Traceback (most recent call last):", load_text(record["traceback"])]
    return "\n".join(lines)


def error_leaves(data: Json) -> list[Json]:
    """The error, then its members and causes, and theirs."""
    found, waiting = [], [data]
    try:
        while waiting:
            found.append(waiting.pop())
            record = error_record(found[-1])
            if "cause" in record:
                waiting.append(record["cause"])
            waiting += reversed(expect(record.get("members", []), list))
    except Exception as exc:
        raise public(exc) from None
    return found


def plain(data: Json) -> Json:
    """The data without tags. Most of it loads again under the right hint."""
    try:
        return _plain(data)
    except Exception as exc:
        raise public(exc) from None


def _plain(data: Json) -> Json:
    if type(data) is list:
        return [_plain(item) for item in data]
    if type(data) is not dict:
        return data
    tag, payload = untag(data)
    match tag:
        case "":
            return _plain_members(data)
        case "~hidden":
            return HIDDEN
        case "~secret":
            return _MASK
        case "~numpy.scalar":
            return _plain(payload[1])
        case "~numpy.array":
            return _plain_array(payload)
        case "~int":
            return payload if "x" in payload else int(payload)
        case "~str":
            return load_text(data)
        case "~dict":
            return {_plain_key(key): _plain(item) for key, item in payload}
        case "~object":
            fields = _plain_members(_visible(object_fields(payload)))
            # A pydantic RootModel reads as its root.
            is_root = len(payload) > 3 and payload[3].get("root") is True and "root" in fields
            return fields["root"] if is_root else fields
        case "~enum":
            return _plain(payload[2])
        case "~custom" | "~unstored":
            return _plain(payload[1])
        case _ if tag in (*_FIRST_ITEM, "~timezone") and type(payload) is list:
            return _plain(payload[0])
        case "~timedelta":
            days, seconds, micros = (expect(part, int) for part in payload)
            return days * 86400 + seconds + (micros / 1e6 if micros else 0)
        case "~fraction":
            return "/".join(str(_plain(part)) for part in payload)
        case "~error":
            rest = {key: item for key, item in payload.items() if key in _ERROR_PARTS}
            state = _plain_members(_visible(payload.get("state", {})))
            head = {"type": short(payload["class"]), "message": error_message(payload)}
            return head | _plain_members(rest) | ({"attributes": state} if state else {})
    return _plain(payload)


def _visible(fields: Json) -> Json:
    return {
        name: item
        for name, item in fields.items()
        if not name.startswith("_") and untag(item)[0] != "~hidden"
    }


def _plain_array(payload: Json) -> Json:
    description, shape, data = payload
    # Without numpy, or for a structured dtype, only the dtype and the shape are shown.
    if type(description) is str:
        with contextlib.suppress(ImportError):
            kind = BY_TAG["~numpy.array"]
            parts = [description, shape, binascii.a2b_base64(data["~bytes"])]
            return array_items(kind.join(kind.cls, parts))
    return preview({"~numpy.array": payload}, 200)


def _plain_members(members: Json) -> Json:
    return {name: _plain(item) for name, item in members.items()}


def _plain_key(key: Json) -> str:
    shown = _plain(key)
    return shown if type(shown) is str else preview(key, 1000)


def preview(data: Json, width: int = 60) -> str:
    """One line, as Python would show it, of at most `width` characters."""
    try:
        text = _show(data, width)
    except Exception:
        text = "<damaged>"
    if len(text) > width:
        text = text[: width - 3] + "..." if width > 3 else "..."[: max(width, 0)]
    if not text.isprintable():
        text = "".join(char if char.isprintable() else "?" for char in text)
    return text


def _show(data: Json, room: int) -> str:
    """Exact up to `room` characters; longer than that if anything was left out."""
    cls = type(data)
    if cls is int:
        return repr(data)
    if room < 0:
        return "..."
    if cls is list:
        return f"[{_show_items(data, room - 1)}]"
    if cls is not dict:
        return repr(data[:room] if cls is str else data)
    if not data:
        return "{}"
    tag, payload = untag(data)
    if tag:
        return _show_tagged(tag, payload, room - 1)
    return f"{{{_show_pairs(data.items(), room - 1)}}}"


def _show_items(items: Json, room: int) -> str:
    text = ""
    for item in items:
        if text:
            text += ", "
        text += _show(item, room - len(text))
        if len(text) > room:
            break
    return text


def _show_pairs(pairs: Iterable[Any], room: int, named: bool = False) -> str:
    text = ""
    for key, item in pairs:
        if text:
            text += ", "
        text += f"{key[: room + 1]}=" if named else f"{_show(key, room - len(text))}: "
        text += HIDDEN if named and key.startswith("_") else _show(item, room - len(text))
        if len(text) > room:
            break
    return text


def _show_tagged(tag: str, payload: Json, room: int) -> str:
    match tag:
        case "~hidden":
            return HIDDEN
        case "~secret":
            return f"{_class(payload[0])}({_MASK!r})"
        case "~numpy.scalar":
            return _show(payload[1], room + 1)
        case "~numpy.array":
            return f"array(shape={_show(payload[1], room)}, dtype={_show(payload[0], room)})"
        case "~int" | "~float" | "~complex":
            return str(expect(payload, str)[: room + 2])
        case "~str":
            return repr("".join(part[: room + 1] for part in payload[: room + 1]))
        case "~bytes" | "~bytearray":
            return repr(binascii.a2b_base64(payload[: 4 * (room + 1)]))
        case "~tuple":
            return f"({_show_items(payload, room)}{',' if len(payload) == 1 else ''})"
        case "~set" | "~frozenset":
            return f"{{{_show_items(payload, room)}}}" if payload else f"{tag[1:]}()"
        case "~dict":
            return f"{{{_show_pairs(payload, room)}}}"
        case "~object":
            return f"{_class(payload[0])}({_show_pairs(payload[1].items(), room, named=True)})"
        case "~enum" if type(payload[1]) is str:
            return f"{_class(payload[0])}.{payload[1][: room + 1]}"
        case "~enum" | "~custom":
            return f"{_class(payload[0])}({_show(payload[-1], room)})"
        case "~error" if "shown" in payload:
            return f"{_class(payload['class'])}({_show(payload['shown'], room)})"
        case "~error":
            return f"{_class(payload['class'])}({_show_items(payload['args'], room)})"
        case "~unstored":
            return f"<{_class(payload[0])}>"
        case _ if tag in _FIRST_ITEM and type(payload) is list:
            payload = payload[0]
        case _ if tag in _CALLS:
            return f"{_CALLS[tag]}({_show_items(payload, room)})"
    name = _WRAPPERS.get(tag) or _CAPITALS.get(tag) or tag[1 : room + 2]
    return f"{name}({_show(payload, room)})"


def _class(name: str) -> str:
    return short(name[-500:])

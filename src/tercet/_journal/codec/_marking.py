"""Marking what is secret or hidden in plain data, by the shape of the type that it is meant for.

A person types `{"password": "..."}` where code would pass an instance. The data is stored before
anything converts it, so the marks that the instance's class would have given it are added here.
"""

from typing import Any

from tercet._errors import CodecError, LimitExceeded

from ._faults import Fault, public
from ._names import short
from ._secrets import NOT_STORED, Secrecy, needs_encryption
from ._shapes import check_shape, fits_secret
from ._values import dump, load
from ._wire import Json, unhide, untag

_SEQUENCES = ("~tuple", "~set", "~frozenset")


def mark(data: Json, shape: Json, secrecy: Secrecy) -> Json:
    """Raises `CodecError` if the data is meant for a secret, and the store is not encrypted."""
    try:
        return _mark(data, shape, secrecy)
    except Exception as exc:
        raise public(exc) from None


def with_secrets(value: Any, shape: Json) -> Any:
    """The value, with a secret in each place where the shape has one and the value has not."""
    try:
        data = dump(value, Any, NOT_STORED)
    except (CodecError, LimitExceeded):
        # Then no store will take it either.
        return value
    marked = mark(data, shape, NOT_STORED)
    return value if marked == data else load(marked)


def _mark(data: Json, shape: Json, secrecy: Secrecy) -> Json:
    tag, payload = untag(data)
    if type(shape) is not dict or data is None or tag == "~secret":
        return data
    kind = shape["kind"]
    if tag == "~hidden" or (tag in _SEQUENCES and kind != "secret"):
        return {tag: _mark(payload, shape, secrecy)}
    match kind:
        case "secret" if not fits_secret(data, shape):
            # A later check will refuse this data. Hide it, so that the error does not quote it.
            return {"~hidden": data}
        case "secret":
            if not secrecy.encrypted:
                raise needs_encryption(short(shape["cls"]))
            return {"~secret": [shape["cls"], data]}
        case "union":
            for option in _likely(data, shape["of"]):
                data = _mark(data, option, secrecy)
        case "tuple" if type(data) is list and len(data) == len(shape["of"]):
            return [_mark(*pair, secrecy) for pair in zip(data, shape["of"], strict=True)]
        case "list" | "items" if type(data) is list:
            return [_mark(item, shape["of"][0], secrecy) for item in data]
        case "list" | "items":
            # A reducer may take one item for a list.
            return _mark(data, shape["of"][0], secrecy)
        case "dict" if tag == "~dict":
            return {tag: [[key, _mark(item, shape["of"][1], secrecy)] for key, item in payload]}
        case "dict" if type(data) is dict and not tag:
            return {key: _mark(item, shape["of"][1], secrecy) for key, item in data.items()}
        case "record" | "model" | "keys" if type(data) is dict and not tag:
            return _mark_fields(data, shape, secrecy)
        case "record" if tag == "~object" and short(payload[0]) == shape["name"]:
            # Unlike a model, a dataclass keeps whatever it is given.
            given = _mark_fields(payload[1], shape, secrecy)
            return {tag: [payload[0], given, *payload[2:]]}
    return data


def _mark_fields(fields: Json, shape: Json, secrecy: Secrecy) -> Json:
    marked = {}
    for key, item in fields.items():
        name = shape.get("aliases", {}).get(key, key)
        try:
            item = _mark(item, shape["fields"].get(name), secrecy)
        except Fault as fault:
            fault.at(f".{key}")
            raise
        marked[key] = {"~hidden": unhide(item)} if name in shape.get("hidden", ()) else item
    return marked


def _likely(data: Json, options: list[Json]) -> list[Json]:
    """The options of a union that the data may be meant for. One that fits as it is wins."""
    others = [each for each in options if type(each) is not dict or each["kind"] != "secret"]
    return [each for each in others if _fits(data, each)] or options


def _fits(data: Json, shape: Json) -> bool:
    try:
        check_shape(data, shape)
    except CodecError:
        return False
    if type(shape) is not dict or shape["kind"] != "model" or untag(data)[0]:
        return True
    given = {shape.get("aliases", {}).get(key, key) for key in data}
    return given.issuperset(shape["required"]) and all(
        _fits(data[name], field)
        for name, field in shape["fields"].items()
        if name in data and type(field) is dict and field["kind"] == "literal"
    )

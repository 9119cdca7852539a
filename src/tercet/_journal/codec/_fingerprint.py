"""Short digests that say whether two dumped values are the same call's arguments.

Journals store these, so the canonical form is part of the format. It leaves out what may differ
between two runs of the same code: order in sets, modules, fields at their default,
attributes that are not fields, tracebacks, the text of what could not be stored, and whether a
value is hidden.
"""

from binascii import b2a_base64
from hashlib import blake2b

from ._faults import public
from ._names import qualified, same_class
from ._views import error_record
from ._wire import Json, sorted_text, to_text, untag

_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def fingerprint(data: Json) -> str:
    """64 bits, as 11 characters. The order in a dict does not count."""
    return finish(new_hash(unordered_text(data)))


def unordered_text(data: Json) -> str:
    """The canonical form, with the keys of each dict sorted."""
    try:
        text = sorted_text(data)
        return sorted_text(_canonical(data)) if '{"~' in text else text
    except Exception as exc:
        raise public(exc) from None


def ordered_text(data: Json) -> str:
    """The canonical form, but with each dict in its own order."""
    text = to_text(data)
    try:
        return to_text(_canonical(data, ordered=True)) if '{"~' in text else text
    except Exception as exc:
        raise public(exc) from None


def ordered_fingerprint(text: str) -> str:
    """The fingerprint of an `ordered_text`. It ends with a dot if the order could matter."""
    return finish(new_hash(text)) + "." * may_have_keys(text)


def may_have_keys(text: str) -> bool:
    return '":' in text


def fits_fingerprint(data: Json, recorded: str) -> bool:
    """Compare as the fingerprint was made. Version 1 of the journal has no ordered ones."""
    is_ordered = recorded.endswith(".")
    return recorded == (
        ordered_fingerprint(ordered_text(data)) if is_ordered else fingerprint(data)
    )


def new_hash(text: str = "") -> blake2b:
    return blake2b(text.encode(), digest_size=8)


def finish(hashed: blake2b) -> str:
    return b2a_base64(hashed.digest())[:11].translate(_URL_SAFE).decode()


def same_error(a: Json, b: Json) -> bool:
    """Whether the class and the arguments match; for groups, the members too."""
    try:
        if not same_class(error_record(a)["class"], error_record(b)["class"]):
            return False
    except Exception as exc:
        raise public(exc) from None
    return fingerprint(a) == fingerprint(b)


def _canonical(data: Json, ordered: bool = False) -> Json:
    if type(data) is list:
        return [_canonical(item, ordered) for item in data]
    if type(data) is not dict:
        return data
    tag, payload = untag(data)
    match tag:
        case "":
            return _members(data, ordered)
        case "~hidden":
            return _canonical(payload, ordered)
        case "~secret":
            return {tag: _canonical(payload[1], ordered)}
        case "~set" | "~frozenset" | "~dict" if not (ordered and tag == "~dict"):
            return {tag: sorted(_canonical(payload, ordered), key=sorted_text)}
        case "~object":
            return {tag: [_class(payload[0]), _members(dict(sorted(payload[1].items())), ordered)]}
        case "~enum":
            return {tag: [_class(payload[0]), payload[1] or payload[2]]}
        case "~custom":
            return {tag: [_class(payload[0]), _canonical(payload[1], ordered)]}
        case "~unstored":
            return {tag: payload[0]}
        case "~error":
            parts = [payload["args"], payload.get("members", [])]
            return {tag: [_class(payload["class"]), *_canonical(parts, ordered)]}
    return {tag: _canonical(payload, ordered)}


def _members(members: Json, ordered: bool) -> Json:
    return {name: _canonical(item, ordered) for name, item in members.items()}


def _class(name: str) -> str:
    # A generic model may load as `Page` where it was dumped as `Page[int]`.
    return qualified(name).partition("[")[0]

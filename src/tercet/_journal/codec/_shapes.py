"""Types as storable data, so that a process without the user's code can check a value.

The check errs toward accepting: it refuses only what `load` would certainly refuse. A shape is
None for any value, the name of a JSON type, or an object whose "kind" says what else it holds.
"""

import enum
from collections.abc import Iterable
from typing import Any

from ._annotations import compile_hint, hides_anything
from ._decode import Decoder
from ._faults import Fault, brief, public
from ._hints import (
    Alias,
    Choice,
    Either,
    Hint,
    Instance,
    Items,
    Keys,
    Model,
    Pairs,
    Record,
    Secret,
    Walk,
)
from ._names import class_name, short
from ._records import MISSING, hidden_fields, input_names
from ._registry import by_class
from ._stdlib import BY_TAG, kind_of
from ._views import object_fields, preview
from ._wire import MAX_INT, Json, dump_text, unhide, untag

_SCALARS = {"None": type(None), "bool": bool, "int": int, "float": float, "str": str}
_SCALAR_TAGS = {"~int": int, "~float": float, "~str": str}
_ITEM_TAGS = ("~tuple", "~set", "~frozenset", "~deque")
_PAIR_TAGS = ("~dict", "~ordereddict", "~counter", "~defaultdict")
#: Classes within classes that a shape describes. Deeper ones are known by name only, unless
#: they have secret or hidden fields.
_LEVELS = 3


def shape(hint: Any) -> Json:
    return _shape(compile_hint(hint), ())


def describe_shape(shape: Json) -> str:
    return "Any" if shape is None else str(shape if type(shape) is str else shape["name"])


def check_shape(data: Json, shape: Json) -> None:
    try:
        _check(data, shape)
    except Exception as exc:
        raise public(exc) from None


def _shape(hint: Hint, above: tuple[Hint, ...]) -> Json:
    """`above` holds the classes and aliases that the hint is inside."""

    def made(kind: str, **rest: Json) -> Json:
        return {"kind": kind, "name": hint.name, **rest}

    def parts() -> list[Json]:
        return [_shape(part, above) for part in hint.parts()]

    cls = hint.cls
    if type(hint) is Hint:
        return None
    if cls in _SCALARS.values():
        return hint.name
    if cls in by_class:
        return made("any")
    if isinstance(hint, Alias | Keys | Record | Model):
        if len(above) >= _LEVELS and (hint in above or not hides_anything(cls)):
            return made("any")
        above = (*above, hint)
    match hint:
        case Secret():
            return made("secret", cls=class_name(cls), text=hint.holds_text)
        case Alias():
            return made("union", of=[_shape(hint.target(), above)])
        case Either():
            return made("union", of=parts())
        case Choice() if all(_is_plain(value) for value in hint.values):
            return made("literal", values=list(hint.values))
        case Items() | Pairs():
            tags = [tag for tag in BY_TAG if tag in _ITEM_TAGS + _PAIR_TAGS and _is_a(tag, cls)]
            if isinstance(hint, Pairs):
                return made("dict", of=parts(), tags=[*tags, "~dict"])
            if hint.fixed:
                return made("tuple", of=parts(), tags=tags)
            # Strings, bytes and dicts are sequences or iterables too.
            return made(
                "list" if cls.__module__ != "collections.abc" else "items", of=parts(), tags=tags
            )
        case Keys():
            fields = {name: _shape(part, above) for name, part in hint.hints().items()}
            return made("keys", fields=fields, required=hint.required(), **_marks(cls))
        case Record():
            return made("record", **_record_shape(hint, above))
        case Model() if not cls.__pydantic_root_model__:
            # Aliases and validators can make a model of nearly any object, so its fields are only
            # for making a form.
            fields = {name: _shape(part, above) for name, part in hint.hints().items()}
            required = [name for name, each in cls.model_fields.items() if each.is_required()]
            return made("model", fields=fields, required=required, **_marks(cls))
        case Instance() if issubclass(cls, enum.Enum):
            values = [member.value for member in cls.__members__.values()]
            # No JSON is equal to a tuple, say, so such a member is typed by its name.
            values = [value for value in values if type(value) in (*_SCALARS.values(), list, dict)]
            if issubclass(cls, enum.Flag) or not all(map(_is_plain, values)):
                return made("enum")
            return made("enum", values=[*values, *cls.__members__], names=[*cls.__members__])
        case Instance() if (kind := kind_of(cls)) and "." not in kind.tag:
            return made("stdlib", tag=kind.tag)
        case Instance() if cls is dict:
            return made("dict", of=[None, None], tags=list(_PAIR_TAGS))
    return made("any")


def _marks(cls: type) -> dict[str, Json]:
    """The part of a class's shape that says which fields of plain data must be hidden."""
    marks = {"aliases": input_names(cls), "hidden": sorted(hidden_fields(cls))}
    return {key: item for key, item in marks.items() if item}


def _record_shape(hint: Record, above: tuple[Hint, ...]) -> dict[str, Json]:
    fields = hint.fields
    # A default passes whatever the hint says, and only a plain one can be recognised later.
    hints = {
        n: part
        for n, part in hint.hints().items()
        if n in fields and _allows(part, fields[n].default)
    }
    hidden = hidden_fields(hint.cls)
    # A shape is shown to people, so it must not hold the default of a hidden field.
    defaults = {n: f.default for n, f in fields.items() if _is_plain(f.default)}
    defaults = {n: item for n, item in defaults.items() if n not in hidden or not item}
    described = {
        "fields": {n: _shape(hints[n], above) if n in hints else None for n in fields},
        "required": [name for name, field in fields.items() if field.required],
        "defaults": defaults,
        **_marks(hint.cls),
        "tuple": issubclass(hint.cls, tuple),
    }
    return {key: item for key, item in described.items() if item or key == "fields"}


def _allows(hint: Hint, default: Any) -> bool:
    try:
        if default is not MISSING and not _is_plain(default):
            hint.fit(default, Walk(loose=False))
    except Fault:
        return False
    return True


def _is_a(tag: str, cls: type) -> bool:
    return issubclass(BY_TAG[tag].cls, cls)


def _is_plain(value: Any) -> bool:
    if type(value) in (int, float):
        return bool(abs(value) <= MAX_INT)
    return (
        value is None or type(value) is bool or (type(value) is str and dump_text(value) is value)
    )


def _among(data: Json, values: Iterable[Json]) -> bool:
    return any(type(value) is type(data) and value == data for value in values)


def _check(data: Json, shape: Json) -> None:
    tag, payload = untag(data)
    if tag == "~hidden":
        try:
            return _check(payload, shape)
        except Fault as fault:
            raise fault.hide() from None
    # A registered class may derive from anything, and so may another library's.
    if (
        shape is not None
        and tag != "~custom"
        and "." not in tag
        and not _fits(data, tag, payload, shape)
    ):
        start = f"expected {describe_shape(shape)}, found"
        discreet = f"{start} {tag[1:] or type(data).__name__}"
        raise Fault(f"{start} {_found(data, tag, payload)}", discreet=discreet)


def _found(data: Json, tag: str, payload: Json) -> str:
    if tag in ("~object", "~enum"):
        return short(payload[0])
    return "None" if data is None else f"{tag[1:] or type(data).__name__} {preview(data, 40)}"


def _within(step: str, data: Json, shape: Json) -> None:
    try:
        _check(data, shape)
    except Fault as fault:
        fault.at(step)
        raise


def _fits(data: Json, tag: str, payload: Json, shape: Json) -> bool:
    if type(shape) is str:
        if tag == "~enum":
            # It may derive from one of these.
            return shape in ("int", "float", "str")
        found = _SCALAR_TAGS.get(tag, type(data))
        return found is _SCALARS[shape] or (shape == "float" and found is int)
    match shape["kind"]:
        case "union":
            return _fits_one(data, shape["of"])
        case "literal":
            return _among(data, shape["values"])
        case "list" | "tuple" | "items":
            return _fits_items(tag, payload, shape)
        case "dict" | "keys":
            return _fits_pairs(tag, payload, shape)
        case "record":
            return _fits_record(tag, payload, shape)
        case "model":
            return tag in ("~object", "~dict") or (not tag and type(data) is dict)
        case "enum" if tag:
            return tag == "~enum" or (tag in _SCALAR_TAGS and "values" not in shape)
        case "enum":
            return "values" not in shape or _among(data, shape["values"])
        case "secret":
            return tag == "~secret" or fits_secret(data, shape)
        case "stdlib":
            return _fits_stdlib(data, tag, shape["tag"])
    return True


def fits_secret(data: Json, shape: Json) -> bool:
    """Whether plain data may be what a secret of this shape holds."""
    return not shape["text"] or type(data) is str or untag(data)[0] in ("~str", "~bytes")


def _fits_one(data: Json, options: list[Json]) -> bool:
    faults = []
    for option in options:
        try:
            _check(data, option)
        except Fault as fault:
            faults.append(fault)
        else:
            return True
    furthest = max(faults, key=lambda fault: len(fault.path))
    if furthest.path:
        raise furthest
    return False


def _fits_items(tag: str, payload: Json, shape: Json) -> bool:
    if tag == "~object":
        # It may be a named tuple.
        return shape["kind"] == "items" or "~tuple" in shape["tags"]
    if tag not in _ITEM_TAGS and (tag or type(payload) is not list):
        return shape["kind"] == "items" and (bool(tag) or type(payload) in (str, dict))
    if tag and tag not in shape["tags"]:
        return False
    items = payload[0] if tag == "~deque" else payload
    fixed = shape["kind"] == "tuple"
    if fixed and len(items) != len(shape["of"]):
        return False
    for index, item in enumerate(items):
        _within(f"[{index}]", item, shape["of"][index if fixed else 0])
    return True


def _fits_pairs(tag: str, payload: Json, shape: Json) -> bool:
    if tag == "~object":
        # A dataclass may implement `Mapping`.
        return bool(shape["name"].startswith(("Mapping", "MutableMapping")))
    if tag not in ("", *shape.get("tags", _PAIR_TAGS)):
        return False
    if tag not in ("", "~dict"):
        tag, payload = untag(payload[0] if tag == "~defaultdict" else payload)
    if not tag and type(payload) is not dict:
        return False
    pairs = payload if tag else payload.items()
    if shape["kind"] == "keys":
        _check_fields({key: item for key, item in pairs if type(key) is str}, shape)
        return True
    for key, item in pairs:
        step = f"[{preview(key, 40)}]"
        # A string may spell a key of another type.
        if type(key) is not str:
            _within(step, key, shape["of"][0])
        _within(step, item, shape["of"][1])
    return True


def _fits_record(tag: str, payload: Json, shape: Json) -> bool:
    fields = shape["fields"]
    if tag == "~object":
        given = object_fields(payload)
        # Another class may be a subclass: it has the fields, though perhaps with other types.
        if short(payload[0]).rpartition(".")[2] != shape["name"].partition("[")[0]:
            return all(name in given for name in shape.get("required", ()))
    elif not tag and type(payload) is list and shape.get("tuple") and len(payload) <= len(fields):
        given = dict(zip(fields, payload, strict=False))
    elif not tag and type(payload) is dict:
        given = {shape.get("aliases", {}).get(name, name): item for name, item in payload.items()}
        for name in given:
            if name not in fields:
                message = f"{shape['name']} has no such field; it has {', '.join(fields)}"
                raise Fault(message, (f"[{brief(name)}]",))
    else:
        return False
    _check_fields(given, shape)
    return True


def _check_fields(given: dict[str, Json], shape: Json) -> None:
    for name in shape.get("required", ()):
        if name not in given:
            raise Fault(f"{shape['name']} requires this field", (f".{name}",))
    defaults = shape.get("defaults", {})
    for name, item in given.items():
        if not (name in defaults and _among(unhide(item), [defaults[name]])):
            _within(f".{name}", item, shape["fields"].get(name))


def _fits_stdlib(data: Json, tag: str, wanted: str) -> bool:
    cls = BY_TAG[wanted].cls
    if tag in ("~path", "~purepath") and wanted in ("~posixpath", "~windowspath"):
        # Such a path is loaded as the path class of the system that loads it.
        return True
    if tag in BY_TAG:
        return _is_a(tag, cls)
    if tag in ("~object", "~enum"):
        return tag == "~enum" or cls is tuple
    if type(data) in (list, dict) and tag not in _SCALAR_TAGS:
        return type(data) in BY_TAG[wanted].typed_as
    Instance(cls).fit(Decoder({}).decode(data, 0), Walk(loose=True))
    return True

"""JSON Schemas of a graph's input, output and context. pydantic makes them, so they need it."""

from __future__ import annotations

import typing
from typing import Any

from tercet.graph._model.state_classes import ROOT, Shape


def json_schema(shape: Shape | None) -> dict[str, Any]:
    """The schema of a state class. With none, the state is a dict with any keys."""
    import pydantic
    import typing_extensions

    if shape is None:
        return {"type": "object"}
    cls = shape.fields[ROOT].hint if shape.kind == "value" else shape.cls
    if shape.kind == "dict":
        # Before Python 3.12, pydantic refuses the standard library's TypedDict.
        required = getattr(cls, "__required_keys__", ())
        hints = {
            key: (typing.Required if key in required else typing.NotRequired)[hint]
            for key, hint in _described_hints(shape).items()
        }
        cls = typing.cast(Any, typing_extensions.TypedDict)(cls.__name__, hints)
        cls.__doc__ = shape.cls.__doc__
    elif shape.kind == "attrs":
        fields: dict[str, Any] = {
            key: (hint, ... if shape.fields[key].required else None)
            for key, hint in _described_hints(shape).items()
        }
        cls = pydantic.create_model(cls.__name__, **fields)
    schema: dict[str, Any] = pydantic.TypeAdapter(cls).json_schema()
    # A caller neither gives nor gets a managed key.
    for key in (key for key, field in shape.fields.items() if field.managed):
        schema.get("properties", {}).pop(key, None)
        if key in schema.get("required", ()):
            schema["required"].remove(key)
    return schema


def _described_hints(shape: Shape) -> dict[str, Any]:
    """Each key's type with its annotations, which may have a description or a constraint."""
    return {
        key: typing.Annotated[(field.hint, *field.extras)] if field.extras else field.hint
        for key, field in shape.fields.items()
    }

"""The methods of a compiled graph that describe it: its drawings and its schemas.

pydantic makes the schemas, and is imported only when one is asked for.
"""

from __future__ import annotations

import types
import typing
from collections.abc import Mapping
from typing import Any

from tercet.graph._model.definition import Graph
from tercet.graph._model.drawing import Drawing, draw
from tercet.graph._model.function import FunctionSchema
from tercet.graph._model.state_classes import ROOT, Shape, shape_of
from tercet.graph._types import Config


class Introspection:
    _graph: Graph

    @property
    def nodes(self) -> Mapping[str, object]:
        """A read-only mapping whose keys are the names of the nodes, `START` first."""
        return types.MappingProxyType(self._graph.nodes)

    def get_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Drawing:
        """Return the graph's `nodes` and `edges`, with `draw_mermaid` and `draw_ascii` methods.

        With langchain-core installed, it also has `draw_mermaid_png`, `draw_png` and `to_json`.

        Args:
            config: Accepted as in LangGraph. A drawing does not depend on it.
            xray: Show the nodes of subgraphs: to this depth, or with True to any depth.
        """
        return draw(self._graph, xray)

    async def aget_graph(
        self, config: Config | None = None, *, xray: bool | int = False
    ) -> Drawing:
        """The async form of `get_graph`."""
        return draw(self._graph, xray)

    def to_mermaid(self) -> str:
        """Return the graph as the source of a Mermaid flowchart."""
        return self.get_graph().to_mermaid()

    def to_ascii(self) -> str:
        """Return a drawing of the graph in plain text."""
        return self.get_graph().draw_ascii()

    def get_input_schema(self, config: Config | None = None) -> Any:
        """Return a pydantic model of the graph's input. It does not depend on `config`."""
        schema = self._graph.schema
        hint = schema.takes if isinstance(schema, FunctionSchema) else _hint_of(schema.input)
        return _model_of(hint, f"{self._graph.name}_input")

    def get_output_schema(self, config: Config | None = None) -> Any:
        """Return a pydantic model of the graph's output. It does not depend on `config`."""
        schema = self._graph.schema
        hint = schema.returns if isinstance(schema, FunctionSchema) else _hint_of(schema.output)
        return _model_of(hint, f"{self._graph.name}_output")

    def get_input_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        """Return the JSON Schema of the input. It needs pydantic, and does not use `config`."""
        return dict(self.get_input_schema().model_json_schema())

    def get_output_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        """Return the JSON Schema of the output. It needs pydantic, and does not use `config`."""
        return dict(self.get_output_schema().model_json_schema())

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        """Return the JSON Schema of `context_schema`, or None if there is none."""
        if (cls := self._graph.context_schema) is None:
            return None
        return dict(_model_of(cls, f"{self._graph.name}_context").model_json_schema())


def _hint_of(shape: Shape | None) -> Any:
    if shape is None:
        return dict[str, Any]
    return shape.fields[ROOT].hint if shape.kind == "value" else shape.cls


def _model_of(hint: Any, name: str) -> Any:
    """A model with a state class's keys, but for managed ones. Any other type is a model's root."""
    import pydantic

    shape = shape_of(hint)
    if shape is None:
        root: Any = pydantic.RootModel
        return type(name, (root[hint],), {"__module__": __name__})
    if shape.kind == "pydantic" and not any(field.managed for field in shape.fields.values()):
        return shape.cls
    fields: dict[str, Any] = {}
    for key, field in shape.fields.items():
        if field.managed:
            continue
        described = typing.Annotated[(field.hint, *field.extras)] if field.extras else field.hint
        fields[key] = described, _default_of(shape, key)
    return pydantic.create_model(shape.cls.__name__, __doc__=shape.cls.__doc__, **fields)


def _default_of(shape: Shape, key: str) -> Any:
    import pydantic

    if shape.fields[key].required or key in getattr(shape.cls, "__required_keys__", ()):
        return ...
    try:
        value, factory = shape.declared_default(key)
    except KeyError:
        # The key is optional, and the schema has no default to show.
        value, factory = None, lambda: None
    return value if factory is None else pydantic.Field(default_factory=factory)

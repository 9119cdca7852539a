"""The options of `invoke` and `stream` that only change how the output is shown."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from tercet._dsl.options import check_choice
from tercet.graph._model.schema import Schema, with_interrupts
from tercet.graph._model.state_classes import Shape
from tercet.graph._stream_types import GraphOutput
from tercet.graph._types import INTERRUPT, START


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Presentation:
    def __init__(
        self,
        schema: Schema,
        stream_mode: str | Sequence[str],
        subgraphs: bool,
        print_mode: str | Sequence[str],
        output_keys: str | Sequence[str] | None,
        version: str,
    ) -> None:
        check_choice(version, "version", "v1", "v2")
        for key in _listed(output_keys or ()):
            schema.check_key(key, "`output_keys`")
        self._schema, self._keys, self._version = schema, output_keys, version
        self._yielded, self._printed = _listed(stream_mode), _listed(print_mode)
        self._is_tagged = not isinstance(stream_mode, str)
        self.subgraphs = subgraphs
        #: The modes to listen to.
        self.modes = [*self._yielded, *self._printed]

    def chunks(self, namespace: tuple[str, ...], mode: str, data: Any) -> list[Any]:
        """What the stream yields for one chunk: a list of one item, or of none."""
        if self._keys is not None and not namespace:
            if mode == "values":
                data = self._picked(data)
            elif mode == "updates":
                data = {node: self._picked_update(node, update) for node, update in data.items()}
        if mode in self._printed:
            print(f"[{mode}]", *([f"[graph={namespace}]"] if namespace else []), repr(data))
        if mode not in self._yielded:
            return []
        if self._version == "v2":
            return [self._part(namespace, mode, data)]
        if self.subgraphs:
            return [(namespace, mode, data) if self._is_tagged else (namespace, data)]
        return [(mode, data) if self._is_tagged else data]

    def output(self, output: Any) -> Any:
        """What `invoke` returns."""
        if self._keys is not None:
            output = self._picked(output)
        if self._version == "v1":
            return output
        value, interrupts = self._split(output, self._schema.output)
        return GraphOutput(value, interrupts)

    def _picked(self, state: Any) -> Any:
        keys, interrupts = self._keys, state.get(INTERRUPT)
        if isinstance(keys, str):
            picked = state.get(keys)
        else:
            picked = {key: state[key] for key in keys or () if key in state}
        return with_interrupts(picked, interrupts) if interrupts else picked

    def _picked_update(self, node: str, update: Any) -> Any:
        if node in (INTERRUPT, "__metadata__") or update is None:
            return update
        if isinstance(update, list):
            wanted = set(_listed(self._keys or ()))
            return [self._picked(each) for each in update if wanted & each.keys()] or None
        picked = self._picked(update)
        return picked if isinstance(self._keys, str) else picked or None

    def _part(self, namespace: tuple[str, ...], mode: str, data: Any) -> dict[str, Any]:
        part = {"type": mode, "ns": namespace, "data": data}
        if mode == "values":
            shape = None if namespace else self._schema.output
            part["data"], part["interrupts"] = self._split(data, shape)
        elif not namespace and mode in ("checkpoints", "debug"):
            payload = data["payload"] if mode == "debug" else data
            if "values" in payload and START not in payload["next"]:
                payload["values"] = self._instance(payload["values"], self._schema.state)
        return part

    def _split(self, state: Any, shape: Shape | None) -> tuple[Any, tuple[Any, ...]]:
        """Take the interrupts out of a state, and make it an instance of its class."""
        interrupts = tuple(state.pop(INTERRUPT, ())) if isinstance(state, dict) else ()
        return self._instance(state, shape if self._keys is None else None), interrupts

    def _instance(self, state: Any, shape: Shape | None) -> Any:
        if shape is not None and shape.kind not in ("dict", "value"):
            # A graph that is under way may not have set every required field yet.
            with contextlib.suppress(TypeError, ValueError):
                return shape.build(dict(state), False)
        return state

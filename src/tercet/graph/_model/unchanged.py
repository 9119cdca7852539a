"""What a node has changed of the state that it returns. The rest is left out of its update.

Many nodes return the whole state. Storing all of it at each step would make a thread's journal
quadratic, and would undo what other branches have written meanwhile.
"""

from __future__ import annotations

from typing import Any

from tercet.graph._model.copy_on_read import ATOMS, ListView, is_model, stored_form
from tercet.graph._model.definition import NodeSpec
from tercet.graph._model.sameness import same, same_write
from tercet.graph._model.schema import OVERWRITE, Schema
from tercet.graph._model.state_classes import instance_items
from tercet.graph._types import UNSET, Command, InvalidUpdateError, Values


def drop_unchanged(
    schema: Schema, update: Values, state: Values, given: Any, stored: bool
) -> Values:
    """Remove the plain keys that hold what the state does, and return them with their values.

    `given` is the node's own copy of the state.
    """
    unchanged = {}
    for key, value in update.items():
        if key not in state or key in schema.reducers or schema.whole is not None:
            continue
        if type(value) in (str, int, bool) and type(state[key]) in ATOMS and value != state[key]:
            continue
        is_given = _is_given(value, given, key)
        if schema.open and type(value) in (list, ListView):
            # A list extends, unless it is the very one that the node was given.
            if not is_given:
                continue
            update[key] = {OVERWRITE: value}
        # pydantic copies some objects as it validates the state, so their identity says nothing.
        by_identity = not stored and not (is_given and is_model(given))
        if same_write(value, state[key], by_identity):
            unchanged[key] = value
    for key in unchanged:
        del update[key]
    return unchanged


def deliberate(unchanged: Values, update: Values, returned: Any, given: Any) -> Values:
    """Of the unchanged keys, those that the node set itself and did not just hand back.

    They change nothing in this graph, but its parent may have another value or a reducer for them.
    """
    keys = update.keys() | unchanged.keys()
    held = given if isinstance(given, dict) else instance_items(given)
    is_whole_state = held is not None and len(keys) > 1 and keys >= held.keys()
    if returned is given or is_whole_state:
        return {}
    return {
        key: value
        for key, value in unchanged.items()
        if type(value) in ATOMS or not _is_given(value, given, key)
    }


def _is_given(value: Any, given: Any, key: str) -> bool:
    # `dict.get`, since a view's own would copy a value that the node never read.
    held = dict.get(given, key) if isinstance(given, dict) else getattr(given, key, None)
    return held is value


def refuse_lost_edits(spec: NodeSpec, returned: Any, state: Values) -> None:
    """Raise if a node returns the pydantic state with an edit that the next node would not see.

    Only fields are kept. Extra and private attributes are made anew each time the state is built.
    """
    model = returned.update if type(returned) is Command else returned
    if not is_model(model) or not (held := _attributes(model)):
        return
    if (shape := spec.schema.shapes.get(type(model))) is None:
        return
    try:
        before, again, after = (
            _attributes(shape.build(values, False))
            for values in (state, state, state | shape.pick(vars(model)))
        )
    except ValueError:
        # The check of the update names the field that is at fault.
        return
    for name, value in held.items():
        old = before.get(name, UNSET)
        is_rebuilt = same(value, old) or same(value, after.get(name, UNSET))
        # A random default, or a cached client, was never going to be passed on.
        is_data = same(old, again.get(name, UNSET)) and stored_form([value]) is not None
        if is_data and not is_rebuilt:
            raise InvalidUpdateError(
                f"Node {spec.name!r} returned the state with a change to {name!r}, which would be "
                f"lost, since it is not a field of {shape.cls.__name__}. Make it a field."
            )


def _attributes(model: Any) -> Values:
    return {**(model.__pydantic_extra__ or {}), **(model.__pydantic_private__ or {})}

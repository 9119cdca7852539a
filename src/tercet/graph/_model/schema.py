"""A graph's keys and reducers: what an update may hold, and how it folds into the state.

An *update* is a plain dict from key to value, in which `{"__overwrite__": v}` stands for
`Overwrite(v)`. Folding never changes a value that anything else may hold.
"""

from __future__ import annotations

import collections.abc
import functools
import operator
import typing
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from tercet._errors import InvalidArgument
from tercet._journal import codec
from tercet._reflection import signature_of
from tercet.graph._model.copy_on_read import ListView, View, isolate, stored_form, view
from tercet.graph._model.managed import Managed
from tercet.graph._model.reducers import call_reducer
from tercet.graph._model.sameness import same
from tercet.graph._model.stamps import Ambients, Stamp, is_users
from tercet.graph._model.state_classes import (
    ROOT,
    Shape,
    StateField,
    instance_items,
    shape_of,
    single_value,
)
from tercet.graph._types import INTERRUPT, Interrupt, InvalidUpdateError, Overwrite, Values, nearest

Reducer: TypeAlias = Callable[[Any, Any], Any]
OVERWRITE = "__overwrite__"
_CONCRETE: dict[Any, type] = {
    collections.abc.Sequence: list,
    collections.abc.MutableSequence: list,
    collections.abc.Set: set,
    collections.abc.MutableSet: set,
    collections.abc.Mapping: dict,
    collections.abc.MutableMapping: dict,
}


def is_overwrite(value: Any) -> bool:
    return type(value) is dict and OVERWRITE in value and len(value) == 1


def written_value(value: Any) -> Any:
    return value[OVERWRITE] if is_overwrite(value) else value


def as_updates(value: Any, who: str) -> list[Values]:
    """Whatever a user may give as an update, as a list of plain dicts."""
    if value is None:
        return []
    if isinstance(value, View):
        items: Values | None = value._plain_()
    elif isinstance(value, (dict, Mapping)):
        items = dict(value)
    elif isinstance(value, (list, tuple)) and all(
        type(pair) is tuple and len(pair) == 2 for pair in value
    ):
        return [update for pair in value for update in as_updates(dict([pair]), who)]
    elif type(value).__module__.startswith("langgraph."):
        raise InvalidUpdateError(
            f"{who} is LangGraph's {type(value).__name__}. Import that from tercet.graph."
        )
    else:
        items = instance_items(value)
    if items is None:
        raise InvalidUpdateError(
            f"{who} must be a dict of state keys, but is the {type(value).__name__} "
            f"{codec.safe_repr(value):.80}."
        )
    for key, item in items.items():
        if type(item) is Overwrite:
            items[key] = {OVERWRITE: item.value}
    return [items]


class Fold:
    """The state as updates are applied to it. It starts as a copy of `values`."""

    __slots__ = ("_ambients", "_facts", "_owned", "combined", "rewritten", "schema", "values")

    def __init__(self, schema: Schema, values: Values, facts: Mapping[str, str] = {}) -> None:
        """A reader gives the `facts` that the run has recorded about its environment."""
        self.values = values.copy()
        self._facts = facts
        self._ambients: Ambients | None = None
        #: The keys whose values were combined with an update, and not just replaced by it.
        self.combined: set[str] = set()
        #: The keys that had something other than an update added to the end of their list.
        self.rewritten: set[str] = set()
        self.schema = schema
        #: The keys whose lists were made here, so that they can grow in place.
        self._owned: set[str] = set()

    def apply(
        self, update: Values, who: object, stamp: Stamp | None, appends: Collection[str] = ()
    ) -> None:
        """Fold in one update. The reducers of `appends` are known to append, and are not called."""
        schema, values = self.schema, self.values
        if schema.whole is not None and not appends:
            self.values = self._call(stamp, "", _reduce_whole, schema.whole, values, update, who)
            return
        for key, new in update.items():
            reducer = schema.reducers.get(key)
            if type(new) is ListView:
                new = new.copy()
            if type(new) is dict and is_overwrite(new):
                values[key] = new[OVERWRITE]
            elif key not in values:
                values[key] = new
            elif (
                type(new) is list
                and type(values[key]) is list
                and (reducer is operator.add or key in appends or (schema.open and not reducer))
            ):
                if key in self._owned:
                    values[key] += new
                else:
                    values[key] = values[key] + new
                    self._owned.add(key)
                self.combined.add(key)
                continue
            elif reducer is None:
                values[key] = new
            else:
                self.combined.add(key)
                if self._call(stamp, key, self._reduce, reducer, key, new, who):
                    continue
            self._owned.discard(key)
            self.rewritten.add(key)

    def replace(self, key: str, value: Any) -> None:
        self.values[key] = value
        self._owned.discard(key)
        self.rewritten.add(key)

    def _call(self, stamp: Stamp | None, key: str, function: Callable[..., Any], *args: Any) -> Any:
        if stamp is None:
            return function(*args)
        if self._ambients is None or self._ambients.stamp is not stamp:
            self._ambients = Ambients(stamp, self._facts)
        return self._ambients.call(key, function, *args)

    def _reduce(self, reducer: Reducer, key: str, new: Any, who: object) -> bool:
        """Call a reducer, and tell whether all that it did was to append."""
        old = self.values[key]
        try:
            made = call_reducer(reducer, old, new)
        except Exception as error:
            if key in self.schema.hidden_keys:
                raise InvalidUpdateError(
                    f"The reducer of {key!r} refused a value from {who}: {type(error).__name__}"
                ) from None
            raise InvalidUpdateError(
                f"The reducer of {key!r} refused {self.schema.describe(new):.80} from {who}: "
                f"{codec.safe_repr(error)}"
            ) from error
        self.values[key] = made
        self._owned.discard(key)
        return (
            type(made) is type(old) is type(new) is list
            and len(made) == len(old) + len(new)
            and all(map(operator.is_, made, old + new))
        )


def _reduce_whole(reducer: Reducer, values: Values, update: Values, who: object) -> Values:
    forced = {key: new[OVERWRITE] for key, new in update.items() if is_overwrite(new)}
    rest = {key: new for key, new in update.items() if key not in forced}
    try:
        return as_updates(call_reducer(reducer, values, rest), "Its result")[0] | forced
    except Exception as error:
        raise InvalidUpdateError(
            f"The graph's reducer refused the keys {list(update)} from {who}: "
            f"{codec.safe_repr(error)}"
        ) from error


class _Unwritten(dict[str, Any]):
    """The values of a state into which nothing has been folded. A fold makes a plain dict."""


class Schema:
    """The keys of all of a graph's state classes. With no class it is `open` to any key."""

    def __init__(
        self,
        state: Any,
        input: Any,
        output: Any,
        reducer: Reducer | Mapping[str, Reducer] | None,
    ) -> None:
        self.open = state is None or (typing.get_origin(state) or state) is dict
        self.fields: dict[str, StateField] = {}
        self.reducers: dict[str, Reducer] = {}
        #: The keys that nodes only read, and which are not among `fields`.
        self.managed: dict[str, Managed] = {}
        self.shapes: dict[Any, Shape] = {}
        #: The keys whose values people must not be shown, in the state or in a dict inside it.
        self.hidden_keys: frozenset[codec.HiddenKey] = frozenset()
        #: For each key whose type has a secret in it, the codec's description of that type.
        self._secrets: dict[str, codec.Json] = {}
        self._starts: Values = {}
        #: Whether new input keeps the updates of the finished `Send`s in a step that it abandons.
        self.keeps_finished_sends = False
        single = None if self.open or shape_of(state) else single_value(state)
        #: Whether the state is one value, such as a list. It is kept under the key `ROOT`.
        self.is_single = single is not None
        self.state = None if self.open else self._take_in(single) if single else self.require(state)
        self.input = self.state if input is None else self.require(input)
        self.output = self.state if output is None else self.require(output)
        #: A reducer of the whole state, which replaces those of the keys.
        self.whole = None if isinstance(reducer, Mapping) else reducer
        if isinstance(reducer, Mapping):
            for key in reducer:
                self.check_key(key, "`reducer`")
            self.reducers.update(reducer)

    def require(self, cls: Any) -> Shape:
        if self.is_single and self.state is not None:
            if cls != self.state.cls:
                raise InvalidArgument(
                    f"A state that is a single value cannot have another schema, such as {cls!r}."
                )
            return self.state
        shape = self.add(cls)
        if shape is None:
            raise InvalidArgument(
                f"A state schema is a TypedDict, a pydantic model, a dataclass, an attrs class or "
                f"`dict`, not {cls!r}."
            )
        return shape

    def add(self, cls: Any) -> Shape | None:
        """Take in the keys of one more class, if `cls` is a state class."""
        shape = None if self.is_single else shape_of(cls)
        return shape and self._take_in(shape)

    def _take_in(self, shape: Shape) -> Shape:
        self._note_secrets(shape)
        for key, field in shape.fields.items():
            if field.managed is not None:
                self.managed[key] = field.managed
                continue
            self.fields.setdefault(key, field)
            reducer = _reducer_of(key, field)
            if reducer is None:
                continue
            if self.reducers.setdefault(key, reducer) is not reducer:
                raise InvalidArgument(
                    f"{shape.cls.__name__} gives the key {key!r} another reducer than it has in "
                    "the graph's other schemas."
                )
            origin = typing.get_origin(field.hint) or field.hint
            try:
                self._starts[key] = _CONCRETE.get(origin, origin)()
            except Exception:
                # There is no empty value, so the first write is taken as it is.
                continue
        return shape if self.is_single else self.shapes.setdefault(shape.cls, shape)

    def _note_secrets(self, shape: Shape) -> None:
        # A dict may be given for a nested class, so its hidden fields count as keys too.
        # One that has the name of a state key is hidden only inside the value that it belongs to.
        for key, field in shape.fields.items():
            nested = codec.hidden_names(field.hint)
            self.hidden_keys |= {(key, name) if name in shape.fields else name for name in nested}
            if any(map(codec.hides_field, field.extras)):
                self.hidden_keys |= {key}
            if codec.mentions_secret(field.hint):
                self._secrets.setdefault(key, codec.shape(field.hint))
        if not self.is_single:
            self.hidden_keys |= codec.hidden_fields(shape.cls)

    def with_secrets(self, update: Values) -> Values:
        """Wrap plain values that are given for secrets, so that they are never stored as text."""
        wrapped = dict(update)
        for key in self._secrets.keys() & update.keys():
            value, shape = update[key], self._secrets[key]
            if is_overwrite(value):
                wrapped[key] = {OVERWRITE: codec.with_secrets(value[OVERWRITE], shape)}
            else:
                wrapped[key] = codec.with_secrets(value, shape)
        return wrapped

    def describe(self, value: Any) -> str:
        """`repr`, for a message about a value that may hold some of the state."""
        # The value may come from under any key, so each hidden name counts everywhere in it.
        names = frozenset(key if isinstance(key, str) else key[1] for key in self.hidden_keys)
        return codec.safe_repr(value, codec.Secrecy(hidden_keys=names))

    def check_key(self, key: str, where: str) -> None:
        if not self.open and key not in self.fields:
            raise InvalidArgument(
                f"{where} names {key!r}, which is not a state key. {nearest(key, self.fields)}"
            )

    def initial(self) -> Values:
        return _Unwritten(self._starts)

    def updates_in(self, value: Any, who: str) -> list[Values]:
        """An input, or what a node returned, as a list of updates."""
        # The updates of a subgraph are under the key already.
        if (
            self.is_single
            and value is not None
            and not (type(value) is dict and list(value) == [ROOT])
        ):
            value = {ROOT: value._plain_() if isinstance(value, View) else value}
        updates = as_updates(value, who)
        # An instance of a state class has its fields by name already.
        if type(value) is dict:
            for shape in self.shapes.values():
                if shape.kind == "pydantic" and not shape.fields.keys() >= updates[0].keys():
                    updates = [shape.by_name(updates[0])]
        return updates

    def defaults_for(self, values: Values, updates: list[Values], whole: bool) -> list[Values]:
        """The update to fold before `updates`, if any, that writes the defaults which must last.

        Those are the starting values of keys with reducers, and what factories make. They are
        stored as any update is, so editing a default does not change the threads that exist.
        With `whole`, the updates are a whole state, and so have their own starting values.
        """
        given = {key for update in updates for key in update}
        seeds: Values = {}
        for shape in self.shapes.values():
            for key in shape.fields if shape.kind != "dict" else ():
                if key in self.reducers:
                    is_set = type(values) is not _Unwritten or (whole and key in given)
                else:
                    is_set = key in values or key in given
                if not (is_set or key in seeds):
                    seeds |= self._lasting_default(shape, key)
        return [seeds] if seeds else []

    def _lasting_default(self, shape: Shape, key: str) -> Values:
        try:
            value, factory = shape.declared_default(key)
        except KeyError:
            return {}
        if factory is not None:
            value = factory()
        elif key not in self.reducers:
            return {}
        is_empty = value is None or (type(value) in (list, dict, set) and not value)
        # Something like a lock or a client cannot be stored, so each node gets a new one.
        if is_empty or same(value, self._starts.get(key)) or stored_form([value]) is None:
            return {}
        return {key: {OVERWRITE: value} if key in self.reducers else value}

    def folds(self, key: str, value: Any) -> bool:
        """Whether writing this value combines it with the key's, and does not replace it."""
        return key in self.reducers or self.whole is not None or (self.open and type(value) is list)

    def needs_stamp(self, updates: Iterable[Values]) -> bool:
        """Whether folding these may run the user's code."""
        if self.whole is not None or not self._keys_with_users_reducers:
            return self.whole is not None
        return not all(map(self._keys_with_users_reducers.isdisjoint, updates))

    @functools.cached_property
    def _keys_with_users_reducers(self) -> frozenset[str]:
        return frozenset(key for key, reducer in self.reducers.items() if is_users(reducer))

    def fold(
        self, values: Values, updates: Iterable[Values], who: str, stamp: Stamp | None = None
    ) -> Values:
        fold = Fold(self, values)
        for update in updates:
            fold.apply(update, who, stamp)
        return fold.values

    def prepare(
        self, update: Values, who: str, new_id: Callable[[], str], shape: Shape | None = None
    ) -> Values:
        """Drop unknown keys, and let reducers put values in the form in which they are stored."""
        known = self.fields if shape is None else shape.fields
        prepared = {}
        for key, value in update.items():
            if key in self.managed:
                continue
            if key not in known and not (self.open and shape is None):
                if key != INTERRUPT:
                    warnings.warn(
                        f"{who} has the unknown key {key!r}, which is ignored. "
                        f"{nearest(key, known)}",
                        stacklevel=2,
                    )
                continue
            if type(key) is not str:
                raise InvalidUpdateError(f"{who} has the key {key!r}, but state keys are strings.")
            prepare = getattr(self.reducers.get(key), "prepare", None)
            try:
                if prepare is None:
                    prepared[key] = value
                elif is_overwrite(value):
                    prepared[key] = {OVERWRITE: prepare(value[OVERWRITE], new_id)}
                else:
                    prepared[key] = prepare(value, new_id)
            except (ValueError, TypeError) as error:
                raise InvalidUpdateError(f"{who} has a bad value for {key!r}: {error}") from error
        return self.with_secrets(prepared) if self._secrets else prepared

    def check_input(self, values: Values, updates: list[Values]) -> None:
        """Raise unless the state, with this input, is one that the first node can be given."""
        after = self.fold(values, updates, "the input")
        if self.input is None:
            return
        if fault := self.input.fault(after, self.input.fields):
            raise fault[1]
        for key, field in self.input.fields.items():
            if field.required and key not in after and key not in self.managed:
                raise InvalidUpdateError(
                    f"The input lacks {key!r}, which {self.input.cls.__name__} requires."
                )

    def check_written(self, after: Values, updates: list[Values], who: str) -> None:
        written = {key for update in updates for key in update}
        if self.state is not None and written and (fault := self.state.fault(after, written)):
            key, error = fault
            raise InvalidUpdateError(f"{who} has a bad value for {key!r}: {error}") from error

    def everything(self, values: Values, stored: bool) -> Any:
        """All the keys, private ones too, as streams and snapshots show them."""
        if self.state is not None:
            if self.is_single:
                return self.state.build(values, stored)
            values = self.state.validated(values)
            values = {key: values[key] for key in (*self.fields, *self.managed) if key in values}
        return view(values, stored)

    def result(self, values: Values, stored: bool) -> Any:
        return view(values, stored) if self.output is None else self.output.result(values, stored)


def shown(updates: list[Values], stored: bool) -> Any:
    """A node's updates as streams and snapshots show them."""
    copies = [
        {
            key: Overwrite(value[OVERWRITE]) if is_overwrite(value) else value
            for key, value in isolate(update, stored).items()
        }
        for update in updates
        if update
    ]
    keys = [key for update in copies for key in update]
    if set(keys) == {ROOT}:
        return copies[0][ROOT] if len(keys) == 1 else [update[ROOT] for update in copies]
    if len(keys) > len(set(keys)):
        return [{key: value} for update in copies for key, value in update.items()]
    return {key: value for update in copies for key, value in update.items()} or None


def with_interrupts(state: Any, interrupts: Sequence[Interrupt]) -> Values:
    """Add to a state that is about to be shown. If it is not a dict, show only the interrupts."""
    output: Values = state if isinstance(state, dict) else {}
    output[INTERRUPT] = interrupts
    return output


def _reducer_of(key: str, field: StateField) -> Reducer | None:
    for extra in reversed(field.extras):
        kind = extra if isinstance(extra, type) else type(extra)
        if kind.__module__.startswith("langgraph."):
            raise InvalidArgument(
                f"tercet does not support LangGraph's {kind.__name__}, on {key!r}."
            )
        if not callable(extra):
            continue
        try:
            signature_of(extra).bind(None, None)
        except TypeError:
            raise InvalidArgument(
                f"The reducer of {key!r} must take two arguments, the current value and the "
                f"update, and {extra!r} does not."
            ) from None
        except ValueError:
            # Some built-ins, such as `max`, have no signature.
            pass
        reducer: Reducer = extra
        return reducer
    return None

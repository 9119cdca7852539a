"""Finding the channels that a workflow uses, so that a sender who has only a name can be checked.

This follows the references of the workflow's code without executing any of it: through functions,
modules, classes, objects and containers. What it finds also gives a type and a capacity to a
channel that the code itself uses by name. A channel that the code makes while it runs is not found
here, and is declared to the run at that time instead.

The same search finds each `TypedDict` that hides a key, so that a run hides it from the start.
"""

from __future__ import annotations

import contextlib
import difflib
import enum
import functools
import gc
import inspect
import re
import sys
import types
import weakref
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import attrs

from tercet._dsl.channels import Channel
from tercet._dsl.options import Limit
from tercet._dsl.signatures import Signature
from tercet._dsl.tasks import Task
from tercet._dsl.workflows import Workflow
from tercet._journal.codec import HiddenKey, Json, hidden_dict_keys

#: A container with more items than this is taken for data, and is not searched.
_LARGEST_CONTAINER = 1000
#: The search stops after this many objects. It takes those nearest to the workflow first.
_MOST_OBJECTS = 20_000
_CachedFunction = type(functools.cache(len))
_CONTAINERS = (dict, list, tuple, set, frozenset, types.MappingProxyType)
_WRAPPERS = (functools.partial, types.MethodType, staticmethod, classmethod, property)
#: Code that uses one of these names may start another workflow as a separate run. That workflow's
#: channels are not this run's.
_STARTERS = {"spawn", "start", "start_or_send"}


def _code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_objects(constant)


def _package(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _is_built_in(module: object) -> bool:
    return _package(module) == "tercet" or _package(module) in sys.stdlib_module_names


class _Search:
    def __init__(self, workflow: Workflow[..., Any]) -> None:
        self.channels: list[Channel[Any]] = []
        self.limits: list[Limit] = []
        self.strings: set[str] = set()
        self.hidden_keys: set[str] = set()
        #: The packages whose code is read even if installed: the workflow's and its tasks'.
        self._packages = {_package(workflow.__module__)}
        #: Every name in the code so far. Only attributes with these names are followed.
        self._names = {
            "__init__",
            "__call__",
            "__aenter__",
            "__aexit__",
            "__anext__",
            "__wrapped__",
        }
        #: The attributes that have not been followed yet, of each module, class and object.
        self._namespaces: list[dict[str, object]] = []
        #: Those that have not been followed. In the end, they are the ones that it may start.
        self.workflows: list[Workflow[..., Any]] = []
        #: The workflows of compiled graphs, whose channels are their own.
        self.graphs: list[Any] = []

        seen: dict[int, object] = {}
        todo: deque[object] = deque(workflow._functions())
        while todo and len(seen) < _MOST_OBJECTS:
            if id(each := todo.popleft()) not in seen:
                seen[id(each)] = each
                todo += self._references(each)
            if not todo:
                todo += self._named_attributes()

    def _named_attributes(self) -> Iterator[object]:
        for namespace in self._namespaces:
            yield from (namespace.pop(name) for name in sorted(namespace.keys() & self._names))
        while self.workflows and not self._names & _STARTERS:
            called = self.workflows.pop()
            yield from (*called._functions(), called.channels)

    def _references(self, each: Any) -> Iterable[object]:
        # Not `isinstance`, which would execute the code of a proxy.
        kind = type(each)
        if issubclass(kind, Channel):
            self.channels.append(each)
            self.hidden_keys |= hidden_dict_keys(each.type)
        elif issubclass(kind, Limit):
            self.limits.append(each)
        elif issubclass(kind, Workflow):
            self.workflows.append(each)
        elif issubclass(kind, Task):
            self._packages.add(_package(each.__module__))
            return [inspect.unwrap(each), each.limit]
        elif kind is types.FunctionType:
            return self._in_function(each)
        elif issubclass(kind, _WRAPPERS):
            return gc.get_referents(each)
        elif issubclass(kind, types.ModuleType):
            if not _is_built_in(vars(each).get("__name__")):
                self._namespaces.append(dict(vars(each)))
        elif issubclass(kind, type):
            if not _is_built_in(module := vars(each).get("__module__", "builtins")):
                if issubclass(each, dict) or _package(module) in self._packages:
                    self.hidden_keys |= hidden_dict_keys(each)
                self._namespaces.append(dict(vars(each)))
                return each.__bases__  # type: ignore[no-any-return]
        elif issubclass(kind, enum.Enum):
            return [each._value_]
        elif base := next((base for base in _CONTAINERS if issubclass(kind, base)), None):
            return gc.get_referents(each) if base.__len__(each) <= _LARGEST_CONTAINER else ()
        elif kind is types.SimpleNamespace or not _is_built_in(kind.__module__):
            self._namespaces.append(dict(_attributes(each)))
            return [kind]
        elif kind is _CachedFunction:
            return [each.__wrapped__]
        elif kind.__module__.startswith("tercet.graph."):
            self.graphs += [it for name, it in _attributes(each) if name == "workflow"]
        return ()

    def _in_function(self, function: types.FunctionType) -> Iterator[object]:
        yield from (function.__defaults__, function.__kwdefaults__, inspect.unwrap(function))
        yield from gc.get_referents(*function.__closure__ or ())
        # Another package's code is not read. Its closure may still hold a function that it wraps.
        module = function.__globals__.get("__name__")
        installed = "-packages" in function.__code__.co_filename
        if _package(module) not in self._packages and (installed or _is_built_in(module)):
            return
        if "pydantic.fields" in sys.modules:
            self.hidden_keys.update(*_keys_hidden_in(function))
        for code in _code_objects(function.__code__):
            strings = {constant for constant in code.co_consts if isinstance(constant, str)}
            self.strings |= strings
            self._names.update(code.co_names, strings)
            for name in code.co_names:
                # Looking in `sys.modules` finds a module that is imported inside the function.
                yield function.__globals__.get(name, sys.modules.get(name))


def _keys_hidden_in(function: types.FunctionType) -> Iterator[frozenset[str]]:
    yield Signature(function, "").hidden_keys
    # Python compiles nothing for the hint of a local variable, so only the source has it.
    for name, each in list(function.__globals__.items()):
        is_dict = issubclass(type(each), type) and issubclass(each, dict)
        if is_dict and (keys := hidden_dict_keys(each)):
            with contextlib.suppress(OSError):
                if not re.search(rf"\b{re.escape(name)}\b", inspect.getsource(function)):
                    continue
            yield keys


def _attributes(instance: object) -> Iterator[tuple[str, object]]:
    with contextlib.suppress(AttributeError):
        yield from dict(object.__getattribute__(instance, "__dict__")).items()
    for kind in type(instance).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if type(slot) is types.MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    yield name, slot.__get__(instance)


@attrs.frozen
class Channels:
    by_name: dict[str, Channel[Any]]
    #: For each name, the capacity and the shape of the type, as `Origin` stores them.
    described: dict[str, Json]
    #: The limits that the same search has come across, which the workflow's tasks may have.
    limits: list[Limit]
    #: The keys that its code hides, and the workflows and graphs that it may start.
    hidden_keys: frozenset[HiddenKey]
    started: weakref.WeakSet[Workflow[..., Any]]


_found: weakref.WeakKeyDictionary[Workflow[..., Any], Channels] = weakref.WeakKeyDictionary()


def channels_of(workflow: Workflow[..., Any]) -> Channels:
    if (found := _found.get(workflow)) is not None:
        return found
    search = _Search(workflow)
    channels: dict[str, Channel[Any]] = {}
    ambiguous = set()
    for each in search.channels:
        first = channels.setdefault(each.name, each)
        if (first.type, first.capacity) != (each.type, each.capacity):
            ambiguous.add(each.name)
    # If two different channels have one name, neither is assumed. The run declares the one that it
    # uses when it gets there.
    channels.update({name: Channel(name) for name in ambiguous})
    channels.update({channel.name: channel for channel in workflow.channels})
    described = {name: each._described for name, each in sorted(channels.items())}
    # A string in the code that resembles a channel's name may be another channel's.
    lookalikes = (text for text in search.strings if channels and misspelling_of(text, channels))
    described.update({text: [None, None] for text in sorted(lookalikes)})
    hidden = workflow._hidden_keys | search.hidden_keys
    started = weakref.WeakSet([*search.workflows, *search.graphs])
    _found[workflow] = Channels(channels, described, search.limits, hidden, started)
    return _found[workflow]


def keys_hidden_by(workflow: Workflow[..., Any]) -> frozenset[HiddenKey]:
    """The dict keys to hide in its runs. These include its children's, whose arguments it has."""
    if workflow._all_hidden_keys is None:
        family = [workflow]
        for each in family:
            family += [child for child in channels_of(each).started if child not in family]
        found = (channels_of(each).hidden_keys for each in family)
        workflow._all_hidden_keys = frozenset().union(*found)
    return workflow._all_hidden_keys


def misspelling_of(name: str, known: Collection[str]) -> str | None:
    """The known name of which `name` is probably a misspelling, if there is one.

    Names that differ only in a number do not count.
    """
    if name in known or any(character.isdigit() for character in name):
        return None
    return next(iter(difflib.get_close_matches(name, known, n=1, cutoff=0.8)), None)

"""Patches: what a reducer has computed, in terms of the value and the updates that it was given.

With a patch, a reader gets the reducer's result without the reducer, which may have been edited
since. A patch repeats little of its *sources*, which are the old value and then each update. It is
one of these, which are part of the stored format:

- `["source", n]`: the source with that index.
- `["value", value]`: a value that is given whole.
- `["text", tail]`: the old string, and more text.
- `["list", *parts]` or `["tuple", *parts]`: each part is `[item]`, or `[start, stop]` for a slice
  of the sources joined together.
- `["dict", parts, {key: patch}]`: the keys, as parts of those of the sources merged together, and a
  patch for each value that differs from the merged one.
- `["set", added, removed]`: how it differs from the union of the sources.
- `["fill", empty, patch]`: a `Counter`, `deque` or the like, with the items of a dict or a list.
"""

from __future__ import annotations

import collections
import copy
import itertools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from tercet._errors import CodecError, LimitExceeded
from tercet._journal import codec
from tercet._limits import limits
from tercet.graph._model.copy_on_read import ListView, View, estimate_size
from tercet.graph._model.sameness import same

Patch: TypeAlias = list[Any]

#: A patch may give this many bytes whole, besides twice the size of the updates. With no bound, a
#: value that grows and is rebuilt each time would take quadratic room.
_ALLOWANCE = 4096
#: A value of up to this many bytes is not worth referring to.
_SHORT = 64
_FILLED: dict[type, type] = {
    collections.Counter: dict,
    collections.OrderedDict: dict,
    collections.defaultdict: dict,
    collections.deque: list,
}


def patch_for(result: Any, sources: Sequence[Any]) -> Patch | None:
    """None if the result cannot be stored, or only by repeating much of the old value."""
    if type(result) is int and result.bit_length() < 64:
        return ["value", result]
    whole: list[Any] = []
    most = limits.value_bytes // 16
    try:
        patch = _patch(result, sources, whole)
        if estimate_size(patch, most) > most:
            return None
        size = estimate_size(whole)
        if size > _ALLOWANCE and size > _ALLOWANCE + 2 * estimate_size(sources[1:], size):
            return None
        # As deep as it will be in its note.
        codec.dump([[[patch]]])
    except (CodecError, LimitExceeded, RecursionError):
        return None
    return patch


def _patch(result: Any, sources: Sequence[Any], whole: list[Any]) -> Patch:
    """Each value that the patch gives whole is added to `whole`."""
    kind, old = type(result), sources[0]
    if estimate_size(result, _SHORT) > _SHORT:
        for number, source in enumerate(sources):
            if source is result:
                return ["source", number]
    if kind is list or kind is tuple:
        return [kind.__name__, *_parts(result, _joined(sources), whole)]
    if kind is dict:
        merged, missing = _merged(sources), object()
        differs = map(operator.is_not, result.values(), (merged.get(k, missing) for k in result))
        changes = {
            key: _patch(result[key], _values_of(key, sources), whole)
            for key in itertools.compress(result, differs)
            if key not in merged or not same(result[key], merged[key])
        }
        return ["dict", _parts(list(result), list(merged), whole), changes]
    if kind in _FILLED:
        (empty := copy.copy(result)).clear()
        return ["fill", empty, _patch(_FILLED[kind](result), sources, whole)]
    if kind is set:
        union = _union(sources)
        whole.append(added := result - union)
        return ["set", added, union - result]
    if kind is str and type(old) is str and len(old) > _SHORT and result.startswith(old):
        whole.append(tail := result[len(old) :])
        return ["text", tail]
    whole.append(result)
    return ["value", result]


def _parts(items: Sequence[Any], base: list[Any], whole: list[Any]) -> list[list[Any]]:
    parts: list[list[Any]] = []
    places: dict[int, int] | None = None
    done = start = 0
    while done < len(items):
        item = items[done]
        # A reducer may have copied the item, which is noticed if it has kept its place.
        if not (start < len(base) and same(item, base[start])):
            places = places or dict(zip(map(id, base), itertools.count()))
            if id(item) not in places:
                parts.append([item])
                whole.append(item)
                done += 1
                continue
            start = places[id(item)]
        stop, done = start + 1, done + 1
        while done < len(items) and stop < len(base) and items[done] is base[stop]:
            stop, done = stop + 1, done + 1
        if parts and parts[-1][1:] == [start]:
            start = parts.pop()[0]
        parts.append([start, stop])
        start = stop
    return parts


def patched(patch: Patch, sources: Sequence[Any]) -> Any:
    match patch:
        case ["source", number]:
            return sources[number]
        case ["value", value]:
            return value
        case ["text", tail]:
            return sources[0] + tail
        case ["list", *parts]:
            return _items(parts, _joined(sources))
        case ["tuple", *parts]:
            return tuple(_items(parts, _joined(sources)))
        case ["dict", parts, changes]:
            merged = _merged(sources)
            merged_keys = list(merged)
            merged |= {
                key: patched(change, _values_of(key, sources)) for key, change in changes.items()
            }
            keys = _items(parts, merged_keys)
            return merged if keys == list(merged) else {key: merged[key] for key in keys}
        case ["fill", collections.deque() as result, inner]:
            result += patched(inner, sources)
            return result
        case ["fill", mapping, inner]:
            # The `update` of a `Counter` would count.
            for key, value in patched(inner, sources).items():
                mapping[key] = value
            return mapping
        case ["set", added, removed]:
            return _union(sources) - removed | added
    raise LookupError(f"the patch {patch!r:.40} is unknown")


def _items(parts: list[list[Any]], base: list[Any]) -> list[Any]:
    items: list[Any] = []
    for part in parts:
        items += part if len(part) == 1 else base[part[0] : part[1]]
    return items


def _plain(source: Any) -> Any:
    """What a reader gets in place of a view."""
    return source._plain_() if isinstance(source, ListView | View) else source


def _joined(sources: Sequence[Any]) -> list[Any]:
    """The items of the sources. An update that is no sequence counts as an item."""
    items: list[Any] = []
    for number, source in enumerate(sources):
        if isinstance(source, list | tuple | collections.deque):
            items += _plain(source)
        elif number:
            items.append(source)
    return items


def _merged(sources: Sequence[Any]) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for source in sources:
        if isinstance(source, dict):
            merged.update(_plain(source))
    return merged


def _values_of(key: Any, sources: Sequence[Any]) -> list[Any]:
    """The sources of one value in a dict. The first is its old value, or None."""
    dicts: list[Any] = [_plain(each) if isinstance(each, dict) else {} for each in sources]
    old, *updates = dicts
    return [old.get(key), *(each[key] for each in updates if key in each)]


def _union(sources: Sequence[Any]) -> set[Any]:
    return set().union(*(each for each in sources if isinstance(each, set | frozenset)))

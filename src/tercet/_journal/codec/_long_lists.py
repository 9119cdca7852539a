"""Arguments that hold a long list which earlier calls held too, such as an agent's messages.

A long list is dumped in *slices* of a fixed length. A slice that comes a second time is kept, with
its dumped form, its text and a `Watch`, and is used for as long as that finds it unchanged. Every
result is the same as with no cache, so a replay does not depend on what is kept.
"""

import collections
import contextlib
import functools
import os
import re
import threading
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from tercet._errors import CodecError, LimitExceeded
from tercet._limits import limits

from ._decode import Decoder
from ._encode import LONG_LIST, Encoder
from ._faults import public
from ._fingerprint import finish, may_have_keys, new_hash, ordered_text, unordered_text
from ._secrets import Secrecy
from ._values import dump, dump_with, load
from ._watching import Opaque, Watch, copier
from ._wire import Json, to_text, untag

#: A cache may hold this many bytes of JSON, or twice those of its largest arguments.
_MOST_BYTES = 4 * 2**20
#: A slice counts as at least this many bytes.
_LEAST_BYTES = 1024
#: Followed by a list's `id`, this stands for the list while the text around it is written.
_GAP = os.urandom(16).hex()
_GAPS = re.compile(f'"{_GAP}(\\d+)"')

#: `ordered_text` or `unordered_text`.
_Writer = Callable[[Json], str]


class _Slice:
    """Some consecutive items of a list, dumped."""

    def __init__(self, data: list[Json], watch: Watch | None, place: tuple[Secrecy, int]) -> None:
        self.data, self.watch, self.place = data, watch, place
        self.size = len(to_text(data)) - 1 if watch else 0
        self._texts: dict[_Writer, str] = {}
        #: The digest of all that last came before this slice, and the hash after it.
        self._hashes: dict[_Writer, tuple[bytes, blake2b]] = {}
        self._copy: Callable[[], list[Any]] | None = None

    def text(self, write: _Writer) -> str:
        if write not in self._texts:
            self._texts[write] = write(self.data)[1:-1]
        return self._texts[write]

    @functools.cached_property
    def may_have_keys(self) -> bool:
        return may_have_keys(self.text(ordered_text))

    def hash_after(self, before: blake2b, write: _Writer) -> blake2b:
        """A new hash, of what `before` has and then this slice's text."""
        digest, known = before.digest(), self._hashes.get(write)
        if known is None or known[0] != digest:
            after = before.copy()
            after.update(self.text(write).encode())
            known = self._hashes[write] = digest, after
        return known[1].copy()

    def load(self) -> list[Any]:
        if self._copy is None and self.watch is not None:
            with contextlib.suppress(Opaque):
                self._copy = copier(load(self.data))
        return self._copy() if self._copy else load(self.data)


class KnownLists:
    """The long lists in one dumped value. Its methods give what the codec's functions would."""

    def __init__(self) -> None:
        #: By `id`, each dumped list that has a kept slice, and all its slices.
        self.lists: dict[int, tuple[list[Json], list[_Slice]]] = {}

    def fingerprint(self, data: Json) -> str:
        return _digest(self._pieces(data, unordered_text), unordered_text)

    def ordered(self, data: Json) -> tuple[str, str]:
        """The `ordered_text` and its `ordered_fingerprint`."""
        pieces = self._pieces(data, ordered_text)
        texts = [each if isinstance(each, str) else each.text(ordered_text) for each in pieces]
        has_keys = any(
            may_have_keys(each) if isinstance(each, str) else each.may_have_keys for each in pieces
        )
        return "".join(texts), _digest(pieces, ordered_text) + "." * has_keys

    def fits_fingerprint(self, data: Json, recorded: str) -> bool:
        is_ordered = recorded.endswith(".")
        write = ordered_text if is_ordered else unordered_text
        return recorded == _digest(self._pieces(data, write), write) + "." * is_ordered

    def load(self, data: Json) -> Any:
        try:
            return _SliceDecoder(self).decode(data, limits.nesting)
        except Exception as exc:
            raise public(exc) from exc.__cause__

    def _pieces(self, data: Json, write: _Writer) -> list[str | _Slice]:
        first, *rest = _GAPS.split(write(self._with_gaps(data)))
        pieces: list[str | _Slice] = [first]
        for gap, following in zip(rest[::2], rest[1::2], strict=True):
            for number, each in enumerate(self.lists[int(gap)][1]):
                pieces += ["," if number else "[", each]
            pieces.append(f"]{following}")
        return pieces

    def _with_gaps(self, data: Json) -> Json:
        if type(data) is list:
            is_known = id(data) in self.lists
            return f"{_GAP}{id(data)}" if is_known else [self._with_gaps(each) for each in data]
        # The items of these are sorted by their text, which a gap would change.
        if type(data) is not dict or untag(data)[0] in ("~set", "~frozenset", "~dict"):
            return data
        return {key: self._with_gaps(each) for key, each in data.items()}


def _digest(pieces: list[str | _Slice], write: _Writer) -> str:
    so_far = new_hash()
    for each in pieces:
        if isinstance(each, str):
            so_far.update(each.encode())
        else:
            so_far = each.hash_after(so_far, write)
    return finish(so_far)


class _SliceDecoder(Decoder):
    def __init__(self, known: KnownLists) -> None:
        super().__init__({})
        self._lists = known.lists

    def decode(self, data: Json, depth: int) -> Any:
        if id(data) not in self._lists:
            return super().decode(data, depth)
        items = []
        for each in self._lists[id(data)][1]:
            items += each.load()
        return items


class ListCache:
    """The slices that one run's latest calls have had."""

    def __init__(self) -> None:
        #: By a hash of its items' ids, least recently used first: each slice with its size. Of a
        #: slice that has come once there is only the first item, which keeps its id from reuse.
        self._slices: collections.OrderedDict[int, tuple[Any, int]] = collections.OrderedDict()
        self._size, self._most = 0, _MOST_BYTES
        self._lock = threading.Lock()
        #: The lists of the dump that is under way.
        self._known: KnownLists | None = None

    def dump(self, value: Any, secrecy: Secrecy) -> tuple[Json, KnownLists | None]:
        """What `dump` gives, and its long lists if any is known. Nobody may change the data."""
        if self._lock.acquire(blocking=False):
            try:
                encoder = Encoder(limits.value_bytes, secrecy)
                encoder.long_list = self._encode
                return dump_with(encoder, value), self._known
            except (CodecError, LimitExceeded):
                # The error must name an item by its place in the list, and not in a slice.
                pass
            finally:
                self._known = None
                self._lock.release()
        return dump(value, Any, secrecy), None

    def _encode(self, encoder: Encoder, items: list[Any], depth: int) -> Json:
        room, encoder.long_list = encoder.room, None
        slices = [
            self._slice(encoder, items[start : start + LONG_LIST], depth)
            for start in range(0, len(items), LONG_LIST)
        ]
        encoder.long_list = self._encode
        self._most = max(self._most, 2 * (room - encoder.room + len(slices) * _LEAST_BYTES))
        while self._size > self._most:
            self._size -= self._slices.popitem(last=False)[1][1]
        data: list[Json] = []
        for each in slices:
            data += each.data
        if any(each.watch for each in slices):
            self._known = self._known or KnownLists()
            self._known.lists[id(data)] = data, slices
        return data

    def _slice(self, encoder: Encoder, items: list[Any], depth: int) -> _Slice:
        place, room = (encoder.secrecy, depth), encoder.room
        if len(items) < LONG_LIST:
            return _Slice(encoder.encode(items, depth), None, place)
        key = hash(tuple(map(id, items)))
        found, size = self._slices.get(key, (None, 0))
        watch = found.watch if type(found) is _Slice and found.place == place else None
        if watch is not None and watch.is_unchanged(items):
            self._slices.move_to_end(key)
            encoder.spend_exactly(found.size)
            return found  # type: ignore[no-any-return]
        # One that has changed starts again, so items that change at every call cost little more.
        watch = None
        if size and type(found) is not _Slice:
            with contextlib.suppress(Opaque):
                watch = Watch(items)
        made = _Slice(encoder.encode(items, depth), watch, place)
        new_size = max(room - encoder.room, _LEAST_BYTES)
        self._slices[key] = made if watch else items[0], new_size
        self._slices.move_to_end(key)
        self._size += new_size - size
        return made

"""Cuts a write into requests that a server accepts.

PostgreSQL takes 256 MB in one `jsonb` value, and Redis 512 MB in one argument. Batches share a
request up to `SHARED_SIZE`. A batch that is larger than `REQUEST_SIZE` is sent ahead in parts,
which the server keeps aside until one last request applies them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from attrs import evolve

from tercet.stores._protocol import (
    Append,
    Attributes,
    Batch,
    Consume,
    Create,
    Operation,
    Remember,
    SetAttributes,
    Update,
)

_T = TypeVar("_T")

#: In characters. The room that this leaves is for escapes, and for names that are not ASCII.
REQUEST_SIZE = 40 * 2**20
#: This is less, because Redis serves nobody else while it applies a request.
SHARED_SIZE = 4 * 2**20
#: What is allowed for the names and numbers in one operation, and around one item of a list.
_PER_OPERATION, _PER_ITEM = 1500, 10
#: What is allowed for an attribute's term and punctuation.
_PER_ATTRIBUTE = 50


def size_of(batch: Batch) -> int:
    return sum(map(_size, batch))


def portions(batches: Iterable[Batch]) -> list[list[Batch]]:
    """The batches in order, in lists that each fit in a request or have only one batch."""
    return list(_grouped(batches, size_of, min(SHARED_SIZE, REQUEST_SIZE)))


def parts(batch: Batch) -> Iterator[Batch]:
    """Batches that fit in a request each and, applied in order, do what this one does."""
    return _grouped((piece for op in batch for piece in _pieces(op)), _size, REQUEST_SIZE)


def _pieces(op: Operation) -> Iterator[Operation]:
    match op:
        case Append(run, seq, entries) if entries:
            for some in _grouped(entries, _item_size, REQUEST_SIZE):
                yield Append(run, seq, some)
                seq += len(some)
        case Remember() if op.ids:
            yield from (evolve(op, ids=some) for some in _grouped(op.ids, _item_size, REQUEST_SIZE))
        case _:
            yield op


def _grouped(items: Iterable[_T], size: Callable[[_T], int], most: int) -> Iterator[list[_T]]:
    group: list[_T] = []
    total = 0
    for item in items:
        more = size(item)
        if group and total + more > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += more
    if group:
        yield group


def _item_size(text: str) -> int:
    return len(text) + _PER_ITEM


def _attributes_size(attributes: Attributes) -> int:
    return sum(len(name) + len(str(value)) + _PER_ATTRIBUTE for name, value in attributes.items())


def _size(op: Operation) -> int:
    match op:
        case Append(entries=texts) | Remember(ids=texts):
            size = sum(map(len, texts)) + _PER_ITEM * len(texts)
        case Update():
            size = len(op.detail)
        case Create():
            size = len(op.row.detail) + _attributes_size(op.row.attributes) + _PER_OPERATION
        case SetAttributes():
            size = _attributes_size(op.attributes)
        case Consume():
            size = _PER_ITEM * len(op.numbers)
        case _:
            size = len(getattr(op, "text", None) or "")
    return size + _PER_OPERATION

"""What the stores' searches for runs have in common.

An attribute is indexed by its *term*, a digest of its name and value. Lists are in order of
creation, which an index of ids or of times is not. So such an index is divided into *blocks*
of runs that were created one after another. A list goes through the blocks, newest first, with one
probe for each, and never sorts more than one block's runs.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Unpack

from tercet.stores._protocol import Attribute, Attributes, Filters, Lane, RunRow, Status

#: A run's block is its number without this many low bits. Stored indexes depend on it.
BLOCK_BITS = 10

_EVERY_STATUS = frozenset(Status)


class Search(NamedTuple):
    """`Filters` as a store applies them. None is no filter."""

    statuses: frozenset[Status]
    workflow: str | None
    key: str | None
    parent: str | None
    prefix: str | None
    since: float | None
    until: float | None
    #: A run must have one term from each of these.
    terms: Sequence[Collection[str]]

    @property
    def is_counted(self) -> bool:
        """Whether it filters by status and workflow alone, so that `Store.counts` has its count."""
        others = (self.key, self.parent, self.prefix, self.since, self.until)
        return not self.terms and all(each is None for each in others)

    def matches(self, row: RunRow, terms: Collection[str]) -> bool:
        """`terms` are those of the row's attributes."""
        return (
            row.status in self.statuses
            and self.workflow in (None, row.lane.workflow)
            and self.key in (None, row.key)
            and self.parent in (None, row.parent)
            and row.id.startswith(self.prefix or "")
            and (self.since is None or self.since <= row.created)
            and (self.until is None or row.created < self.until)
            and all(any(term in terms for term in wanted) for wanted in self.terms)
        )

    def total(self, counts: Mapping[tuple[Lane, Status], int]) -> int:
        """How many of the counted runs have the workflow and one of the statuses."""
        return sum(
            count
            for (lane, status), count in counts.items()
            if status in self.statuses and self.workflow in (None, lane.workflow)
        )


def search_for(**filters: Unpack[Filters]) -> Search:
    if unknown := filters.keys() - Filters.__optional_keys__:
        raise TypeError(f"Runs cannot be filtered by {', '.join(sorted(unknown))}")
    statuses = filters.get("statuses")
    terms = [[term] for term in terms_of(filters.get("attributes") or {})]
    return Search(
        _EVERY_STATUS if statuses is None else frozenset(statuses),
        filters.get("workflow"),
        filters.get("key"),
        filters.get("parent"),
        filters.get("prefix") or None,
        filters.get("since"),
        filters.get("until"),
        [*terms, *filters.get("terms", ())],
    )


def terms_of(attributes: Attributes) -> list[str]:
    return [term_of(name, value) for name, value in attributes.items()]


def term_of(name: str, value: Attribute) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return hashlib.sha256(json.dumps([name, value]).encode()).hexdigest()[:32]


def dump_attributes(attributes: Attributes) -> str | None:
    return json.dumps(dict(attributes), separators=(",", ":")) if attributes else None


def load_attributes(text: str | None) -> Attributes:
    return json.loads(text) if text else {}

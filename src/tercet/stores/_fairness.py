"""How a claim gets past the backlogs that it has been told to postpone, whatever their size.

A store indexes the ready runs of each level by `RunRow.fair_key`, so it finds the first run with
each key in one probe. A run that has had an owner is indexed under the empty key.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Collection, Sequence
from typing import Generic, NamedTuple, TypeVar

L = TypeVar("L")

#: A claim looks at this many keys in a level. If there are more, each claim looks at other ones.
MOST_KEYS = 100


class Turn(NamedTuple, Generic[L]):
    """Take up to `most` due runs from those with this level and key, earliest first."""

    level: L
    fair_key: str
    most: int


def turns(
    levels: Sequence[tuple[int, L]],
    keys_in: Callable[[L, str], Sequence[tuple[str, float]]],
    postponed: Collection[str],
    now: float,
    limit: int,
) -> list[Turn[L]]:
    """Divide `limit` among the keys that are not postponed, at the highest priority that has any.

    `levels` are those with due runs, each after its priority. `keys_in(level, start)` gives up to
    `MOST_KEYS` keys in order, from `start` on, each with its earliest `wake_at`.
    """
    if not postponed or limit <= 0:
        return []
    chance = random.Random(now)
    by_priority = sorted(levels, key=lambda each: -each[0])
    for _, peers in itertools.groupby(by_priority, lambda each: each[0]):
        due = []
        for _, level in peers:
            keys = keys_in(level, "")
            if len(keys) == MOST_KEYS:
                # Keys are digests in hex.
                start = chance.randbytes(8).hex()
                keys = [*dict([*keys[:1], *keys_in(level, start), *keys]).items()][:MOST_KEYS]
            due += [(level, key) for key, at in keys if at <= now and key not in postponed]
        if due := chance.sample(due, min(limit, len(due))):
            return [Turn(level, key, limit // len(due)) for level, key in due]
    return []

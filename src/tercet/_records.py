"""`attrs.frozen` and `attrs.evolve`, for the records that are made at every step.

A frozen class takes several times as long to make as another, since each field has to be set past
its own guard. These classes are therefore frozen only as far as mypy knows.
"""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING

import attrs

if TYPE_CHECKING:
    from attrs import evolve, frozen
else:

    def frozen(cls=None, *, eq=True, **options):
        return attrs.define(cls, eq=eq, unsafe_hash=eq or None, **options)

    @functools.cache
    def _fields_of(cls):
        return operator.attrgetter(*attrs.fields_dict(cls))

    def evolve(record, **changes):
        """For a class with several fields, all of which its constructor takes by position."""
        clone = type(record)(*_fields_of(type(record))(record))
        for name in changes:
            setattr(clone, name, changes[name])
        return clone


__all__ = ["evolve", "frozen"]

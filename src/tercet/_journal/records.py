"""Converts tercet's own attrs records to and from JSON text.

Any user's value in a record has been dumped already. Fields that have their default value are left
out. Reading checks types strictly, so that damaged data is noticed here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import cattrs

from tercet._errors import CodecError, JournalError
from tercet._journal import codec

T = TypeVar("T")


def _strictly(value: object, kind: type) -> object:
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise TypeError(f"expected {kind.__name__}")
    return value


_converter = cattrs.Converter(omit_if_default=True, forbid_extra_keys=True)
_converter.register_unstructure_hook_func(lambda kind: kind is Any, lambda data: data)
for _kind in (str, int, float, bool):
    _converter.register_structure_hook(_kind, _strictly)
_unstructure_hook: Callable[[type], Any] = functools.cache(_converter.get_unstructure_hook)


def dump_record(record: object) -> str:
    fields = _unstructure_hook(type(record))(record)
    return codec.to_text(fields) if fields else ""


def load_record(text: str, kind: type[T], what: str) -> T:
    try:
        return _converter.structure(codec.from_text(text or "{}"), kind)
    except cattrs.BaseValidationError as error:
        raise JournalError(f"{what} is damaged: {cattrs.transform_error(error)[0]}") from None
    except (CodecError, TypeError, AttributeError) as error:
        raise JournalError(f"{what} is damaged: {error}") from None

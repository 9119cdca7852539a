"""Reading signatures and annotations alike on each version of Python.

From 3.14 an annotation is evaluated when it is read, and may name what only a type checker can see.
Here such a name comes back as a forward reference, as if it had been quoted.
"""

from __future__ import annotations

import inspect
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

    def annotations_of(cls: type) -> dict[str, Any]:
        return inspect.get_annotations(cls, format=Format.FORWARDREF)

else:
    signature_of = inspect.signature
    annotations_of = inspect.get_annotations


def evaluate(
    annotation: Any,
    namespace: dict[str, Any],
    names: dict[str, Any] | None = None,
    *,
    include_extras: bool = False,
) -> Any:
    """One annotation's value, so that one which cannot be resolved spoils no other."""
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, namespace, names, include_extras=include_extras)["it"]

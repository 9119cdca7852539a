"""Reading signatures and annotations alike on each version of Python.

From 3.14 an annotation is evaluated when it is read, and may name what only a type checker can see.
Here such a name comes back as a forward reference, as if it had been quoted.
"""

from __future__ import annotations

import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

    def annotations_of(owner: Callable[..., Any]) -> dict[str, Any]:
        return inspect.get_annotations(owner, format=Format.FORWARDREF)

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


def resolve(annotation: Any, module: str, names: dict[str, Any]) -> Any:
    """An annotation's value in a module, or the annotation as it is if it cannot be resolved."""
    space = getattr(sys.modules.get(module), "__dict__", {})
    try:
        return evaluate(annotation, space, names, include_extras=True)
    except Exception:
        return annotation


def field_annotations(cls: type) -> Iterator[tuple[type, str, Any]]:
    """Each annotation in a class and its bases, bases first: the class, the name and the value."""
    for base in reversed(cls.__mro__):
        for name, annotation in annotations_of(base).items():
            yield base, name, resolve(annotation, base.__module__, {base.__name__: base})

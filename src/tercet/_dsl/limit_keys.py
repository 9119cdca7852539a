"""Calling a `Limit`'s key function, with the same result however the call spelled its arguments."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from inspect import BoundArguments, Parameter
from typing import Any

from tercet._dsl.options import Limit
from tercet._errors import UsageError
from tercet._reflection import signature_of


def keys_of(given: Limit | Sequence[Limit], call: BoundArguments) -> dict[Limit, str]:
    """Each limit's key for this call of a task or a workflow."""
    keys = {}
    for limit in (given,) if isinstance(given, Limit) else given:
        try:
            keys[limit] = "" if limit.key is None else str(_call(limit.key, call))
        except Exception as error:
            raise UsageError(
                f"The key of Limit({limit.name!r}) raised {type(error).__name__}: {error}. It is "
                f"given the call's own arguments: {', '.join(call.signature.parameters) or 'none'}."
            ) from error
    return keys


def _call(key: Callable[..., Any], given: BoundArguments) -> Any:
    if isinstance(key, type | operator.attrgetter | operator.itemgetter) or inspect.isbuiltin(key):
        # Such as `str`, which does not say what it takes.
        return key(*given.args, **given.kwargs)
    call = given.signature.bind(*given.args, **given.kwargs)
    call.apply_defaults()
    offered = [it for it in call.signature.parameters.values() if _takes_a_position(it)]
    values = {it.name: call.arguments[it.name] for it in offered} | call.kwargs

    own = signature_of(key).parameters
    kinds = {it.kind for it in own.values()}
    positional = [name for name, it in own.items() if _takes_a_position(it)]
    keywords = {
        name: value
        for name, value in values.items()
        if name not in positional and (name in own or Parameter.VAR_KEYWORD in kinds)
    }
    count = len(positional)
    if Parameter.VAR_POSITIONAL in kinds:
        count = len(call.args)
    elif (positional or keywords) and all(name in values for name in positional):
        return key(*(values[name] for name in positional), **keywords)
    elif Parameter.VAR_KEYWORD not in kinds:
        # Only arguments with defaults may be left out, so that a misspelled name is an error.
        count = max(count, sum(it.default is it.empty for it in offered))
    return key(*call.args[:count], **keywords)


def _takes_a_position(parameter: Parameter) -> bool:
    return parameter.kind <= Parameter.POSITIONAL_OR_KEYWORD

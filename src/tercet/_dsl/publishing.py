"""What a run tells others about itself: the attributes that it is found by, and its status."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

from tercet._dsl.context import CURRENT, Publish
from tercet._dsl.options import checked_name
from tercet._dsl.signatures import dump
from tercet._errors import InvalidArgument, LimitExceeded
from tercet._limits import limits

Attribute: TypeAlias = str | int | float | bool
#: Larger whole numbers do not survive JSON in a browser.
_LARGEST_INTEGER = 2**53


def checked_attributes(attributes: object, may_remove: bool = False) -> dict[str, Any]:
    """A copy of `attributes`, with plain values. With `may_remove`, a value may be None."""
    if not isinstance(attributes, Mapping):
        raise InvalidArgument(f"attributes must be a dict; got {attributes!r:.80}")
    check_attribute_count(len(attributes))
    for name in attributes:
        if "=" in checked_name(name, "an attribute's name"):
            raise InvalidArgument(f"an attribute's name cannot have '=' in it; got {name!r}")
    return {
        str.__str__(name): None if value is None and may_remove else _checked_value(name, value)
        for name, value in attributes.items()
    }


def check_attribute_count(count: int) -> None:
    if count > limits.attributes:
        raise LimitExceeded(
            f"A run may have {limits.attributes} attributes (limits.attributes), not {count}."
        )


def _checked_value(name: str, value: object) -> Attribute:
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        if len(value) > limits.name_length:
            raise LimitExceeded(
                f"The attribute {name!r} has {len(value)} characters, and limits.name_length is "
                f"{limits.name_length}."
            )
        if value.isprintable():
            return str.__str__(value)
    elif isinstance(value, int):
        if abs(value) <= _LARGEST_INTEGER:
            return int(value)
        raise InvalidArgument(f"The attribute {name!r} is beyond 2**53. Pass it as a string.")
    elif isinstance(value, float) and math.isfinite(value):
        return float(value)
    raise InvalidArgument(
        f"The attribute {name!r} must be printable text, a finite number or a bool; got "
        f"{value!r:.80}"
    )


def readings_of(word: str) -> list[Attribute]:
    """What an attribute's value, as a person types it, may mean.

    A number or a bool may also be meant as text. One in double quotes is only text.
    """
    with contextlib.suppress(ValueError):
        value = json.loads(word)
        if type(value) is str:
            return [value]
        is_number = isinstance(value, int | float) and abs(value) <= _LARGEST_INTEGER
        if is_number and json.dumps(value) == word:
            return [value, word]
    return [word]


def set_attributes(attributes: Mapping[str, Attribute | None]) -> None:
    """Add to or change the attributes of the current run, by which `Client.list` finds it.

    Call it from a workflow or a task. It does not block. Outside any run, it does nothing. A retry
    or a fork undoes what workflow code set after the point that it goes back to.

    Args:
        attributes: The values to set, as for `Client.start`. None removes an attribute, and those
            that are not named keep their values.

    Raises:
        InvalidArgument: A name or a value is not acceptable.
        LimitExceeded: A value is too long, or there are too many. If only their total with the
            run's other attributes is over `limits.attributes`, the run is held.

    Example::

        @tercet.workflow
        async def order() -> None:
            tercet.set_attributes({"stage": "paid"})

        async with tercet.open_engine("runs.db") as engine:
            await engine.run(order, attributes={"tenant": "acme"})
            assert await engine.count(attributes={"tenant": "acme", "stage": "paid"}) == 1
    """
    changes = checked_attributes(attributes, may_remove=True)
    if (context := CURRENT.get()) is not None:
        context.notify(Publish({"attributes": changes}))


def publish_status(value: object) -> None:
    """Make `value` what `Run.published_status` returns, in place of any earlier value.

    Reading it needs no worker, and works after the run has ended. This call works in the same
    places as `set_attributes`, and is undone in the same way.

    Raises:
        CodecError: The value cannot be stored.

    Example::

        @tercet.workflow
        async def upload() -> None:
            tercet.publish_status({"sent": 3, "of": 3})

        async with tercet.open_engine("runs.db") as engine:
            run = await engine.start(upload)
            await run.result()
            assert await run.published_status() == {"sent": 3, "of": 3}
    """
    if (context := CURRENT.get()) is not None:
        context.notify(Publish({"status": dump(value, Any, "the published status")}))

"""What stands in, inside an exception, for a value that could not be stored or rebuilt."""

from collections.abc import Callable
from typing import Any

from ._views import preview
from ._wire import MAX_INT, Json, dump_text, expect, from_text, load_text, to_text, untag

_TEXT_LENGTH = 2000


class Unstored:
    """Prints as the original did, and keeps its public integers, such as a `status_code`."""

    def __init__(self, data: Json) -> None:
        self._source = to_text(data)
        tag, payload = untag(data)
        if tag == "~unstored":
            name, shown, text, numbers = expect(payload, list)
            self._name, self._repr, self._str = load_text(name), load_text(shown), load_text(text)
            vars(self).update(_public_integers(expect(numbers, dict)))
        else:
            self._name = "value"
            self._repr = self._str = preview(data, _TEXT_LENGTH)

    def __repr__(self) -> str:
        return self._repr

    def __str__(self) -> str:
        return self._str

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(
            f"this {self._name} could not be stored with its exception, so it has no {name!r}; "
            "read it inside the task, or call tercet.register_type"
        )


def dump_unstored(value: Any) -> Json:
    if type(value) is Unstored:
        return from_text(value._source)
    try:
        # Strings are left out: a client held by an exception may hold its API key.
        numbers = _public_integers(vars(value))
    except Exception:
        numbers = {}
    shown, text = (dump_text(safe_text(show, value)[:_TEXT_LENGTH]) for show in (repr, str))
    return {"~unstored": [type(value).__name__, shown, text, numbers]}


def safe_text(show: Callable[[Any], str], value: Any) -> str:
    try:
        return str.__str__(show(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def _public_integers(state: dict[str, Any]) -> dict[str, int]:
    return {
        name: item
        for name, item in state.items()
        if type(item) in (int, bool) and abs(item) <= MAX_INT
        if name.isidentifier() and not name.startswith("_")
    }

"""Storing JSON as its difference from JSON that the reader already has.

An agent's result holds the whole conversation, most of which the caller passed in. Storing each
turn's result whole would take space in proportion to the square of the number of turns.
"""

from __future__ import annotations

import json
from typing import Any

from tercet._journal.codec import Json


def difference(old: Json, new: Json) -> Json:
    """What `restore` needs, besides `old`, to give `new`."""
    if type(old) is dict and type(new) is dict:
        return {"dict": {key: difference(old.get(key), value) for key, value in new.items()}}
    if type(old) is not list or type(new) is not list:
        return {"value": new}
    texts = [json.dumps(item) for item in old]
    places = {text: place for place, text in reversed(list(enumerate(texts)))}
    # Each piece is the start and end of a slice of `old`, or one new item.
    pieces: list[Any] = []
    for item in new:
        text, last = json.dumps(item), pieces[-1] if pieces else None
        if type(last) is list and texts[last[1] : last[1] + 1] == [text]:
            last[1] += 1
        elif text in places:
            pieces.append([places[text], places[text] + 1])
        else:
            pieces.append({"value": item})
    return {"list": pieces}


def restore(old: Json, delta: Json) -> Json:
    if "dict" in delta:
        return {key: restore(old.get(key), each) for key, each in delta["dict"].items()}
    if "value" in delta:
        return delta["value"]
    return [
        item
        for piece in delta["list"]
        for item in (old[slice(*piece)] if type(piece) is list else [piece["value"]])
    ]

"""A run's open questions as the inspector's forms need them, and the values that it has refused.

A sender checks a value only against a description of its type. The checks in the class itself, such
as a `__post_init__`, are made when the run reads the value, so their verdict comes later.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from tercet._engine import extension
from tercet._engine.extension import ANSWERS, Outline
from tercet._journal import codec
from tercet._journal.codec import Json
from tercet._journal.entries import Entry, Kind
from tercet._journal.payloads import RejectedMessage
from tercet.server._replies import shown
from tercet.stores._protocol import Page

#: What the codec and pydantic say around a reason, which is of no use to someone at a form.
_NOISE = re.compile(
    r"^expected \S+, found dict: (ValueError: |ValidationError: \d+ validation errors? for .*\n)?"
    r"| \[type=.*\]$|\n +For further information visit .*",
    re.MULTILINE,
)
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


class Refusal(NamedTuple):
    seq: int
    #: Empty if a node refused the answer to its `interrupt`, and asked again in this entry.
    channel: str
    value: Json
    message: str

    def dump(self) -> Json:
        return self._asdict() | {"value": shown(codec.plain(self.value))}


def refusals_in(entries: Iterable[Entry]) -> Iterable[Refusal]:
    for entry in entries:
        match entry.kind, entry.data:
            case Kind.REJECTED, data:
                channel, value, reason, _ = RejectedMessage(*data)
                message = _NOISE.sub("", reason).replace("\n  ", ": ")
                yield Refusal(entry.seq, channel, value, message)
            case Kind.RETURNED, {"interrupt": _, "refused": str(message)}:
                yield Refusal(entry.seq, "", None, message)


def open_questions(page: Page, outline: Outline, refusals: list[Refusal]) -> list[Json]:
    """Each question that the run has yet to read an answer to.

    `asked` tells a question from an earlier one with the same id, and `is_answered` says whether an
    answer is in the run's inbox.
    """
    row, shapes = page.row, extension.question_shapes(page.row)
    unanswered = {each["id"] for each in extension.summarize(row, page.messages)["questions"]}
    steps = {step.question: step for step in outline.open_steps()}
    latest = {each.channel or each.seq: each for each in refusals}
    found = []
    for question in extension.summarize(row)["questions"]:
        id, payload = question["id"], question["payload"]
        step, shape = steps.get(id), shapes[id]
        seq = step.seq if step else 0
        refusal = latest.get(ANSWERS + id) or latest.get(seq)
        # A graph's interrupt is the same question, even if a restart or a refusal opens it again.
        is_interrupt = row.in_series and step is not None and step.parent is None
        if type(payload) is dict and payload.keys() == {"value", "response_schema"}:
            payload, schema, is_interrupt = payload["value"], payload["response_schema"], True
            shape = shape or _shape_of(schema, schema)
        found.append(
            {
                "id": id,
                "payload": shown(payload),
                "shape": shape,
                "asked": 0 if is_interrupt else seq,
                "is_answered": id not in unanswered,
                "refusal": refusal.dump() if refusal and refusal.seq >= seq else None,
            }
        )
    return found


def _shape_of(schema: Json, root: Json, depth: int = 0) -> Json:
    """The codec's description of the type in a JSON schema, as far as a form needs it."""

    def part(each: Json) -> Json:
        return _shape_of(each, root, depth + 1)

    match schema if depth < 8 else None:
        case {"$ref": str(path)} if type(root.get("$defs")) is dict:
            return part(root["$defs"].get(path.rpartition("/")[2]))
        case {"enum": list(values)}:
            return {"kind": "literal", "name": "choice", "values": values}
        case {"anyOf": [{"type": "number"}, {"type": "string", "pattern": _}]}:
            return {"kind": "stdlib", "name": "Decimal", "tag": "~decimal"}
        case {"anyOf": list(options)}:
            shapes = [part(each) for each in options]
            name = " | ".join(map(codec.describe_shape, shapes))
            return {"kind": "union", "name": name, "of": shapes}
        case {"properties": dict(fields)}:
            shapes_by_name = {name: part(each) for name, each in fields.items()}
            shape = {"kind": "keys", "name": str(schema.get("title", "object"))}
            return shape | {"fields": shapes_by_name, "required": schema.get("required", [])}
        case {"type": "array", "items": items}:
            return {"kind": "list", "name": "list", "of": [part(items)]}
        case {"type": str(name)}:
            return _SCALARS.get(name)
    return None

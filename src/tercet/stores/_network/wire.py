"""Operations and rows as the JSON that a server's procedures take and give.

Fields keep their names, and one that is None is left out. Times and cursors travel as strings,
because JSON has no infinity and Lua would round them.
"""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from tercet.stores._network.pool import Failure
from tercet.stores._protocol import (
    LIVE,
    WORK,
    Append,
    Attributes,
    Batch,
    Consume,
    Create,
    ExpectHead,
    ExpectMail,
    Fence,
    Lane,
    Lease,
    Move,
    Post,
    Publish,
    Put,
    Remember,
    Retire,
    RunRow,
    SetAttributes,
    Status,
    Take,
    Trim,
    Update,
)
from tercet.stores._search import Search, dump_attributes, load_attributes, terms_of

Json: TypeAlias = dict[str, Any]

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

#: PostgreSQL's limit on a notification is 8,000 bytes.
_NOTICE_BYTES = 7000
#: A write that makes more runs due than fit in this has work for every worker.
_WORK_BYTES = 2000


def dumps(arguments: Mapping[str, object]) -> bytes:
    try:
        return _encode(_present(arguments)).encode()
    except UnicodeEncodeError as error:
        cause = f"a store cannot hold {error.object[error.start]!r} in a name"
    raise Failure(cause, transient=False)


def _present(fields: Mapping[str, object]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def time(seconds: float | None) -> str | None:
    return None if seconds is None else repr(float(seconds))


@functools.lru_cache(1024)
def dump_lane(lane: Lane) -> str:
    # A lane with no version must have the same text as it had before lanes had versions.
    return _encode(lane if lane.version else lane[:3])


@functools.lru_cache(1024)
def load_lane(text: str) -> Lane:
    return Lane(*json.loads(text))


def _dump_row(row: RunRow) -> Json:
    return {
        "id": row.id,
        "lane": dump_lane(row.lane),
        "workflow": row.lane.workflow,
        "group": row.group,
        "fingerprint": row.fingerprint,
        "created": time(row.created),
        "updated": time(row.updated),
        "key": row.key,
        "parent": row.parent,
        "status": row.status,
        "wake_at": time(row.wake_at),
        "owner": row.owner,
        "epoch": row.epoch,
        "crashes": row.crashes,
        "mail": row.mail,
        "seen": row.seen,
        "detail": row.detail,
        "priority": row.priority,
        "fair_key": row.fair_key,
        **_dump_attributes(row.attributes),
    }


def _dump_attributes(attributes: Attributes) -> Json:
    return {"attributes": dump_attributes(attributes), "terms": terms_of(attributes) or None}


def dump_search(search: Search) -> Json:
    return search._asdict() | {
        "statuses": list(search.statuses),
        "since": time(search.since),
        "until": time(search.until),
        "terms": [list(terms) for terms in search.terms],
    }


def load_row(row: Json) -> RunRow:
    wake_at = row.get("wake_at")
    return RunRow(
        id=row["id"],
        lane=load_lane(row["lane"]),
        group=row["group"],
        fingerprint=row["fingerprint"],
        created=float(row["created"]),
        updated=float(row["updated"]),
        key=row.get("key"),
        parent=row.get("parent"),
        status=Status(row["status"]),
        wake_at=None if wake_at is None else float(wake_at),
        owner=row.get("owner"),
        epoch=row["epoch"],
        crashes=row["crashes"],
        mail=row["mail"],
        seen=row["seen"],
        detail=row["detail"],
        priority=row["priority"],
        attributes=load_attributes(row.get("attributes")),
        fair_key=row.get("fair_key", ""),
        number=row["n"],
    )


def dump_batch(batch: Batch, touched: set[str]) -> Json:
    """Also adds to `touched` the runs that the batch would change.

    `leases` holds the batch's net effect on each worker (false: retired), to be applied last.
    `undo` marks a batch that can be refused after it has written. Most cannot, and they are
    spared the cost of a savepoint.
    """
    ops: list[Json] = []
    leases: dict[str, float | bool] = {}
    present: set[str] = set()
    wrote = undo = False
    for op in batch:
        refuses, writes = False, True
        fields: Json
        match op:
            case Fence():
                fields = {"run": op.run, "owner": op.owner, "epoch": op.epoch}
                refuses, writes = True, False
            case Append():
                fields = {"run": op.run, "seq": op.seq, "entries": list(op.entries)}
            case Lease():
                leases[op.worker] = op.seconds
                continue
            case Create():
                fields = {"run": op.row.id, "row": _present(_dump_row(op.row))}
                refuses = True
            case ExpectMail():
                fields = {"run": op.run, "mail": op.mail}
                refuses, writes = True, False
            case Update():
                fields = {
                    "run": op.run,
                    "status": op.status,
                    "at": time(op.at),
                    "detail": op.detail,
                    "seen": op.seen,
                    "crashes": op.crashes,
                    "release": op.release,
                    "wake_at": time(op.wake_at),
                }
            case Take():
                fields = {"run": op.run, "owner": op.owner}
            case Move():
                fields = {"run": op.run, "lane": dump_lane(op.lane)}
            case SetAttributes():
                fields = {"run": op.run, **_dump_attributes(op.attributes)}
            case Publish():
                fields = {"run": op.run, "cursor": str(op.cursor), "text": op.text}
            case Post():
                fields = {
                    "run": op.run,
                    "text": op.text,
                    "at": time(op.at),
                    "dedupe": op.dedupe,
                    "mode": op.mode,
                    "most": op.most,
                }
                refuses = op.mode != "lenient"
            case Remember():
                fields = {"run": op.run, "ids": list(op.ids)}
            case Consume():
                fields = {"run": op.run, "numbers": list(op.numbers)}
            case ExpectHead():
                fields = {"key": op.key, "head": op.run}
                refuses, writes = True, False
            case Trim():
                fields = {"run": op.run, "seq": op.seq}
            case Put():
                fields = {"name": op.name, "text": op.text, "version": op.version, "under": op.run}
                fields["first"] = op.first_version
                refuses = op.version is not None
                if op.run is not None:
                    touched.add(op.run)
            case Retire():
                leases[op.worker] = False
                fields = {"worker": op.worker}
            case _:
                raise TypeError(f"{op!r} is not an operation")
        run = fields.get("run")
        # A run may be missing, unless an earlier operation would have been refused for that.
        if run is not None and run not in present and fields.get("mode") != "lenient":
            refuses = True
            present.add(run)
        undo |= wrote and refuses
        wrote |= writes
        if writes and run is not None:
            touched.add(run)
        fields["op"] = type(op).__name__
        ops.append(_present(fields))
    return _present({"ops": ops, "leases": leases or None, "undo": undo or None})


def work_topics(batches: Iterable[Batch]) -> list[str]:
    """What to report if these make work: `WORK`, and the runs that may be due, if they are few."""
    runs: set[str] = set()
    for op in itertools.chain(*batches):
        match op:
            case Create(RunRow(id=run, owner=None)) | Post(run=run):
                runs.add(run)
            case Update(run=run, release=True) if op.status in LIVE:
                runs.add(run)
    return [WORK, *runs] if len(json.dumps([*runs])) < _WORK_BYTES else [WORK]


def dump_notices(touched: set[str]) -> list[str]:
    """The ids as JSON lists, each small enough to be one notification."""

    def split(ids: Sequence[str]) -> list[str]:
        if len(text := json.dumps(ids)) <= _NOTICE_BYTES:
            return [text]
        half = len(ids) // 2
        return split(ids[:half]) + split(ids[half:]) if half else ["null"]

    return split(list(touched)) if touched else []

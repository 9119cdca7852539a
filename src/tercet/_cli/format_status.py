"""Runs and their events in words: why one is where it is, and what would move it on."""

from __future__ import annotations

import re
import time
from typing import Any

from tercet import Event
from tercet._cli import store_options, terminal
from tercet._cli.exits import OUTCOMES, Exit, in_commands
from tercet._cli.terminal import Line, Part
from tercet._engine.extension import plain_event, read_summaries, reporting_damage
from tercet._errors import JournalError
from tercet._journal.commands import REQUESTS
from tercet.stores._protocol import LIVE, Store

Summary = dict[str, Any]

#: A run that has been due for this many seconds is reported as taken by no worker.
_UNCLAIMED_AFTER = 2.0
#: The most descendants of a run that are looked at.
MAX_DESCENDANTS = 200
#: The channel on which a graph's turn takes requests from its callers. It is not for people.
GRAPH_CONTROL = "__graph__"
_INTERNAL_FRAME = re.compile(r'  File ".*[/\\]((tercet|trio|anyio)[/\\](_\w+|graph)|outcome)[/\\]')


def label(kind: str, name: str, preview: str) -> str:
    """A call, in a few words."""
    match kind:
        case "task":
            return f"{name}({preview})"
        case "wait":
            return "listen for calls" if name in (REQUESTS, GRAPH_CONTROL) else f"wait for {name}"
        case "ask":
            return f"ask {preview}"
        case "send":
            return f"send {preview} on {name}"
        case "workflow" | "spawn":
            return f"{kind} {name}({preview})"
    return f"{kind} {name}".rstrip()


def live_descendants(store: Store, run_id: str) -> list[Summary]:
    rows = store.runs(parent=run_id, statuses=LIVE, limit=MAX_DESCENDANTS)
    for row in rows:
        if len(rows) < MAX_DESCENDANTS:
            rows += store.runs(parent=row.id, statuses=LIVE, limit=MAX_DESCENDANTS - len(rows))
    return read_summaries(store, rows)


def awaited_caller(run: Summary, now: float) -> str | None:
    """If a graph's turn has work to do that no worker may do, says why and what to do."""
    is_due = run["status"] == "pending" or (run["due"] is not None and run["due"] <= now)
    if not (run["needs_caller"] and is_due) or run["cancelling"] or run["status"] == "held":
        return None
    why = "its last one left" if run["needs_caller"] == "left" else "its context is not stored"
    return f"waits for a caller, since {why}: call the graph with None as its input"


def is_unclaimed(run: Summary, now: float) -> bool:
    if run["status"] == "held" or run["due"] is None or run["behind"] or awaited_caller(run, now):
        return False
    return bool(max(run["due"], run["updated"]) < now - _UNCLAIMED_AFTER)


def headline(error: Any) -> str:
    if type(error) is not dict:
        return terminal.brief(error)
    return f"{error.get('type')}: {error.get('message') or ''}".removesuffix(": ")


def why(run: Summary, now: float) -> str:
    """One line on what the run waits for, or how it ended."""
    if "damaged" in run:
        return f"damaged: {run['damaged']}"
    match run["status"]:
        case "completed":
            return "" if run["result"] is None else f"returned {terminal.brief(run['result'])}"
        case "failed" | "held":
            return headline(run["error"] or run["held"]).partition("\n")[0]
        case "cancelled":
            return "its deadline passed" if run["missed_deadline"] else ""
    words = ["cancelling"] if run["cancelling"] else []
    if (run["not_before"] or 0) > now:
        words.append(f"begins {terminal.relative(run['not_before'], now)}")
    if run["behind"]:
        words.append(f"behind {run['behind']}, which has the same key")
    if is_unclaimed(run, now):
        since = terminal.duration(now - max(run["due"], run["updated"]))
        cause = f": {run['unserved']}" if run["unserved"] else ""
        return "; ".join([*words, f"due for {since}, and no worker has taken it{cause}"])
    if run["unserved"] and run["pinned"] and run["version"]:
        words.append(run["unserved"])
    words += [f"asks {terminal.brief(each['payload'], 80)}" for each in run["questions"][:3]]
    if caller := awaited_caller(run, now):
        words.append(caller)
    if waits := [
        each for each in run["waits"] if not each.startswith(("an answer to ", GRAPH_CONTROL))
    ]:
        words.append(f"waits for {', '.join(waits)}")
    if run["until"] and run["until"] != run["deadline"]:
        words.append(f"wakes {terminal.relative(run['until'], now)}")
    if run["deadline"]:
        words.append(f"deadline {terminal.relative(run['deadline'], now)}")
    if run["status"] == "running":
        last = terminal.relative(run["active"] or run["updated"], now)
        words.append(f"on worker {run['worker']}, last entry {last}")
    return "; ".join(words)


def channels_awaited(run: Summary) -> list[str]:
    names = []
    for wait in run["waits"]:
        if not wait.startswith(("an answer to ", "room on ", "a retry of ", "the limit ")):
            for part in wait.replace(" and ", " or ").split(" or "):
                number, on, name = part.partition(" on ")
                names.append(name if on and number.isdigit() else part)
    return [name for name in dict.fromkeys(names) if name not in ("time", "child", GRAPH_CONTROL)]


def needed_inputs(run: Summary) -> list[tuple[str, str]]:
    """For each thing that the run needs from a person: what it is, and the command to give it."""
    needs = []
    for each in run["questions"]:
        typed = f" ({each['type']})" if each["type"] != "Any" else ""
        line = store_options.command("answer", run["id"], each["id"], "VALUE")
        needs.append((f"Answer {terminal.brief(each['payload'], 2000)}{typed}", line))
    for name in channels_awaited(run):
        if name in run["unread"] and run["due"] is not None and run["due"] <= time.time():
            # The run has a message on this channel that it has not read yet.
            continue
        kind = run.get("channels", {}).get(name, "Any")
        typed = f" ({kind})" if kind != "Any" else ""
        needs.append(
            (f"Send on {name}{typed}", store_options.command("send", run["id"], name, "VALUE"))
        )
    return needs


def suggestions(needs: list[tuple[str, str]]) -> list[Line]:
    return [line for what, how in needs for line in (f"{what}:", [(f"  {how}", "bold")])]


def error_lines(error: Any, indent: str = "") -> list[Line]:
    """An error as `codec.plain` gives it: what, where, and then its members and its cause."""
    first, *rest = in_commands(headline(error)).split("\n")
    lines: list[Line] = [[(indent + first, "red")], *(indent + line for line in rest)]
    if type(error) is not dict:
        return lines
    for frame in re.split(r"(?m)^(?=  File )", str(error.get("traceback") or "")):
        if not _INTERNAL_FRAME.match(frame):
            lines += [[(indent + line, "dim")] for line in frame.splitlines()]
    for field in ("notes", "members"):
        for each in error[field] if type(error.get(field)) is list else ():
            lines += [f"{indent}  {each}"] if field == "notes" else error_lines(each, indent + "  ")
    if error.get("cause"):
        lines += [f"{indent}caused by", *error_lines(error["cause"], indent)]
    return lines


def tell_outcome(run: Summary) -> Exit:
    """Say what went wrong with a run that a command has waited for, if anything did."""
    if "damaged" in run:
        raise JournalError(run["damaged"])
    status = run["status"]
    if status in OUTCOMES:
        cause = ", because its deadline passed" if run["missed_deadline"] else ""
        verb = "" if status == "failed" else "is " if status == "held" else "was "
        terminal.tell([f"Run {run['id']} {verb}", terminal.status(status), cause])
    if problem := run["error"] or run["held"]:
        again = (
            "Once the cause is mended, this lets it go on",
            store_options.command("retry", run["id"]),
        )
        terminal.tell(*error_lines(problem), *suggestions([again]))
    return OUTCOMES.get(status, Exit.OK)


def event_data(event: Event, run_id: str) -> dict[str, Any]:
    with reporting_damage(run_id):
        return plain_event(event)


def event_lines(event: dict[str, Any]) -> list[Line]:
    kind, data, task = str(event["kind"]), event["data"], str(event["task"] or "")
    if kind == "emit":
        label: list[Part] = [(f"{task}: ", "dim")] if task else []
        text = data if type(data) is str else terminal.to_json(data)
        return [[*label, line] for line in text.splitlines() or [""]]
    about = data if type(data) is dict else {}
    if kind == "question":
        said = f"{about.get('id')}: {terminal.brief(about.get('payload'), 2000)}"
        return [[("question ", "yellow"), said]]
    if kind == "retry":
        return [[(f"{task} will make attempt {event['attempt']}", "yellow"), f": {about['error']}"]]
    subject, _, verb = kind.partition("_")
    if subject not in ("task", "run"):
        return [[(f"{kind} ", "dim"), terminal.to_json(data)]]
    cause = f": {about['error']}" if "error" in about else ""
    return [[(f"{task or subject} {verb}", terminal.STYLES.get(verb, "dim")), cause]]

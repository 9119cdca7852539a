"""The page that `tercet show` prints: the run, its tree of calls, and what to do next."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from tercet._cli import format_status, run_options, store_options, terminal
from tercet._cli.format_status import Summary
from tercet._cli.terminal import Line, Part, duration
from tercet._engine.extension import DEFAULT_QUEUE, worker_queue
from tercet._journal import codec
from tercet._journal.entries import Entry, Kind, Origin

Node = dict[str, Any]

_SIGNS = {
    "running": "▶",
    "waiting": "…",
    "retrying": "↻",
    "completed": "✓",
    "failed": "✗",
    "cancelled": "-",
}
#: Of a long list of finished calls, this many are shown at its start, and at its end.
_HEAD, _TAIL = 3, 10
_MARKS = 8


def header(run: Summary, now: float) -> list[Line]:
    reason = "" if run["status"] in ("completed", "failed", "held") else format_status.why(run, now)
    title: list[Part] = [(run["id"], "bold"), "  ", terminal.status(run["status"]), "  ", reason]
    match run["args"]:
        case [None, {"turn": dict(turn)}] if run["key"]:
            # It is text if the state has a hidden key of this name.
            given = turn["input"] if type(turn.get("input")) is list else ()
        case given:
            pass
    arguments = [terminal.brief(each) for each in given]
    arguments += [f"{name}={terminal.brief(each)}" for name, each in run["kwargs"].items()]
    created, started, ended = run["created"], run["started"], run["ended"]
    status = run["published_status"]

    def moment(time: float | None) -> str | None:
        return f"{terminal.moment(time)}, {terminal.relative(time, now)}" if time else None

    facts = {
        "workflow": f"{run['workflow']}({', '.join(arguments)})",
        "created": moment(created),
        "started": started and f"{terminal.moment(started)}, after {duration(started - created)}",
        "ended": ended
        and f"{terminal.moment(ended)}, after {duration(ended - (started or created))}",
        "deadline": moment(run["deadline"]),
        "wakes": run["until"] and terminal.moment(run["until"]),
        "queue": run["queue"] != DEFAULT_QUEUE and run["queue"],
        "version": " then ".join(each["version"] for each in run["versions"][-5:])
        + (" (pinned)" if run["pinned"] else ""),
        "priority": run["priority"] and str(run["priority"]),
        "attributes": run_options.shown(run["attributes"]),
        "published": status is not None and terminal.brief(status, 2000),
        "key": run["key"],
        "parent": run["parent"],
        "crashes": run["crashes"] and f"{run['crashes']} with the same tasks under way",
        "unread": ", ".join(f"{number} on {name}" for name, number in run["unread"].items()),
        "tokens": run["usage"] and f"{_tokens(run['usage'])}, {_model_calls(run['usage'])}",
        "journal": f"last entry #{run['last_entry']}, {terminal.relative(run['active'], now)}",
        "result": run["status"] == "completed" and terminal.brief(run["result"], 2000),
    }
    shown = {name: text for name, text in facts.items() if text}
    width = max(map(len, shown)) + 1
    return [title, *([(f"  {name:{width}}", "dim"), text] for name, text in shown.items())]


def _tokens(usage: dict[str, int]) -> str:
    return f"{usage['input_tokens']:,} in and {usage['output_tokens']:,} out"


def _model_calls(usage: dict[str, int]) -> str:
    return f"{usage['model_calls']:,} model call{'' if usage['model_calls'] == 1 else 's'}"


@attrs.frozen
class Tree:
    now: float
    #: The run's status, since a call that is open is not under way unless the run is.
    status: str
    children: dict[str, Summary]
    #: Whether finished calls are all shown.
    whole: bool

    def lines(self, nodes: Sequence[Node], indent: str = "") -> Iterator[Line]:
        lifted = map(self._collapsed, nodes)
        shown = self._folded([each for each in lifted if self.whole or not _is_internal(each)])
        for node in shown:
            fork, rail = ("└─ ", "   ") if node is shown[-1] else ("├─ ", "│  ")
            guide, below = (indent + fork, "dim"), indent + rail
            if node["kind"] == "fold":
                yield [guide, (f"{node['count']:,} more that finished (--all shows them)", "dim")]
            elif node["kind"] == "branch":
                yield [guide, (f"branch {node['branch']}", "dim")]
            else:
                yield [guide, *self._call(node)]
                for text, style in self._remarks(node):
                    yield [(below + ("│ " if node["calls"] else "  "), "dim"), (text, style)]
            yield from self.lines(node["calls"], below)

    @staticmethod
    def _collapsed(node: Node) -> Node:
        """Replace a branch that has one call with that call, so that it takes one line."""
        if node["kind"] == "branch" and len(node["calls"]) == 1:
            return node["calls"][0] | {"alone": True}  # type: ignore[no-any-return]
        return node

    def _folded(self, nodes: list[Node]) -> list[Node]:
        if self.whole or len(nodes) <= _HEAD + _TAIL + 2:
            return nodes
        shown = nodes[:_HEAD]
        for node in nodes[_HEAD:-_TAIL]:
            if not _is_done(node):
                shown.append(node)
            elif shown[-1]["kind"] == "fold":
                shown[-1]["count"] += 1
            else:
                shown.append({"kind": "fold", "count": 1, "calls": []})
        return shown + nodes[-_TAIL:]

    def _call(self, step: Node) -> list[Part]:
        state, started, failures = step["state"], step["started"], step["failures"]
        if state == "retrying" and failures[-1]["retry_at"] <= self.now:
            state = "running"
        if state == "running" and self.status != "running":
            state = "waiting"
        label = format_status.label(step["kind"], step["name"], step["preview"])
        parts: list[Part] = [(f"{_SIGNS[state]} ", terminal.STYLES[state]), label]
        if step["ended"] is not None:
            word = "cancelled after " if state == "cancelled" else ""
            notes = [word + duration(step["ended"] - started)]
        else:
            parts.append((f"  {duration(self.now - started)} so far", terminal.STYLES[state]))
            notes = []
        if failures:
            notes.append(f"attempt {len(failures) + 1}")
        if state == "retrying":
            notes[-1] += f" {terminal.relative(failures[-1]['retry_at'], self.now)}"
        if usage := step["usage"]:
            notes.append(f"{usage['model']} tokens: {_tokens(usage)}")
        if step.get("alone"):
            notes.append(f"branch {step['branch']}")
        notes.append(f"#{step['seq']}" + (f"-{step['end_seq']}" if step["end_seq"] else ""))
        parts.append((f"  {', '.join(notes)}", "dim"))
        if step["result"] is not None:
            parts.append(f"  → {step['result']}")
        return parts

    def _remarks(self, step: Node) -> Iterator[tuple[str, str]]:
        failures = list(enumerate(step["failures"], 1))
        for number, failure in failures if self.whole else failures[-3:]:
            yield f"attempt {number} failed: {failure['error']}"[:300], "dim"
        if step["error"]:
            yield step["error"][:300], "red"
        if child := self.children.get(step["child"]):
            reason = "" if step["ended"] else format_status.why(child, self.now)
            said = f"run {child['id']} {child['status']}  {reason}"
            yield said, "dim" if step["ended"] else terminal.STYLES[child["status"]]


def _is_internal(node: Node) -> bool:
    return (node["kind"], node.get("name")) == ("wait", format_status.GRAPH_CONTROL)


def _is_done(node: Node) -> bool:
    if node["kind"] == "branch":
        return all(map(_is_done, node["calls"]))
    return node["state"] in ("completed", "cancelled")


def marks(all_marks: Sequence[Node], whole: bool) -> list[Line]:
    shown = all_marks if whole else [each for each in all_marks if each["kind"] != "time"][-_MARKS:]
    return [
        [(f"#{each['seq']}  {terminal.moment(each['at'])}  ", "dim"), each["text"]]
        for each in shown
    ]


def next_steps(run: Summary, below: Sequence[Summary], now: float) -> list[Line]:
    """What a person could do to move the run on. `below` holds its live descendants."""
    run_id, needs = run["id"], []
    queue = worker_queue(run["queue"])
    options = [] if queue == DEFAULT_QUEUE else ["--queue", queue]
    start_one = store_options.command("worker", "FILE.py", *options)
    if run["status"] == "held":
        needs.append(("Once the cause is mended, go on", store_options.command("retry", run_id)))
        needs.append(
            ("Or end it, with no clean-up", store_options.command("cancel", run_id, "--force"))
        )
    elif run["status"] == "failed":
        needs.append(("Try again from the failure", store_options.command("retry", run_id)))
    elif run["behind"]:
        ahead = store_options.command("show", run["behind"])
        needs.append(("It starts after an older run with its key", ahead))
    elif run["unserved"] and run["pinned"] and run["version"]:
        needs.append((f"Start a worker of version {run['version']}", f"{start_one} --drain"))
        needs.append(("Or let any version continue it", store_options.command("unpin", run_id)))
    elif format_status.is_unclaimed(run, now):
        needs.append((f"Start a worker that has the workflow {run['workflow']}", start_one))
    elif run["status"] == "running" and now - run["active"] > 5:
        needs.append((f"If worker {run['worker']} has died, another takes over", start_one))
    if run["status"] != "held":
        needs = format_status.needed_inputs(run) + needs
    for child in below:
        if (
            "damaged" in child
            or child["status"] == "held"
            or format_status.is_unclaimed(child, now)
            or format_status.awaited_caller(child, now)
        ):
            said = f"Its child is stuck ({format_status.why(child, now)})"
            needs.append((said, store_options.command("show", child["id"])))
        else:
            needs += format_status.needed_inputs(child)
    return format_status.suggestions(needs[:20])


def journal(entries: Sequence[Entry]) -> list[Line]:
    rows: list[list[Part]] = [[(each, "dim") for each in ("#", "TIME", "KIND", "CALL", "WHAT")]]
    for entry in entries:
        stamp = time.strftime("%H:%M:%S", time.localtime(entry.now)) + f"{entry.now % 1:.3f}"[1:]
        data = Origin.arguments_in(entry.data) if entry.kind is Kind.CREATED else entry.data
        what = [] if data is None else [codec.preview(data, 100)]
        what += [f"→ {call.id} {call}" for call in entry.calls[:3]]
        what += [f"and {len(entry.calls) - 3} more"] if len(entry.calls) > 3 else []
        rows.append([str(entry.seq), (stamp, "dim"), entry.kind.value, entry.call, "  ".join(what)])
    return terminal.columns(rows)

"""Medians of the samples, as Markdown tables."""

import statistics
from collections import defaultdict

from tests.bench.contenders import CONTENDERS
from tests.bench.workloads import WORKLOADS

_ABOUT = ("workload", "contender", "scale")
_PEERS = {"LangGraph": "langgraph", "DBOS": "dbos"}


class Results(dict):
    """The median of each figure, by workload, contender and scale."""

    def __init__(self, samples):
        groups = defaultdict(list)
        for sample in samples:
            groups[tuple(sample[key] for key in _ABOUT)].append(sample)
        for key, group in groups.items():
            figures = group[0].keys() - _ABOUT
            self[key] = {name: statistics.median(each[name] for each in group) for name in figures}

    def each(self, workload, contender, figure="wall", scale=1):
        """A figure for each step, run or other unit of the workload."""
        figures = self[workload, contender, scale]
        return figures[figure] / (figures["size"] if WORKLOADS[workload].unit else 1)

    def best(self, workload, package, figure="wall"):
        """The figure of the package's best set-up, or None if it had none."""
        names = [name for name in self.entrants(workload) if CONTENDERS[name].package == package]
        return min((self.each(workload, name, figure) for name in names), default=None)

    def entrants(self, workload, scale=1):
        return [name for name in WORKLOADS[workload].contenders if (workload, name, scale) in self]


def _rounded(number):
    return f"{number:,.0f}" if number >= 10 else f"{number:.1f}"


def duration(seconds):
    if seconds < 0.01:
        return f"{_rounded(seconds * 1e6)} µs"
    return f"{_rounded(seconds * 1e3)} ms" if seconds < 10 else f"{seconds:.1f} s"


def _amount(count):
    if count < 1e6:
        return f"{_rounded(count / 1e3)} KB" if count >= 1e3 else f"{count:.0f} B"
    return f"{_rounded(count / 1e6)} MB"


#: The figures that only some workloads have.
_OTHERS = {
    "delay": lambda seconds: f"median delay {duration(seconds)}",
    "held": lambda count: f"{_amount(count)} above an empty engine",
    "opening": lambda seconds: f"opens in {duration(seconds)}",
    "idle": lambda share: f"idles at {share:.2%} of a core",
}


def _others(figures):
    return [show(figures[name]) for name, show in _OTHERS.items() if name in figures]


def progress(sample):
    times = [f"{name} {duration(sample[name])}" for name in ("wall", "cpu") if name in sample]
    about = f"{sample['workload']} {sample['size']} {sample['contender']}"
    return f"{about}: {', '.join(times + _others(sample))}"


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _races(results):
    for name, workload in WORKLOADS.items():
        if len(workload.contenders) == 1:
            continue
        title = workload.title + (f", a {workload.unit}" if workload.unit else "")
        for contender in results.entrants(name):
            figures = results[name, contender, 1]
            times = [duration(results.each(name, contender, each)) for each in ("wall", "cpu")]
            stored = _amount(figures["bytes"]) if name in ("chat", "turns") else ""
            yield [title, CONTENDERS[contender].title, *times, stored]
            title = ""


def _ratios(results):
    for name, workload in WORKLOADS.items():
        row = []
        for own in ("workflow", "graph"):
            for peer in _PEERS.values():
                theirs = own in results.entrants(name) and results.best(name, peer)
                row.append(_rounded(theirs / results.each(name, own)) if theirs else "")
        if any(row):
            yield [workload.title, *row]


def _growth(results):
    for name, workload in WORKLOADS.items():
        for contender in results.entrants(name, 10) if workload.unit else ():
            row = [workload.title, contender]
            for figure, show in (("wall", duration), ("memory", _amount)):
                pair = [results.each(name, contender, figure, scale) for scale in (1, 10)]
                row.append(" → ".join(map(show, pair)))
            yield row


def _own_figures(results):
    for (name, contender, scale), figures in results.items():
        workload = WORKLOADS[name]
        if len(workload.contenders) > 1:
            continue
        words = _others(figures)
        if workload.unit:
            words.insert(0, f"{1 / results.each(name, contender, scale=scale):,.0f} a second")
        title = workload.title + (", times ten" if scale > 1 else "")
        yield [title, "; ".join(words) or duration(figures["wall"])]


def tables(results):
    pairs = [f"{own} against {peer}" for own in ("Workflow", "Graph") for peer in _PEERS]
    parts = [
        _table(["Times faster", *pairs], list(_ratios(results))),
        _table(["Workload", "Contender", "Wall", "CPU", "Stored"], list(_races(results))),
        _table(["Workload", "As a", "Time each", "Peak memory each"], list(_growth(results))),
        _table(["Workload", "Result"], list(_own_figures(results))),
    ]
    return "\n\n".join(filter(None, parts))

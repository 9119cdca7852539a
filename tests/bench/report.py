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
            self[key]["samples"] = len(group)

    def title(self, workload):
        """The workload's title, with the size at which its first contender ran it."""
        size = self[workload, self.entrants(workload)[0], 1]["size"]
        return WORKLOADS[workload].title.format(size=f"{size:,.0f}")

    def each(self, workload, contender, figure="wall", scale=1):
        """A figure for each step, run or other unit of the workload."""
        figures = self[workload, contender, scale]
        return figures[figure] / (figures["size"] if WORKLOADS[workload].unit else 1)

    def best(self, workload, package, figure="wall"):
        """The figure of the package's best set-up, or None if it had none."""
        names = [name for name in self.entrants(workload) if CONTENDERS[name].package == package]
        return min((self.each(workload, name, figure) for name in names), default=None)

    def first(self, workload, form):
        """tercet's first set-up that is a "workflow" or a "graph", or None if it had none."""
        return next((name for name in self.entrants(workload) if name.startswith(form)), None)

    def entrants(self, workload, scale=1):
        return [name for name in WORKLOADS[workload].contenders if (workload, name, scale) in self]


def _rounded(number):
    return f"{number:,.0f}" if number >= 10 else f"{number:.1f}"


def _ratio(number):
    return _rounded(number) if number >= 1 else f"{number:.2f}"


def duration(seconds):
    if seconds < 0.01:
        return f"{_rounded(seconds * 1e6)} µs"
    return f"{_rounded(seconds * 1e3)} ms" if seconds < 10 else f"{seconds:.1f} s"


def amount(count):
    if count < 1e6:
        return f"{_rounded(count / 1e3)} KB" if count >= 1e3 else f"{count:.0f} B"
    return f"{_rounded(count / 1e6)} MB"


#: The figures that only some workloads have.
_OTHERS = {
    "delay": lambda seconds: f"median delay {duration(seconds)}",
    "held": lambda count: f"{amount(count)} above an empty engine",
    "opening": lambda seconds: f"opens in {duration(seconds)}",
    "idle": lambda share: f"idles at {share:.2%} of a core",
}


def _others(figures):
    return [show(figures[name]) for name, show in _OTHERS.items() if name in figures]


def progress(sample):
    times = [f"{name} {duration(sample[name])}" for name in ("wall", "cpu") if name in sample]
    about = f"{sample['workload']} {sample['size']} {sample['contender']}"
    return f"{about}: {', '.join(times + _others(sample))}"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _races(results):
    for name, workload in WORKLOADS.items():
        entrants = results.entrants(name) if len(workload.contenders) > 1 else []
        for contender in entrants:
            title = results.title(name) + (f", per {workload.unit}" if workload.unit else "")
            figures = results[name, contender, 1]
            yield [
                title if contender == entrants[0] else "",
                CONTENDERS[contender].title,
                *(duration(results.each(name, contender, each)) for each in ("wall", "cpu")),
                amount(figures["bytes"]) if name in ("chat", "turns", "answers") else "",
                str(figures["samples"]),
            ]


def _ratios(results):
    for name in WORKLOADS:
        row = []
        for form in ("workflow", "graph"):
            own = results.first(name, form)
            for peer in _PEERS.values():
                theirs = own and results.best(name, peer)
                row.append(_ratio(theirs / results.each(name, own)) if theirs else "")
        if any(row):
            yield [results.title(name), *row]


def _growth(results):
    for name in WORKLOADS:
        for contender in results.entrants(name, 10):
            if contender in results.entrants(name):
                row = [results.title(name), CONTENDERS[contender].title]
                for figure, show in (("wall", duration), ("memory", amount)):
                    pair = [results.each(name, contender, figure, scale) for scale in (1, 10)]
                    row.append(" → ".join(map(show, pair)))
                yield row


def _own_figures(results):
    for name, workload in WORKLOADS.items():
        for contender in results.entrants(name) if len(workload.contenders) == 1 else ():
            figures = results[name, contender, 1]
            words = _others(figures)
            if workload.unit:
                words.insert(0, f"{1 / results.each(name, contender):,.0f} a second")
            yield [results.title(name), "; ".join(words) or duration(figures["wall"])]


def tables(results):
    """By their names in `page.md`."""
    pairs = [f"{own} against {peer}" for own in ("Workflow", "Graph") for peer in _PEERS]
    races = ["Workload", "Contender", "Wall", "CPU", "Stored", "Samples"]
    growth = ["Workload", "Contender", "Time each", "Peak memory each"]
    return {
        "ratios": table(["Times faster", *pairs], list(_ratios(results))),
        "races": table(races, list(_races(results))),
        "growth": table(growth, list(_growth(results))),
        "messages": table(["Workload", "Result"], list(_own_figures(results))),
    }

"""The headline workloads as one small SVG: a bar for each contender's best set-up."""

from tests.bench.report import duration
from tests.bench.workloads import WORKLOADS

_PANELS = ("chain", "fan_out", "many", "recovery")
_WIDTH, _HEIGHT, _LABELS, _LONGEST = 370, 126, 112, 180


def _bars(results, workload):
    for form in ("workflow", "graph"):
        if name := results.first(workload, form):
            yield f"tercet {form}", results.each(workload, name), "#0b7285"
    for label, package in (("LangGraph", "langgraph"), ("DBOS", "dbos")):
        if seconds := results.best(workload, package):
            yield label, seconds, "#adb5bd"


def _panel(title, bars):
    yield f'<text x="12" y="22" font-weight="bold">{title}</text>'
    slowest = max((seconds for _, seconds, _ in bars), default=1)
    for row, (label, seconds, colour) in enumerate(bars):
        top, length = 34 + 21 * row, max(1, round(_LONGEST * seconds / slowest))
        yield f'<text x="{_LABELS - 6}" y="{top + 12}" text-anchor="end">{label}</text>'
        yield f'<rect x="{_LABELS}" y="{top}" width="{length}" height="15" fill="{colour}"/>'
        yield f'<text x="{_LABELS + length + 6}" y="{top + 12}">{duration(seconds)}</text>'


def draw(results):
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * _WIDTH}" height="{2 * _HEIGHT}" '
        'font-family="sans-serif" font-size="12" fill="#212529">',
        "<title>Wall time of tercet, LangGraph and DBOS on SQLite. Shorter is better.</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for index, workload in enumerate(filter(results.entrants, _PANELS)):
        title = f"{results.title(workload)}: time per {WORKLOADS[workload].unit}"
        lines.append(f'<g transform="translate({index % 2 * _WIDTH} {index // 2 * _HEIGHT})">')
        lines += [*_panel(title, list(_bars(results, workload))), "</g>"]
    return "\n".join([*lines, "</svg>", ""])

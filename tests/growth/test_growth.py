"""The work for each item does not grow with the number of items. Work is counted, not timed.

What is counted is how often each line of tercet runs, since a loop need not call any function. One
line that is quadratic stands out at a few dozen items, long before it shows in the total.
"""

import collections
import os
import sys
from pathlib import Path

import pytest
import trio

import tercet
from tercet.graph import InMemorySaver
from tests.growth import graphs, workflows

SOURCE = str(Path(tercet.__file__).parent)
#: Set `TERCET_GROWTH` to a number to try that many times more items.
SCALE = int(os.environ.get("TERCET_GROWTH", 1))
#: For a few shapes, the files whose work does grow. docs/performance.md gives the reasons.
MAY_GROW = {
    "a_growing_list_of_messages": ("_journal/codec/_long_lists", "_journal/codec/_watching"),
    "laps_of_the_prebuilt_agent": ("graph/_model/copy_on_read", "graph/_agents/"),
    "open_questions": ("_journal/records", "_engine/state/questions", "_engine/client/run"),
    # Finding whether a snapshot is due takes a logarithmic number of looks at the state.
    "answers_to_a_subgraph": ("graph/_threads/stored_state",),
}
IN_CI = {
    "tasks_in_a_nursery",
    "tasks_under_a_limit",
    "workflows_that_a_task_calls",
    "many_senders_on_a_bounded_channel",
    "a_growing_list_of_messages",
    "children_in_branches",
    "children_in_one_wait",
    "sends_with_max_parallel",
    "sends_to_a_subgraph",
}


def lines_for_each_item(shape, count):
    counts = collections.Counter()

    def on_event(frame, event, arg):
        counts[frame.f_code.co_filename, frame.f_lineno] += event == "line"
        return on_event

    def on_call(frame, *_):
        # The machine's clock takes a longer path when a busy computer has made the run late.
        is_counted = SOURCE in frame.f_code.co_filename and frame.f_code.co_name != "current_time"
        return on_event if is_counted else None

    store = InMemorySaver() if shape in graphs.SHAPES else ":memory:"
    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        trio.run(shape, store, count)
    finally:
        sys.settrace(earlier)
    return {line: total / count for line, total in counts.items()}


def growing_lines(shape):
    few, many = (lines_for_each_item(shape, count * SCALE) for count in (10, 40))
    return {
        f"{Path(file).relative_to(SOURCE).as_posix()}:{line}": (few.get((file, line), 0), each)
        for (file, line), each in many.items()
        if each > 2 * few.get((file, line), 0) + 4
    }


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(each, marks=[] if each.__name__ in IN_CI else pytest.mark.slow)
        for each in (*workflows.SHAPES, *graphs.SHAPES)
    ],
)
def test_the_work_for_each_item_stays_flat(shape):
    allowed = MAY_GROW.get(shape.__name__, ())
    assert not {at: it for at, it in growing_lines(shape).items() if not at.startswith(allowed)}

"""What CI leaves out to stay within its time. Without $CI, every test runs in full."""

import collections
import functools
import os
import zlib

from tercet import testing

IS_CI = bool(os.environ.get("CI"))

#: For tests that are not about hash seeds. Each seed takes a process of its own.
check_recovery = functools.partial(testing.check_recovery, hash_seeds=1 if IS_CI else 3)


def left_out(items):
    """The tests that are marked `slow`, and the cases that `sampled` passes over."""
    slow = set()
    # For each test, its cases in groups, within which only the sampled parameters differ.
    tests = collections.defaultdict(lambda: collections.defaultdict(list))
    for item in items:
        if item.get_closest_marker("slow"):
            slow.add(item)
        elif marker := item.get_closest_marker("sampled"):
            values = item.callspec.params
            assert values.keys() >= set(marker.args), f"{item.nodeid} lacks one of {marker.args}"
            others = [values[name] for name in values if name not in (marker.args or values)]
            tests[item.parent.nodeid, item.originalname][tuple(map(id, others))].append(item)
    passed_over = set()
    for (_, name), groups in tests.items():
        # Each test begins with another case, so that the suite as a whole has them all.
        for turn, cases in enumerate(groups.values(), zlib.crc32(name.encode())):
            passed_over |= set(cases) - {cases[turn % len(cases)]}
    return slow | passed_over

"""A tercet graph whose runs are started on one engine, as a workflow's are, with no threads."""

import operator

from tests.bench.contenders import workflows
from tests.bench.contenders.graphs import Library, counter
from tests.bench.workloads import STEPS_A_RUN


async def many(trial):
    app, start = counter(Library(trial), None), {"number": 0, "steps": STEPS_A_RUN}
    return await workflows.many(trial, app, start, operator.itemgetter("number"))

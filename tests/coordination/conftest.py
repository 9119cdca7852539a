import functools

import pytest

import tercet
from tercet.testing import check_recovery


@pytest.fixture(params=["workflow", "task"])
def place(request):
    """Makes a workflow of an async function, which runs as workflow code or as a task's body."""

    def as_task(function):
        body = tercet.task(function, unload=True)

        @functools.wraps(function)
        async def call(*args):
            return await body(*args)

        return tercet.workflow(call, channels=tercet.workflow(function).channels)

    return tercet.workflow if request.param == "workflow" else as_task


@pytest.fixture
def survives(place):
    """The result of a function, which must be the same with a crash after any commit."""

    async def check(function, *args, **options):
        recovery = await check_recovery(place(function), *args, hash_seeds=0, **options)
        assert recovery.crashes > 0
        return recovery.result

    return check

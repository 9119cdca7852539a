"""A body that goes on from checkpoints of its own, and so does not repeat its earlier calls."""

import pytest

import tercet
from tercet import Retry, task
from tercet._dsl.context import CURRENT
from tests.workflows.helpers import calling

pytestmark = pytest.mark.anyio


async def test_each_step_has_its_own_calls_key_and_random_numbers():
    charges, seen = [], []

    @task
    async def charge(cents):
        charges.append(cents)
        return len(charges)

    @task(retry=Retry(initial=0))
    async def body():
        context, attempt = CURRENT.get(), tercet.info().attempt
        context.divide_into_steps(lambda: step)
        earlier = context.results_of("charge")
        for step, cents in [("a", 1), ("b", 5)] if attempt == 1 else [("b", 5), ("c", 5), ("d", 7)]:
            seen.append((step, await charge(cents), tercet.info().idempotency_key, tercet.uuid4()))
        if attempt == 1:
            raise OSError
        return earlier

    async with tercet.open_engine(":memory:") as engine:
        assert await engine.run(calling(body)) == [1, 2]
    assert charges == [1, 5, 5, 7]
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [4, 4, 4, 4]
    assert seen[1] == seen[2]

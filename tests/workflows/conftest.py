"""Async tests here are marked `anyio`, so that each runs with the engine on trio and on asyncio."""

import sys

import pytest

import tercet
from tercet.testing import open_test_engine

# That file is about syntax that older versions lack. `nox -s pythons` runs it.
collect_ignore = ["test_lazy_hints.py"] if sys.version_info < (3, 14) else []


@pytest.fixture(params=["trio", "asyncio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
async def engine():
    """An engine on the real clock."""
    async with tercet.open_engine(":memory:") as engine:
        yield engine


@pytest.fixture
async def fast():
    """An engine whose clock jumps."""
    async with open_test_engine() as engine:
        yield engine

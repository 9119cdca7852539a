import pytest

from tercet.graph import InMemorySaver


@pytest.fixture(params=["independent", "superstep"])
def scheduler(request):
    return request.param


@pytest.fixture
def saver():
    return InMemorySaver()


@pytest.fixture(params=["direct", "saved"])
def maybe_saver(request):
    """A graph must behave alike with a checkpointer and with none."""
    return InMemorySaver() if request.param == "saved" else None


@pytest.fixture(params=["trio", "asyncio"])
def backend(request):
    return request.param


@pytest.fixture
def store(store_url, opened):
    return opened(store_url)

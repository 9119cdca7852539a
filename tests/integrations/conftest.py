import os

import pytest

from tests.support.model_server import NO_TELEMETRY, ModelServer

# Before any test imports a library.
os.environ.update(NO_TELEMETRY)


@pytest.fixture
def server(monkeypatch):
    """A scripted model, which every OpenAI client uses by default. Set its `script`."""
    with ModelServer(None) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of CI, which sets $KILL_EVERY")


def pytest_collection_modifyitems(config, items):
    if "KILL_EVERY" in os.environ:
        slow = [item for item in items if item.get_closest_marker("slow")]
        items[:] = [item for item in items if item not in slow]
        config.hook.pytest_deselected(items=slow)

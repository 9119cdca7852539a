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

import os

import pytest

from tests.support.model_server import NO_TELEMETRY, ModelServer

# Before any test imports a library.
os.environ.update(NO_TELEMETRY)


@pytest.fixture(autouse=True)
def default_store(monkeypatch, tmp_path):
    """Otherwise a test that names no store would write `tercet.db` in the checkout."""
    monkeypatch.setenv("TERCET_STORE", str(tmp_path / "default.db"))


@pytest.fixture
def server(monkeypatch):
    """A scripted model, which every OpenAI client uses by default. Set its `script`."""
    with ModelServer(None) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server

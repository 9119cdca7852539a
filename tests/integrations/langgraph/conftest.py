import openai
import pytest
from langchain_core.tools import tool

import tercet


@pytest.fixture
def model(server):
    # Only the session that runs these checks has it.
    from langchain_openai import ChatOpenAI

    # LangChain's shared client would be closed during a later test, on that test's event loop.
    client = openai.DefaultAsyncHttpxClient()
    return ChatOpenAI(model="small", base_url=server.url, max_retries=0, http_async_client=client)


@pytest.fixture
def charges():
    """The cents and the idempotency key of each call of `charge`."""
    return []


@pytest.fixture
def charge(charges):
    @tool
    def charge(cents: int) -> str:
        """Charge the customer."""
        charges.append((cents, tercet.info().idempotency_key))
        return f"paid {cents}"

    return charge

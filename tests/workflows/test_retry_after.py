"""A retry waits for as long as a server's `Retry-After` header asks."""

import email.message
import email.utils
import time
import urllib.error

import httpx
import pytest

import tercet
from tercet._dsl.options import retry_delay
from tercet.graph import RetryPolicy
from tercet.testing import open_test_engine
from tests.graph.support import graph
from tests.support.model_server import ModelServer, Reply, turns

QUICK = tercet.Retry(initial=1, max_delay=5, jitter=False)
NOON = "Tue, 01 Jan 2030 12:00:00 GMT"


def refusal(**headers):
    request = httpx.Request("GET", "http://127.0.0.1")
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    response = httpx.Response(429, headers=named, request=request)
    return httpx.HTTPStatusError("slow down", request=request, response=response)


@pytest.mark.parametrize(
    ("headers", "delay"),
    [
        ({"Retry_After": "90"}, 90),
        ({"retry_after": " 2.5 "}, 2.5),
        ({"retry_after": "3", "retry_after_ms": "2500"}, 2.5),
        ({"retry_after": "0"}, 1),
        ({"retry_after": "86400"}, 600),
        ({"retry_after": "Tue, 01 Jan 2030 12:02:00 GMT", "date": NOON}, 120),
        ({"retry_after": "Tuesday, 01-Jan-30 12:02:00 GMT", "date": NOON}, 120),
        ({"retry_after": "Tue Jan  1 12:02:00 2030", "date": NOON}, 120),
        ({"retry_after": "Tue, 01 Jan 2030 11:00:00 GMT", "date": NOON}, 1),
        *(({"retry_after": text}, 1) for text in ("", "soon", "-5", "nan", "inf", "9" * 400)),
    ],
)
def test_each_form_of_the_header_is_read(headers, delay):
    assert retry_delay(QUICK, 1, refusal(**headers), "seed") == delay


def test_a_date_alone_is_compared_with_this_clock():
    error = refusal(retry_after=email.utils.formatdate(time.time() + 500, usegmt=True))
    assert 300 < retry_delay(QUICK, 1, error, "seed") <= 500


def test_the_header_is_found_on_the_error_itself_and_on_its_cause():
    headers = email.message.Message()
    headers["Retry-After"] = "30"
    wrapper = RuntimeError("the model failed")
    wrapper.__cause__ = urllib.error.HTTPError("http://127.0.0.1", 503, "busy", headers, None)
    assert retry_delay(QUICK, 1, wrapper, "seed") == 30


def test_the_header_adds_no_attempt_and_can_be_ignored():
    error = refusal(retry_after="90")
    assert retry_delay(QUICK, 3, error, "seed") is None
    assert retry_delay(tercet.Retry(on=KeyError), 1, error, "seed") is None
    assert retry_delay(tercet.Retry(), 1, error, "seed") == 90
    assert retry_delay(tercet.Retry(jitter=False, max_retry_after=0), 1, error, "seed") == 1


def as_task(call):
    @tercet.workflow
    async def job(_):
        await tercet.task(call, retry=QUICK)()

    return job


def as_nested_task(call):
    @tercet.workflow
    async def job(_):
        await tercet.task(lambda: tercet.task(call)(), retry=QUICK)()

    return job


def as_node(call, *more):
    options = {"a": {"retry_policy": [RetryPolicy(), *more]}}
    return graph("> a", options=options, a=lambda state: call()).compile()


def as_node_with_two_policies(call):
    return as_node(call, RetryPolicy(retry_on=KeyError))


@pytest.mark.trio
@pytest.mark.parametrize("build", [as_task, as_nested_task, as_node, as_node_with_two_policies])
async def test_a_real_refusal_delays_the_next_attempt(build):
    times = []

    def call():
        times.append(engine.now())
        body = {"model": "any", "messages": [{"role": "user", "content": "Hello"}]}
        url, headers = f"{server.url}/chat/completions", {"Authorization": "Bearer none"}
        httpx.post(url, json=body, headers=headers, trust_env=False).raise_for_status()

    with ModelServer(turns(Reply("Hello."))) as server:
        server.faults, server.retry_after = [429], 400
        async with open_test_engine() as engine:
            await engine.run(build(call), {})
    first, second = times
    assert 400 <= (second - first).total_seconds() < 600

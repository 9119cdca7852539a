"""`examples/chat_server.py` under real uvicorn, with clients that hang up and servers that die."""

import contextlib
import json
import runpy
import signal
import threading
from http.server import ThreadingHTTPServer
from typing import NamedTuple

import httpx
import pytest

from tests.support.model_server import ModelServer, Reply
from tests.support.processes import ROOT, Script
from tests.support.servers import free_port, wait_until

#: The example as it is, with a mark at each payment and a short lease.
SERVER = f"""
import builtins, functools, runpy
from tercet.graph import CompiledGraph

CompiledGraph.open = functools.partialmethod(CompiledGraph.open, lease=2)
builtins.print = lambda text, **options: mark(text)
runpy.run_path({str(ROOT / "examples" / "chat_server.py")!r}, run_name="__main__")
"""
PAYMENT = "paying ada for order 17"


class Event(NamedTuple):
    kind: str
    data: dict


class Browser:
    """Keeps the text of each turn, and reconnects from the last event's id, as a page would."""

    def __init__(self, port, user):
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            cookies={"user": user},
            headers={"Connection": "close"},
            timeout=60,
            trust_env=False,
        )
        self._last_ids, self._tokens = {}, {}

    def say(self, text):
        return self.http.post("/messages", json={"text": text}).raise_for_status().json()["turn"]

    def answer(self, turn, question, approve):
        body = {"id": question.data["id"], "approve": approve}
        return self.http.post(f"/turns/{turn}/answer", json=body).status_code

    def follow(self, turn, limit=None):
        """Read until the server ends the response, or hang up after `limit` events."""
        headers = {"Last-Event-ID": self._last_ids[turn]} if turn in self._last_ids else {}
        events, fields = [], {}
        with self.http.stream("GET", f"/turns/{turn}/events", headers=headers) as response:
            for line in response.raise_for_status().iter_lines():
                if line:
                    name, _, fields[name] = line.partition(": ")
                elif "event" in fields:
                    events.append(self._receive(turn, fields))
                    fields = {}
                if len(events) == limit:
                    break
        return events

    def _receive(self, turn, fields):
        event = Event(fields["event"], json.loads(fields["data"]))
        tokens = self._tokens.setdefault(turn, [])
        if "id" in fields:
            self._last_ids[turn] = fields["id"]
        if event.kind == "token":
            tokens.append(event.data)
        elif event.kind == "retraction":
            source, number = event.data["source"], int(event.data["number"])
            tokens[:] = [
                it for it in tokens if it["source"] != source or int(it["number"]) <= number
            ]
        return event

    def text(self, turn):
        return "".join(token["text"] for token in self._tokens[turn])

    def transcript(self):
        return [each["content"] for each in self.http.get("/messages").json()["messages"]]


class Shop:
    def __init__(self, folder, env, stack):
        self.script, self._env, self._stack = Script(folder, SERVER), env, stack
        self._port = free_port()
        self.ada, self.bob = self.browser("ada"), self.browser("bob")

    def browser(self, user):
        browser = Browser(self._port, user)
        self._stack.callback(browser.http.close)
        return browser

    def start(self, **env):
        process = self.script.start("--port", self._port, **self._env, **env)
        self._stack.enter_context(process)

        def answers():
            assert process.popen.poll() is None, process.wait().err
            with contextlib.suppress(httpx.TransportError):
                return self.bob.http.get("/messages").is_success

        wait_until(answers, "the server", timeout=90)
        return process

    def refunds(self):
        return [each.read_text() for each in self.script.folder.glob("refunds/*")]


def shop_assistant(request):
    if request.turn:
        return Reply(f" {request.results[-1]}")
    if request.prompt.startswith("Refund"):
        return Reply("Let me see.", [("refund", {"order": int(request.prompt.split()[1])})])
    return Reply(f"Hello, {request.instructions.split()[2]} and welcome.")


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


COMPLETED = Event("end", {"status": "completed"})


@pytest.mark.slow
def test_a_conversation_with_the_stand_in_model_and_a_reader_who_keeps_hanging_up(tmp_path, stack):
    handler = runpy.run_path(str(ROOT / "examples" / "agent_model.py"))["Handler"]
    model = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=model.serve_forever, args=[0.01], daemon=True).start()
    stack.callback(model.shutdown)
    env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1", "OPENAI_API_KEY": ""}
    shop = Shop(tmp_path, env, stack)
    server, ada, bob = shop.start(), shop.ada, shop.bob

    first, second = ada.say("Please refund order 17"), ada.say("And refund 18")
    while (question := ada.follow(first, limit=1)[0]).kind == "token":
        pass
    assert ada.text(first) == "I am sorry about order 17. I'll ask for it to be paid back."
    assert (question.kind, question.data["text"]) == ("question", "Refund order 17?")

    assert bob.answer(first, question, True) == 404
    assert bob.http.get(f"/turns/{first}/events").status_code == 404
    assert shop.browser("eve").http.get("/messages").status_code == 401
    assert ada.http.get(f"/turns/{first}/events", headers={"Last-Event-ID": "x"}).status_code == 400
    assert bob.follow(bob.say("Refund order 17"))[-1] == COMPLETED
    assert bob.transcript()[2] == "That is not one of your orders."
    assert ada.http.get("/messages").json()["turn"] == first
    assert shop.script.marks == []

    assert [ada.answer(first, question, True) for _ in range(2)] == [204, 409]
    assert ada.follow(first)[-1] == COMPLETED
    next_question = ada.follow(second)[-1]
    assert next_question.data["text"] == "Refund order 18?"
    assert ada.answer(second, next_question, False) == 204
    assert ada.follow(second)[-1] == COMPLETED
    said = ada.transcript()
    assert said[::2] == [
        *("Please refund order 17", "Order 17 is refunded."),
        *("And refund 18", "The refund was declined."),
    ]
    assert ada.text(first) + ada.text(second) == "".join(said[1::2])
    assert (shop.script.marks, shop.refunds()) == ([PAYMENT], ["ada 17\n"])

    server.signal(signal.SIGTERM)
    assert "Traceback" not in server.wait().err


def test_nothing_is_lost_or_paid_twice_when_the_model_fails_and_the_server_is_killed(
    tmp_path, stack
):
    model = stack.enter_context(ModelServer(shop_assistant))
    shop = Shop(tmp_path, model.env, stack)
    server, ada = shop.start(), shop.ada

    # The model breaks off in its first reply, and the server dies during the second.
    model.faults += ["drop", "hang"]
    first, second = ada.say("Refund 17"), ada.say("Hi")
    assert [event.kind for event in ada.follow(first, limit=3)] == ["token", "retraction", "token"]
    server.kill()

    # The next server dies in the middle of the payment.
    server = shop.start(SCRIPT_DIES_AT=f"1 {PAYMENT}")
    events = ada.follow(first)
    assert [event.kind for event in events] == ["retraction", *["token"] * 3, "question"]
    with contextlib.suppress(httpx.TransportError):
        ada.answer(first, events[-1], True)
    assert server.wait().code == -signal.SIGKILL

    # The third finishes both turns, though no request asks it to.
    shop.start()
    wait_until(lambda: len(ada.transcript()) == 6, "both turns")
    assert ada.follow(first)[-1] == ada.follow(second)[-1] == COMPLETED
    assert ada.text(first) == "Let me see. Order 17 is refunded."
    assert ada.text(second) == "Hello, ada, and welcome."
    assert [request.prompt for request in model.requests] == ["Refund 17"] * 4 + ["Hi"]
    assert (shop.script.marks, shop.refunds()) == ([PAYMENT] * 2, ["ada 17\n"])

    # A turn that fails for good says so, and the thread takes the next message.
    model.faults.append(400)
    assert ada.follow(ada.say("Hi"))[-1] == Event("end", {"status": "failed"})
    assert ada.follow(ada.say("Hi"))[-1] == COMPLETED

"""A scripted model on loopback, which speaks OpenAI's Chat Completions and Responses protocols.

    script = turns(Reply(calls=[("charge", {"cents": 5})]), Reply("All done."))
    with ModelServer(script) as server:
        server.faults += [429, "cut"]       # What happens to the next two requests.
        client = openai.AsyncOpenAI(base_url=server.url, api_key="none")
        ...
        assert len(server.requests) == 4

A script is a function from a `Request` to a `Reply`. It should have no state, so that a process
that was killed can ask again. As with a real model, each reply has new ids.

A fault is an HTTP status, `None` for no fault, or one of these, which strike in mid-reply:

- "cut": the stream ends in good order, but with no finish reason.
- "drop": the connection is closed.
- "error": the server sends an error inside the stream.
- "hang": nothing more is sent. `server.abandoned` counts the clients that then hang up.
"""

import contextlib
import json
import re
import threading
import time
import uuid
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

#: Turns off the telemetry of each library that the tests run.
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
}
#: The usage that every reply reports.
INPUT_TOKENS, OUTPUT_TOKENS = 11, 7


class Reply(NamedTuple):
    text: str = ""
    #: Each is a tool's name and its arguments.
    calls: Sequence[tuple[str, dict]] = ()
    #: For Chat Completions: a finish reason in place of the usual one, and a refusal.
    finish: str | None = None
    refusal: str | None = None


class Request:
    """A request in either protocol. `body` is its JSON, and `key` the API key."""

    def __init__(self, body, key):
        self.body, self.key = body, key
        items = body.get("messages") or body["input"]
        self.items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        #: The names of the tools on offer.
        self.tools = [each.get("function", each)["name"] for each in body.get("tools") or ()]
        self.instructions = body.get("instructions") or "".join(self._said("system", "developer"))
        #: What the user has said, and the last of it.
        self.prompts = self._said("user")
        self.prompt = self.prompts[-1] if self.prompts else ""
        #: The text of every tool result.
        self.results = [
            _text(item.get("output", item.get("content")))
            for item in self.items
            if item.get("role") == "tool" or item.get("type") == "function_call_output"
        ]
        #: How many replies the model has given since the user last spoke.
        self.turn, was_model = 0, False
        for item in self.items:
            is_model = item.get("role") == "assistant" or item.get("type") == "function_call"
            self.turn = 0 if item.get("role") == "user" else self.turn + (is_model > was_model)
            was_model = is_model

    def _said(self, *roles):
        return [_text(item["content"]) for item in self.items if item.get("role") in roles]


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content


def turns(*replies):
    """A script that gives these replies in order. Each may also be a function of the request."""

    def script(request):
        reply = replies[request.turn]
        return reply(request) if callable(reply) else reply

    return script


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        #: The environment for a process that is to use this server.
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "none", **NO_TELEMETRY}
        self.requests, self.faults = [], []
        #: The `Retry-After` header of an HTTP error, if not None.
        self.retry_after = None
        self.abandoned = 0
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    # Connections stay open between requests, as a real server's do.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # The client may be killed at any moment.
            super().handle()

    def do_POST(self):
        server, size = self.server, int(self.headers["Content-Length"])
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionError
        request = Request(json.loads(data), self.headers["Authorization"].removeprefix("Bearer "))
        with server.lock:
            server.requests.append(request)
            fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return self._send_json(fault, {"error": {"message": f"scripted status {fault}"}})
        try:
            reply = server.script(request)
        except Exception as error:
            return self._send_json(400, {"error": {"message": f"the script raised {error!r}"}})
        is_chat = self.path.endswith("/chat/completions")
        whole, events = (_chat if is_chat else _response)(request.body["model"], reply)
        if request.body.get("stream"):
            self._stream(events, fault, is_chat)
        elif fault is None:
            self._send_json(200, whole)
        else:
            self._break_off(fault)

    def _send_json(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status != 200 and self.server.retry_after is not None:
            self.send_header("Retry-After", str(self.server.retry_after))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, events, fault, is_chat):
        try:
            self._send_events(events, fault, is_chat)
        except ConnectionError:
            if fault != "hang":
                raise
            # The client has gone even before the first events reached it.
            self._break_off(fault)

    def _send_events(self, events, fault, is_chat):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if fault is not None:
            # Up to the first piece of text or of a tool call.
            events = events[: 2 if is_chat else 4]
        if fault == "error":
            error = {"message": "scripted error", "code": "server_error"}
            events.append({"error": error} if is_chat else {"type": "error", **error})
        lines = [json.dumps(event) for event in events] + ["[DONE]"] * (is_chat and not fault)
        for line in lines:
            self._send_chunk(f"data: {line}\n\n".encode())
        if fault in ("drop", "hang"):
            self._break_off(fault)
        else:
            self._send_chunk(b"")

    def _send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _break_off(self, fault):
        self.close_connection = True
        if fault == "hang":
            with contextlib.suppress(ConnectionError):
                self.rfile.read()
            with self.server.lock:
                self.server.abandoned += 1

    def log_message(self, *args):
        pass


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def _words(text):
    return re.findall(r"\s*\S+", text)


def _chat(model, reply):
    """A reply in the Chat Completions protocol: whole, and as the events of a stream."""
    head = {"id": _new_id("chat"), "created": int(time.time()), "model": model}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    functions = [{"name": name, "arguments": json.dumps(given)} for name, given in reply.calls]
    calls = [{"id": _new_id("call"), "type": "function", "function": each} for each in functions]
    finish = reply.finish or ("tool_calls" if calls else "stop")
    message = {"role": "assistant", "content": reply.text or None, "refusal": reply.refusal}
    choice = {"index": 0, "message": message | {"tool_calls": calls or None}}
    whole = head | {"object": "chat.completion", "usage": usage}
    whole["choices"] = [choice | {"finish_reason": finish}]

    deltas = [{"role": "assistant"}, *({"content": word} for word in _words(reply.text))]
    deltas += [{"refusal": word} for word in _words(reply.refusal or "")]
    deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls)]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    head["object"] = "chat.completion.chunk"
    events = [head | {"choices": [each]} for each in choices]
    return whole, [*events, head | {"choices": [], "usage": usage}]


def _response(model, reply):
    """A reply in the Responses protocol: whole, and as the events of a stream."""
    head = {"id": _new_id("resp"), "object": "response", "created_at": int(time.time())}
    head |= {"model": model, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    events = [("created", {"response": head | {"status": "in_progress", "output": []}})]
    output = []
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item = {"id": _new_id("msg"), "type": "message", "role": "assistant", "status": "completed"}
        place = {"output_index": 0, "item_id": item["id"], "content_index": 0, "logprobs": []}
        output.append(item | {"content": [part]})
        events += [
            ("output_item.added", {"output_index": 0, "item": item | {"content": []}}),
            ("content_part.added", place | {"part": part | {"text": ""}}),
            *(("output_text.delta", place | {"delta": word}) for word in _words(reply.text)),
            ("output_text.done", place | {"text": reply.text}),
            ("content_part.done", place | {"part": part}),
            ("output_item.done", {"output_index": 0, "item": output[0]}),
        ]
    for name, given in reply.calls:
        item = {"id": _new_id("fc"), "type": "function_call", "call_id": _new_id("call")}
        item |= {"name": name, "arguments": json.dumps(given), "status": "completed"}
        place = {"output_index": len(output), "item_id": item["id"]}
        output.append(item)
        events += [
            ("output_item.added", place | {"item": item | {"arguments": ""}}),
            ("function_call_arguments.delta", place | {"delta": item["arguments"]}),
            ("output_item.done", place | {"item": item}),
        ]
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    whole = head | {"status": "completed", "output": output, "usage": usage}
    events.append(("completed", {"response": whole}))
    return whole, [
        {"type": f"response.{kind}", "sequence_number": number, **fields}
        for number, (kind, fields) in enumerate(events)
    ]

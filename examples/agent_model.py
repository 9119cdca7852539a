"""A stand-in for a language model, so that agent.py and chat_server.py run without an API key.

It speaks OpenAI's streaming chat protocol on loopback. It is not a model, and follows one of two
plans. For agent.py: list the files, checksum those of equal size, and delete all but the shortest
name of each identical set. For chat_server.py: refund the order that the customer names.
"""

import argparse
import collections
import contextlib
import json
import re
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def alike(files: dict[str, Any]) -> list[list[str]]:
    """The sets of two or more files that have the same value, shortest name first."""
    groups = collections.defaultdict(list)
    for name in sorted(files, key=lambda name: (len(name), name)):
        groups[files[name]].append(name)
    return [names for names in groups.values() if len(names) > 1]


def tidy(messages: list[dict[str, Any]]) -> tuple[str, str, list[str]]:
    """What to say, which tool to call, and on which paths."""
    calls = {call["id"]: call["function"] for m in messages for call in m.get("tool_calls", ())}
    seen: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for message in messages:
        if message["role"] == "tool":
            call = calls[message["tool_call_id"]]
            seen[call["name"]][json.loads(call["arguments"])["path"]] = message["content"]

    if outcomes := seen["delete_file"]:
        lines = [
            f"I deleted {name}." if result == "Deleted." else f"I kept {name}. {result}"
            for name, result in outcomes.items()
        ]
        return " ".join([*lines, "Nothing else was touched."]), "", []
    if copies := alike(seen["checksum"]):
        lines = [f"{name} is identical to {first}." for first, *rest in copies for name in rest]
        text = " ".join([*lines, "I'll keep the originals and ask you about each copy."])
        return text, "delete_file", [name for _, *rest in copies for name in rest]
    if not seen["list_files"]:
        return "I'll start by looking at what is in the folder.", "list_files", ["."]
    listing = seen["list_files"]["."]
    if listing.startswith("Error"):
        return f"I can't read the folder. {listing}", "", []
    sizes = json.loads(listing)
    suspects = [name for names in alike(sizes) for name in names]
    if suspects and not seen["checksum"]:
        text = (
            f"There are {len(sizes)} files, and {len(suspects)} of them share a size with another. "
            "That proves nothing yet, so I'll compare their checksums, all at once."
        )
        return text, "checksum", suspects
    return "No two files are the same, so there is nothing to delete.", "", []


def serve_customer(messages: list[dict[str, Any]]) -> tuple[str, str, list[int]]:
    """What to say, which tool to call, and on which orders."""
    last = messages[-1]
    if last["role"] == "tool":
        return f"{last['content']} Is there anything else that I can do for you?", "", []
    if order := re.search(r"refund\D*(\d{1,9})", last["content"], re.IGNORECASE):
        text = f"I am sorry about order {order[1]}. I'll ask for it to be paid back."
        return text, "refund", [int(order[1])]
    return "I am only a stand-in for a model. Try asking me to refund order 17.", "", []


def deltas(request: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str | None]]:
    messages = request["messages"]
    is_shop = any(each["function"]["name"] == "refund" for each in request.get("tools", ()))
    text, tool, values = serve_customer(messages) if is_shop else tidy(messages)
    yield {"role": "assistant", "content": ""}, None
    for word in re.findall(r"\s*\S+", text):
        yield {"content": word}, None
    for index, value in enumerate(values):
        call = {"index": index, "id": f"call_{len(messages)}_{index}", "type": "function"}
        yield {"tool_calls": [call | {"function": {"name": tool, "arguments": ""}}]}, None
        for piece in re.findall(".{1,12}", json.dumps({"order" if is_shop else "path": value})):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}, None
    yield {}, "tool_calls" if values else "stop"


class Handler(BaseHTTPRequestHandler):
    delay = 0.0

    def do_POST(self) -> None:
        if self.path != "/v1/chat/completions":
            return self.send_error(404)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"asked to continue {len(request['messages'])} messages", flush=True)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        head = {"id": "stand-in", "object": "chat.completion.chunk", "created": int(time.time())}
        with contextlib.suppress(ConnectionError):  # The agent may be killed in mid-sentence.
            for delta, finish in deltas(request):
                choice = {"index": 0, "delta": delta, "finish_reason": finish}
                chunk = head | {"model": request["model"], "choices": [choice]}
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
                time.sleep(self.delay)
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A stand-in model for the examples.")
    parser.add_argument("--port", type=int, default=8400)
    parser.add_argument("--delay", type=float, default=0.12, help="seconds between tokens")
    options = parser.parse_args()
    Handler.delay = options.delay
    with ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server:
        print(f"listening on http://127.0.0.1:{server.server_port}/v1", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()

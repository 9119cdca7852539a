"""An MCP server over stdio with one tool, which logs each call to the file named in `argv`.

It speaks the protocol itself, since importing the `mcp` package would take a second.
"""

import json
import sys

SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "stock", "version": "1"}}
        return {"result": about | {"protocolVersion": "2025-06-18"}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": "stock", "inputSchema": SCHEMA}]}}
    if method == "tools/call":
        item = params["arguments"]["item"]
        with open(sys.argv[1], "a", encoding="utf-8") as log:
            print(f"stock {item}", file=log)
        return {"result": {"content": [{"type": "text", "text": f"3 of {item}"}]}}
    return {"error": {"code": -32601, "message": "no such method"}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

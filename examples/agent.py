"""A durable agent that tidies a folder, and asks before it deletes anything.

    python examples/agent_model.py &      # or set OPENAI_API_KEY, and perhaps OPENAI_BASE_URL
    python examples/agent.py FOLDER

Kill it at any point and run it again: no finished model call or tool is repeated. Answer its
question in the inspector (`tercet serve examples/agent.py`), now or next week.
"""

import argparse
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import openai
import trio

import tercet
from tercet.integrations import IncompleteReply, is_transient

Message = dict[str, Any]


@tercet.workflow
async def agent(folder: str, goal: str, model: str) -> str:
    messages: list[Message] = [{"role": "user", "content": goal}]
    for _ in range(20):
        reply = await think(model, messages)
        if "tool_calls" not in reply:
            return str(reply["content"])
        results = await tercet.gather(*(use_tool(folder, call) for call in reply["tool_calls"]))
        messages += [reply, *results]
    raise RuntimeError("the model had not finished after 20 turns")


async def use_tool(folder: str, call: Message) -> Message:
    name = call["function"]["name"]
    try:
        tool, path = TOOLS[name], json.loads(call["function"]["arguments"])["path"]
        if tool is delete_file and not await tercet.ask(f"Delete {path} for good?", type=bool):
            result = "The user said no."
        else:
            result = await tool(folder, path)
    except (OSError, LookupError, TypeError, ValueError) as error:
        result = f"Error: {error!r}"  # The model can often put its own mistake right.
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


# Tasks do the I/O. Each result is stored, and a `def` task runs in a thread.


class NoAnswer(Exception):
    """The model refused, or was stopped before it had finished."""


@tercet.task(retry=tercet.Retry(attempts=5, on=is_transient), timeout=300)
async def think(model: str, messages: list[Any]) -> Message:
    async with (
        connect() as client,
        client.chat.completions.stream(model=model, messages=messages, tools=SCHEMAS) as stream,
    ):
        has_begun = False
        async for event in stream:
            has_begun = True
            if event.type == "content.delta":
                tercet.emit(event.delta)
        choices = stream.current_completion_snapshot.choices if has_begun else []
    # The client takes a stream that was cut short for one that has ended.
    if not choices or not choices[0].finish_reason:
        raise IncompleteReply("The model's reply was cut short.")
    message, reason = choices[0].message, choices[0].finish_reason
    if message.refusal:
        raise NoAnswer(f"The model refused: {message.refusal}")
    if reason in ("length", "content_filter"):
        raise NoAnswer(f"The model's reply was stopped, for the reason {reason!r}.")
    calls = [
        call.model_dump(include={"id": True, "type": True, "function": {"name", "arguments"}})
        for call in message.tool_calls or ()
    ]
    reply: Message = {"role": "assistant", "content": message.content or ""}
    return reply | {"tool_calls": calls} if calls else reply


@tercet.task
def list_files(folder: str, path: str) -> str:
    """List the files in a directory ("." for the top), with their sizes in bytes."""
    files = sorted(each for each in inside(folder, path).iterdir() if each.is_file())
    return json.dumps({str(Path(path, each.name)): each.stat().st_size for each in files})


@tercet.task
def checksum(folder: str, path: str) -> str:
    """The SHA-256 of a file."""
    with inside(folder, path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@tercet.task
def delete_file(folder: str, path: str) -> str:
    """Delete a file. The user is asked first."""
    inside(folder, path).unlink(missing_ok=True)  # A task cut short by a crash runs again.
    return "Deleted."


def inside(folder: str, path: str) -> Path:
    # With links refused, the file that is deleted is the one that the user was asked about.
    target = Path(os.path.normpath(Path(folder, path)))
    if target.resolve() != target or not target.is_relative_to(folder):
        raise PermissionError(f"{path} is a link, or is outside the folder")
    return target


TOOLS = {tool.name: tool for tool in (list_files, checksum, delete_file)}
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
SCHEMAS: list[Any] = [
    {
        "type": "function",
        "function": {"name": name, "description": tool.__doc__, "parameters": PATH},
    }
    for name, tool in TOOLS.items()
]


def connect() -> openai.AsyncOpenAI:
    """With neither a key nor an endpoint set, talk to agent_model.py."""
    key = os.environ.get("OPENAI_API_KEY")
    url = os.environ.get("OPENAI_BASE_URL") or (None if key else "http://127.0.0.1:8400/v1")
    return openai.AsyncOpenAI(base_url=url, api_key=key or "none", max_retries=0)


async def main(folder: Path, goal: str, model: str, run_id: str) -> None:
    async with tercet.open_engine() as engine:
        run = await engine.start(agent, str(folder.resolve()), goal, model, run_id=run_id)
        async with run.stream() as events:
            async for event in events:
                if event.kind == "emit":
                    print(event.data, end="", flush=True)
                elif event.kind == "question":
                    question = f"tercet answer {run.id} {event.data['id']} true"
                    print(f"\n? {event.data['payload']}  ({question})", flush=True)
                elif event.kind in ("task_started", "task_resumed", "retry"):
                    print(
                        f"\n[{event.kind.removeprefix('task_')} {event.task}] ", end="", flush=True
                    )
        print()
        await run.result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Tidy a folder, asking before each deletion.")
    parser.add_argument("folder", type=lambda name: Path(name).expanduser())
    parser.add_argument("--goal", default="Find duplicate files, and delete the extra copies.")
    parser.add_argument("--model", default="gpt-4o-mini")
    parser.add_argument("--run-id", default="tidy", help="the same id resumes the same run")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    try:
        trio.run(main, options.folder, options.goal, options.model, options.run_id)
    except tercet.RunConflict as error:
        parser.error(str(error))
    except NoAnswer as error:
        sys.exit(f"{error} To ask again, run `tercet retry {options.run_id}` and then this.")
    except (openai.APIError, IncompleteReply) as error:
        advice = f"Then `tercet retry {options.run_id}`, and run this again."
        sys.exit(f"{error} Start agent_model.py, or check the endpoint and key. {advice}")
    except KeyboardInterrupt:
        sys.exit("\nStopped. Run the same command to go on.")

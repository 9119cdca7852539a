"""Pins every public name, signature, command-line flag and route in `public_api.txt`.

Programs written against a release keep working, so a line there may only be added, or gain optional
parameters. `python -m tests.test_public_api` rewrites the file.
"""

import enum
import importlib
import inspect
from pathlib import Path

import click

import tercet
from tercet._cli import main
from tercet.server import create_app

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = [
    "tercet",
    "tercet.callbacks",
    "tercet.checkpoint",
    "tercet.func",
    "tercet.functional",
    "tercet.graph",
    "tercet.integrations",
    "tercet.server",
    "tercet.store.base",
    "tercet.store.memory",
    "tercet.store.postgres",
    "tercet.store.postgres.aio",
    "tercet.store.redis",
    "tercet.store.redis.aio",
    "tercet.store.sqlite",
    "tercet.store.sqlite.aio",
    "tercet.stores",
    "tercet.stores.encrypted",
    "tercet.stores.postgres",
    "tercet.stores.redis",
    "tercet.testing",
    # A name that is also in a module above is pinned there, and here only as an alias.
    "tercet.cache.base",
    "tercet.cache.memory",
    "tercet.cache.redis",
    "tercet.cache.sqlite",
    "tercet.checkpoint.base",
    "tercet.checkpoint.memory",
    "tercet.checkpoint.postgres",
    "tercet.checkpoint.postgres.aio",
    "tercet.checkpoint.redis",
    "tercet.checkpoint.redis.aio",
    "tercet.checkpoint.sqlite",
    "tercet.checkpoint.sqlite.aio",
    "tercet.config",
    "tercet.constants",
    "tercet.errors",
    "tercet.graph.message",
    "tercet.graph.state",
    "tercet.managed",
    "tercet.prebuilt",
    "tercet.prebuilt.chat_agent_executor",
    "tercet.prebuilt.interrupt",
    "tercet.prebuilt.tool_node",
    "tercet.runtime",
    "tercet.types",
]
#: Only tercet makes these, so their constructors are not public.
HANDED_OUT = {"Child", "Client", "CompiledGraph", "Engine", "Entry", "Event", "Info", "Question"}
HANDED_OUT |= {"Ready", "Recovery", "Replay", "Run", "Task", "TestEngine", "Workflow"}
HANDED_OUT |= {"AsyncTurn", "Chunk", "ThreadInfo", "Turn"}
HANDED_OUT |= {"BulkResult", "RunList"}
HANDED_OUT |= {"DurableAgent", "DurableGraph"}
HANDED_OUT |= {"BlockingClient", "BlockingRun", "BlockingStream"}


def parameters(function):
    def shown(parameter):
        plain = isinstance(parameter.default, str | int | float | tuple | None)
        default = parameter.default if plain or parameter.default is parameter.empty else ...
        return parameter.replace(annotation=parameter.empty, default=default)

    signature = inspect.signature(function)
    kept = [shown(each) for each in signature.parameters.values()]
    text = str(signature.replace(parameters=kept, return_annotation=signature.empty))
    return text.replace("Ellipsis", "...")


def describe(name, value):
    if inspect.isfunction(inspect.unwrap(value)):
        yield f"{name}{parameters(value)}{' async' * inspect.iscoroutinefunction(value)}"
    elif not inspect.isclass(value):
        yield name
    elif issubclass(value, BaseException):
        yield f"{name} < {', '.join(base.__name__ for base in value.__bases__)}"
    elif issubclass(value, enum.Enum):
        yield f"{name} = {', '.join(each.value for each in value)}"
    else:
        made = value.__name__ not in HANDED_OUT and inspect.isfunction(value.__init__)
        yield name + (parameters(value) if made else "")
        # A store's methods are the contract between it and the engine, which may change.
        ours = [each for each in value.__mro__ if each.__module__.startswith("tercet")]
        members = {} if name.startswith("tercet.stores") else {m for c in ours for m in vars(c)}
        if value in (tercet.BlockingClient, tercet.BlockingRun):
            # `tests/engine/blocking` holds these to the members of `Client` and `Run`.
            members = {}
        for member in sorted(each for each in members if not each.startswith("_")):
            yield from describe(f"{name}.{member}", getattr(value, member))


def public_api():
    seen = {}
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if callable(value) and seen.setdefault(id(value), path) != path:
                yield f"{path} is {seen[id(value)]}"
            else:
                yield from describe(path, value)
    yield from (f"task option {name}" for name in tercet._dsl.tasks.TaskOptions.__annotations__)
    context = click.Context(main)
    for name in main.list_commands(context):
        options = main.get_command(context, name).params
        flags = sorted(flag for each in options for flag in each.opts if flag.startswith("-"))
        yield f"$ tercet {name} {' '.join(flags)}"
    app = create_app(lambda: None)
    for route in app.routes:
        yield f"{' '.join(sorted(getattr(route, 'methods', ())))} {route.path}".strip()


def test_the_public_api_is_as_pinned():
    assert list(public_api()) == PINNED.read_text("utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in public_api()), "utf-8")

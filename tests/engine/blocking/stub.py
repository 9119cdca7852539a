"""Writes the type stub of the blocking client from the source of `Client` and `Run`.

Run `python -m tests.engine.blocking.stub` after changing one of their public methods.
"""

import ast
import inspect
import re
import sys
from pathlib import Path

import tercet
from tercet._engine.blocking import handles
from tercet._engine.blocking.mirror import takes_timeout

PATH = Path(handles.__file__).with_suffix(".pyi")
TEMPLATE = '''\
# Written by `python -m tests.engine.blocking.stub`. Do not edit.
# fmt: off
# ruff: noqa
import builtins
from typing import Generic, ParamSpec, Self, TypeVar, TypeVarTuple
{imports}

R = TypeVar("R")
{variables}

class BlockingClient:
    """{client_doc}"""
    def __init__(self, session: Session) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
{client}

class BlockingRun(Generic[R]):
    """{run_doc}"""
{run}
'''


class Stub:
    def __init__(self):
        self.imports = {
            "from tercet._dsl.options import Duration",
            "from tercet._engine.blocking.mirror import BlockingStream",
            "from tercet._engine.blocking.session import Session",
        }
        self.variables = set()

    def members(self, cls):
        lines = []
        for base in reversed(cls.__mro__):
            if base.__module__.startswith("tercet"):
                tree = ast.parse(inspect.getsource(sys.modules[base.__module__]))
                (found,) = (n for n in tree.body if getattr(n, "name", "") == base.__name__)
                for node in found.body:
                    for line in self.member(cls, node, found):
                        lines.append(f"    {line}")
                        self.import_for(line, tree, base.__module__)
        return "\n".join(lines)

    def member(self, cls, node, parent):
        name = getattr(node, "name", "_")
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            yield f"{node.target.id}: {ast.unparse(node.annotation)}"
        if name.startswith("_"):
            return
        kept = [ast.unparse(each) for each in node.decorator_list]
        kept = [each for each in kept if each in ("overload", "property")]
        if not kept and sum(getattr(each, "name", "") == name for each in parent.body) > 1:
            return
        # Nothing may come between the two halves of a `ParamSpec`.
        is_open = "P.kwargs" not in ast.unparse(node.args)
        if "property" not in kept and is_open and takes_timeout(getattr(cls, name)):
            node.args.kwonlyargs.append(ast.arg("timeout", ast.Name("Duration | None")))
            node.args.kw_defaults.append(ast.Constant(None))
        node.args.defaults = [ast.Constant(...) for _ in node.args.defaults]
        node.args.kw_defaults = [each and ast.Constant(...) for each in node.args.kw_defaults]
        line = f"def {name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}: ..."
        line = re.sub(r"contextlib.AbstractAsyncContextManager\[\w+\]", "BlockingStream", line)
        yield from (f"@{each}" for each in kept)
        yield re.sub(r"\bRun\[", "BlockingRun[", line)

    def import_for(self, line, tree, module):
        """Import each name in the line from where the async class's module has it."""
        source = line.removeprefix("@") if line.startswith("@") else line
        used = {n.id for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Name)}
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                names = used & {each.name for each in node.names}
                self.imports |= {f"from {node.module} import {name}" for name in names}
            elif isinstance(node, ast.Import):
                names = used & {each.name for each in node.names} - {"builtins"}
                self.imports |= {f"import {name}" for name in names}
        for node in tree.body:
            target = getattr(node, "targets", [getattr(node, "target", node)])[0]
            name = getattr(target, "id", getattr(target, "name", None))
            if name in used - {"R"}:
                if re.match(r"\w+ = (TypeVar|ParamSpec)", text := ast.unparse(node)):
                    self.variables.add(text)
                else:
                    self.imports.add(f"from {module} import {name}")


def stub():
    made = Stub()
    client, run = made.members(tercet.Client), made.members(tercet.Run)
    return TEMPLATE.format(
        imports="\n".join(sorted(made.imports)),
        variables="\n".join(sorted(made.variables)),
        client_doc=inspect.getdoc(tercet.BlockingClient).splitlines()[0],
        run_doc=inspect.getdoc(tercet.BlockingRun).splitlines()[0],
        client=client,
        run=run,
    )


if __name__ == "__main__":
    PATH.write_text(stub(), "utf-8")

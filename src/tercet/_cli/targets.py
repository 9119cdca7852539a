"""Finding workflows and graphs in the user's code, from `FILE.py:NAME` or `module:NAME`."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import re
import stat
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from tercet._cli.exits import CommandFailed
from tercet._cli.inputs import file_mode, path_of
from tercet._dsl.workflows import Workflow, as_workflow, find_workflow
from tercet.stores._protocol import Lane, Store

#: Python reads a source file whole, so a data file that is named by mistake is refused first.
_MOST_SOURCE_BYTES = 32 * 2**20


@attrs.frozen
class Target:
    #: The file or module, as it was typed.
    source: str
    #: Workflows and compiled graphs by their variables' names: the one that was named, or all.
    found: dict[str, Any]

    @property
    def workflows(self) -> list[Workflow[..., Any]]:
        return list(dict.fromkeys(map(as_workflow, self.found.values())))

    def only(self) -> Any:
        if len(self.workflows) > 1:
            names = ", ".join(self.found)
            example = f"{self.source}:{next(reversed(self.found))}"
            raise CommandFailed(f"{self.source} has {names}. Name one, as in {example}.")
        return next(iter(self.found.values()))

    def source_of(self, workflow: Workflow[..., Any]) -> Any:
        """What to start for a workflow: a graph carries its `with_config`, and its workflow not."""
        sources = (each for each in self.found.values() if as_workflow(each) is workflow)
        return next(sources, workflow)

    def workflow_of(self, lane: Lane, store: Store | None = None) -> Workflow[..., Any] | None:
        """The code that a worker with this target would give to a run."""
        by_name = {each.name: each for each in self.workflows}
        if store is not None and lane.family not in by_name:
            by_name |= {name: each for each in self.workflows for name in each._names_in(store)}
        if lane.workflow not in by_name and lane.family in by_name:
            return find_workflow(lane.workflow, by_name[lane.family])
        return by_name.get(lane.workflow)


def variables_of(text: str) -> tuple[str, str | None, dict[str, Any]]:
    """The file or module that `text` names, the name after its colon, and its variables."""
    # A colon that is not followed by a name belongs to the path, as a Windows drive's does.
    source, name = re.fullmatch(r"(.*?)(?:::?([^:/\\]*))?", text, re.DOTALL).groups()  # type: ignore[union-attr]
    return source, name, vars(_import(source))


def load(text: str) -> Target:
    source, name, variables = variables_of(text)
    found = {key: value for key, value in variables.items() if _is_runnable(value)}
    if not name:
        if not found:
            raise CommandFailed(
                f"{source} has no @workflow and no compiled graph at its top level."
            )
        return Target(source, found)
    if name in found:
        return Target(source, {name: found[name]})
    for key, value in found.items():
        if as_workflow(value).name == name:
            return Target(source, {key: value})
    if name in variables:
        graph = hasattr(variables[name], "compile")
        advice = "Name what its compile() returns." if graph else "It needs @workflow."
        raise CommandFailed(f"{name} in {source} is not a workflow or a compiled graph. {advice}")
    close = difflib.get_close_matches(name, found, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(found) or 'none'}."
    raise CommandFailed(f"{source} has no workflow {name!r}. {hint}")


def load_all(texts: Iterable[str]) -> list[Workflow[..., Any]]:
    found: dict[str, tuple[str, Workflow[..., Any]]] = {}
    for target in map(load, texts):
        for variable, each in target.found.items():
            place, workflow = f"{target.source}:{variable}", as_workflow(each)
            first, namesake = found.setdefault(workflow.name, (place, workflow))
            if namesake is not workflow:
                raise CommandFailed(
                    f"{first} and {place} are both named {workflow.name!r}. Serve one of them, or "
                    "give one a name of its own, with @workflow(name=...) or compile(name=...)."
                )
    return [workflow for _, workflow in found.values()]


def _is_runnable(value: object) -> bool:
    if isinstance(value, Workflow):
        return True
    # Statically, since a module may hold proxies that act when an attribute is read.
    if issubclass(type(value), type | ModuleType):
        return False
    stands_for = inspect.getattr_static(value, "workflow", None) is not None
    return stands_for and isinstance(getattr(value, "workflow", None), Workflow)


def _import(source: str) -> ModuleType:
    is_module = all(part.isidentifier() for part in source.split(".")) and source[-3:] != ".py"
    path = path_of(source)
    if not is_module and not stat.S_ISREG(file_mode(path)):
        path = Path(f"{path}.py")
        if not stat.S_ISREG(file_mode(path)):
            raise CommandFailed(f"There is no file {source!r}.")
    if not is_module and path.stat().st_size > _MOST_SOURCE_BYTES:
        raise CommandFailed(
            f"{source!r} has over {_MOST_SOURCE_BYTES:,} bytes, too many for Python code."
        )
    try:
        # What the module prints as it loads is no part of a command's result.
        with contextlib.redirect_stdout(sys.stderr):
            return _import_module(os.getcwd(), source) if is_module else _import_file(path)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise CommandFailed(
                f"There is no module {source!r} here or on Python's path."
            ) from None
        raise CommandFailed(
            f"Cannot import {source}: {_describe(error)}", kind="ImportError"
        ) from None


def _import_module(folder: str, name: str) -> ModuleType:
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Under the name that the user's other code imports it by, so that its classes are the same."""
    path = path.resolve()
    parts, folder = [path.stem], path.parent
    while (folder / "__init__.py").is_file():
        parts, folder = [folder.name, *parts], folder.parent
    if len(parts) > 1:
        return _import_module(str(folder), ".".join(parts).removesuffix(".__init__"))
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    sys.path.insert(0, str(folder))
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _describe(error: BaseException) -> str:
    lines = [f"{type(error).__name__}: {error}"]
    ours = str(Path(__file__).parents[1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(("<", ours, os.path.dirname(importlib.__file__))):
            lines.append(f"  at {frame.filename}:{frame.lineno}: {frame.line}")
    if isinstance(error, SystemExit):
        lines.append('Put what runs as a script under `if __name__ == "__main__":`.')
    return "\n".join(lines)

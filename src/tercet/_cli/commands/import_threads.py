"""`import --into`: the threads of a LangGraph graph, added to a store one by one."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from tercet._cli import store_options, targets
from tercet._cli.exits import CommandFailed, Exit
from tercet._cli.langgraph.classes import new_classes
from tercet._cli.langgraph.reading import (
    NotImportable,
    Step,
    is_entrypoint,
    list_threads,
    read_thread,
)
from tercet._cli.langgraph.rebuilding import rebuild
from tercet._engine.extension import export, import_documents, import_runs, open_archive
from tercet.graph import CompiledGraph
from tercet.graph._model.function import FunctionSchema
from tercet.graph._threads.stored import THREAD
from tercet.stores import MemoryStore, Store


def import_threads(
    source: str, into: str, only: Sequence[str], store: str | None
) -> Iterator[tuple[str, str, bool]]:
    """Yield each thread's id, where it stopped or why it is left out, and whether it was added."""
    old, app = _langgraph_graph(source), targets.load(into).only()
    if not isinstance(app, CompiledGraph):
        raise CommandFailed(f"{into} is not a compiled StateGraph, so it has no threads.")
    is_function = isinstance(app._graph.schema, FunctionSchema)
    if is_function != is_entrypoint(old):
        raise CommandFailed(
            f"Only one of {source} and {into} is an entrypoint, so their threads differ."
        )
    if not (is_function or hasattr(old, "builder")):
        raise CommandFailed(
            f"{source} is not a StateGraph or an entrypoint, so it cannot be imported."
        )
    with new_classes(old, targets.variables_of(source)[2], targets.variables_of(into)[2]):
        yield from _import_all(old, app, source, only, store)


def _import_all(
    old: Any, app: CompiledGraph, source: str, only: Sequence[str], store: str | None
) -> Iterator[tuple[str, str, bool]]:
    try:
        threads = list_threads(old, only)
    except Exception as error:
        raise CommandFailed(
            f"Cannot list the threads of {source}: {type(error).__name__}: {error}\nIts "
            "checkpointer must be open, and be a blocking one such as SqliteSaver.",
            Exit.STORE,
            "StoreError",
        ) from None
    missing = [each for each in only if each not in map(str, threads)]
    if missing or not threads:
        what = f"thread {missing[0]!r}" if missing else "threads"
        raise CommandFailed(
            f"The checkpointer of {source} has no {what}.", Exit.NOT_FOUND, "RunNotFound"
        )

    with contextlib.ExitStack() as stack:
        if store is None and app.checkpointer and app.checkpointer.store.medium != "memory":
            target = app.checkpointer.store
        else:
            target = stack.enter_context(store_options.opened(store, create=True))
        for thread_id in sorted(threads, key=str):
            try:
                if target.runs(key=f"{THREAD}{thread_id}", limit=1):
                    raise NotImportable("the store has this thread already")
                step = read_thread(old, thread_id, threads[thread_id])
                made = _scratch_store(target)
                # The warning that a key is ignored would mislead: such a thread is refused.
                with warnings.catch_warnings(action="ignore"):
                    rebuild(app, str(thread_id), step, made)
            except NotImportable as error:
                yield str(thread_id), str(error), False
            except Exception as error:
                # LangGraph's code, and the user's reducers and classes, may raise anything.
                yield str(thread_id), f"{type(error).__name__}: {error}", False
            else:
                problem = _copy(made, target)
                yield str(thread_id), problem or _position(step), problem is None


def _langgraph_graph(text: str) -> Any:
    if os.path.isfile(text) and not text.lower().endswith(".py"):
        raise CommandFailed(
            f"{text} is not Python code. Threads are read through LangGraph, so name the graph "
            "that is compiled with this checkpointer, as in old.py:graph."
        )
    source, name, variables = targets.variables_of(text)
    found = {
        key: value
        for key, value in variables.items()
        if key == name or not name
        if any(cls.__module__ == "langgraph.pregel.main" for cls in type(value).__mro__)
    }
    if not found:
        what = f"{name} in {source} is not a" if name else f"{source} has no"
        raise CommandFailed(f"{what} compiled graph of LangGraph's at its top level.")
    if not name:
        # A subgraph has no checkpointer of its own.
        found = {key: each for key, each in found.items() if _has_checkpointer(each)} or found
    if len(set(map(id, found.values()))) > 1:
        raise CommandFailed(
            f"{source} has {', '.join(found)}. Name one, as in {source}:{max(found)}."
        )
    graph = next(iter(found.values()))
    if not _has_checkpointer(graph):
        raise CommandFailed(
            f"{text} has no checkpointer. Compile it with the one that has its threads."
        )
    return graph


def _has_checkpointer(graph: Any) -> bool:
    return hasattr(graph.checkpointer, "get_tuple")


def _scratch_store(target: Store) -> Store:
    """A store in memory, which takes secrets if `target` does."""
    if not getattr(target, "encrypted", False):
        return MemoryStore()
    from tercet.stores.encrypted import EncryptedStore

    return EncryptedStore(MemoryStore(), base64.b64encode(os.urandom(32)).decode())


def _copy(made: Store, target: Store) -> str | None:
    """Add the thread in `made` whole, unless `target` has one with its id. Return any problem."""
    file = io.StringIO()
    export(made, made.runs(), file, asked=[], all_documents=False, on_run=lambda run_id: None)
    file.seek(0)
    with open_archive() as archive:
        archive.read(file, "the thread")
        problems = [each.problem for outcomes in import_runs(target, archive) for each in outcomes]
        problems += [problem for _, problem in import_documents(target, archive)]
        return next(filter(None, [*map(str, archive.damaged.values()), *problems]), None)


def _position(step: Step) -> str:
    pending = [task for task in step.tasks if task.route is None]
    if not step.tasks:
        return "finished"
    is_asking = any(task.question for task in step.all_tasks())
    names = ", ".join(dict.fromkeys(task.node for task in pending or step.tasks))
    return f"{'interrupted' if is_asking else 'stopped'} at {names}"

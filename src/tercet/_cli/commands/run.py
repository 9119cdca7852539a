"""The commands that execute workflows: `run`, `worker` and `serve`.

A first SIGINT or SIGTERM stops the runs and leaves them resumable. A second ends the process at
once, which is as safe as any crash.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import anyio
import click

from tercet import Client, Run, open_client, open_engine
from tercet._cli import format_status, inputs, run_options, store_options, targets, terminal
from tercet._cli.exits import OUTCOMES, CommandFailed, Exit
from tercet._cli.replayer import Replayer
from tercet._dsl.bridge import run_blocking
from tercet._dsl.concurrency import open_group
from tercet._dsl.logs import FAILURES
from tercet._dsl.loop import Loop
from tercet._dsl.options import Backend, Durability, checked_name
from tercet._dsl.starting import StartOptions
from tercet._dsl.workflows import Workflow, as_workflow
from tercet._engine import extension
from tercet._engine.extension import DEFAULT_QUEUE, free_before_exit, open_solo, read_summary
from tercet._errors import RunNotFound, StoreError
from tercet.stores._protocol import ENDED, RunRow, Status, Store

F = TypeVar("F", bound=Callable[..., Any])
_log = logging.getLogger("tercet")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_backend_option = click.option(
    "--backend",
    type=click.Choice(["trio", "asyncio"]),
    default="trio",
    show_default=True,
    help="The event loop that tasks run on.",
)
_log_level_option = click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    help="For every logger. [default: info for tercet's, warning for others]",
)


def _address_options(command: F) -> F:
    host = click.option("--host", default="127.0.0.1", show_default=True, help="Where to listen.")
    token = click.option(
        "--token", envvar="TERCET_TOKEN", show_envvar=True, help="Needed unless on loopback."
    )
    allowed = click.option(
        "--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help="A Host to accept."
    )
    return host(token(allowed(command)))


def _until_signalled() -> anyio.CancelScope:
    """A scope that a signal cancels, even before it is entered. Make it before the engine."""
    loop, scope = Loop(), anyio.CancelScope()

    def stop(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon(scope.cancel)

    for number in _SIGNALS:
        # Put back once the engine has closed too, so that a second signal works until then.
        _when_done(signal.signal, number, signal.signal(number, stop))
    return scope


def _when_done(function: Any, *args: object) -> None:
    click.get_current_context().call_on_close(functools.partial(function, *args))


def _show_log(as_json: bool, level: str | None, own_level: str = "info") -> logging.Handler:
    """Unless the user's module has set up logging itself.

    `level` is for every logger. Without it, tercet's has `own_level` and the others keep theirs.
    """
    handler, root = terminal.LogLines(as_json), logging.getLogger()
    levels = {root: level} if level else {}
    if not _log.hasHandlers() or as_json:
        logger = _log if _log.hasHandlers() else root
        _when_done(logger.removeHandler, handler)
        logger.addHandler(handler)
        levels[_log] = level or own_level
    for logger, name in levels.items():
        _when_done(logger.setLevel, logger.level)
        logger.setLevel(name.upper())
    return handler


@click.command("run", context_settings=inputs.TAKES_VALUES)
@click.argument("target", metavar="FILE.py[:NAME]")
@click.argument("words", nargs=-1, metavar="[ARG]...")
@click.option("--run-id", metavar="ID", help="Name the run, or resume the one with this id.")
@click.option(
    "--durability", type=click.Choice(["sync", "async", "exit"]), default="sync", show_default=True
)
@_backend_option
@click.option("--queue", metavar="NAME", help="Have this queue's workers execute it, and watch.")
@click.option("--detach", is_flag=True, help="Leave it to a worker, and print its id.")
@run_options.starting
@store_options.common
def run_command(
    target: str,
    words: tuple[str, ...],
    run_id: str | None,
    durability: Durability,
    backend: Backend,
    queue: str | None,
    detach: bool,
    store: str | None,
    as_json: bool,
    **options: Any,
) -> Exit:
    """Start or resume a run, and print its result as JSON.

    Each ARG is JSON, a plain word, @FILE, - for standard input, or NAME=VALUE. To resume, give
    --run-id and no arguments. A module's name works in place of FILE.py.

    \b
      tercet run app.py:review '["a", "b"]' --run-id review-1
    """
    loaded = targets.load(target)
    if run_id is not None:
        checked_name(run_id, "a run id")
    StartOptions(queue=queue, **options)
    old = None if run_id is None else _stored(store, run_id)
    workflow = (old and loaded.workflow_of(old.lane)) or as_workflow(loaded.only())
    arguments: inputs.Arguments | None = None
    if words or old is None or old.lane.workflow != workflow.name:
        arguments = _arguments(workflow, words, run_id if old is None else None)
    name = run_id or os.urandom(10).hex()
    # This command prints the run's retries and its outcome itself.
    held = f"Run {name!r} is held"
    _show_log(False, None, "warning").addFilter(
        lambda line: (
            line.name != FAILURES.name
            and not (line.name == _log.name and line.getMessage().startswith(held))
        )
    )

    async def main(source: Store) -> bool:
        """True if a signal stopped it."""
        elsewhere, scope = detach or queue is not None, _until_signalled()
        async with open_client(source) if elsewhere else open_solo(source, workflow, name) as it:
            client: Client = it
            with scope:
                with anyio.CancelScope(shield=True):
                    if arguments is None:
                        run = await client.get(name)
                    else:
                        args, kwargs = arguments
                        options.update(run_id=name, durability=durability, queue=queue)
                        code = loaded.source_of(workflow)
                        run = await client.start(code, *args, kwargs=kwargs, **options)
                if not detach:
                    verb = (
                        "Started" if old is None else "Found" if old.status in ENDED else "Resuming"
                    )
                    terminal.tell([(f"{verb} run ", "dim"), (name, "bold")])
                    await _follow(run, quiet_until=seen)
        return scope.cancelled_caught

    with store_options.opened(store, create=True) as source:
        seen = extension.last_cursor(store_options.find(source, name)) if old else 0
        # With --json, what tasks print must not mix with the result.
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            interrupted = run_blocking(functools.partial(main, source), backend)
        free_before_exit()
        summary = read_summary(source, row := store_options.find(source, name))
        if row.in_series and row.status is Status.COMPLETED:
            # A turn returns nothing. What it gave is its thread's state.
            replayer = Replayer.of(loaded, source, row, whole=False)
            summary["result"] = replayer.graph_at(replayer.run.entries[-1].seq).get("state")
    if "damaged" in summary:
        return format_status.tell_outcome(summary)
    if detach:
        terminal.report(as_json, summary, name)
        return Exit.OK
    return _conclude(summary, interrupted, target, as_json)


def _stored(store: str | None, run_id: str) -> RunRow | None:
    try:
        with store_options.opened(store) as source:
            return source.get([run_id]).get(run_id)
    except StoreError:
        # If there is more wrong than that the store is new, opening it for the run says so.
        return None


def _arguments(workflow: Workflow[..., Any], words: Sequence[str], unknown: str | None) -> Any:
    try:
        return inputs.arguments_for(workflow, words)
    except CommandFailed as error:
        if words or unknown is None:
            raise
        raise RunNotFound(
            f"This store has no run {unknown!r} to resume, and a new one cannot start: {error}"
        ) from None


async def _follow(run: Run[Any], quiet_until: int) -> None:
    async with open_group() as group:
        group.start_soon(_prompt, run)
        async with run.stream(quiet_until) as events:
            async for event in events:
                if event.kind in ("emit", "retry"):
                    terminal.tell(
                        *format_status.event_lines(format_status.event_data(event, run.id))
                    )
        group.cancel_scope.cancel()


async def _prompt(run: Run[Any]) -> None:
    """Say so when the run or a descendant has come to need something from a person.

    Raises `CommandFailed` if one of them waits for a graph's caller, which this command cannot be.
    """

    def look(store: Store) -> list[format_status.Summary]:
        own = [read_summary(store, row) for row in store.get([run.id]).values()]
        return own + format_status.live_descendants(store, run.id)

    told: list[tuple[str, str]] = []
    while True:
        # A watch covers one known run. Descendants come and go, in any process, so this polls.
        await anyio.sleep(0.5)
        with contextlib.suppress(StoreError):
            # This ends a run that has missed its deadline for want of a worker.
            await run.status()
            runs = [each for each in await extension.with_store(run, look) if "damaged" not in each]
            for each in runs:
                if caller := format_status.awaited_caller(each, time.time()):
                    raise CommandFailed(f"Run {each['id']!r} {caller}.")
            needs = [need for each in runs for need in format_status.needed_inputs(each)]
            fresh = [need for need in needs if need not in told]
            terminal.tell(*format_status.suggestions(fresh))
            told += fresh


def _conclude(run: format_status.Summary, interrupted: bool, target: str, as_json: bool) -> Exit:
    status, run_id = run["status"], run["id"]
    if as_json:
        terminal.print_json(run)
    elif status == "completed":
        terminal.print_json(run["result"])
    if status in ("completed", *OUTCOMES):
        return format_status.tell_outcome(run)
    resume = store_options.command("run", target, "--run-id", run_id)
    terminal.tell(
        "", *format_status.suggestions([("Stopped, with nothing lost. To resume", resume)])
    )
    return _exit_without_threads(Exit.INTERRUPTED) if interrupted else Exit.INTERRUPTED


def _exit_without_threads(code: Exit) -> Exit:
    """Do not wait for a `def` task that has outlasted its grace, since its run is free."""
    deadline = time.monotonic() + 1
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                atexit._run_exitfuncs()
                sys.stdout.flush()
                os._exit(code)
    return code


@click.command("worker")
@click.argument("sources", nargs=-1, required=True, metavar="FILE.py[:NAME]...")
@click.option("--queue", "queues", multiple=True, metavar="NAME", help="A queue to serve.")
@click.option(
    "--lease",
    type=inputs.Seconds(),
    default="15s",
    show_default=True,
    help="How soon others take its runs if it stops answering.",
)
@click.option(
    "--grace",
    type=inputs.Seconds(),
    default="20s",
    show_default=True,
    help="How long tasks under way get to finish after SIGTERM.",
)
@click.option("--max-runs", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--max-threads", type=click.IntRange(1), default=100, show_default=True)
@click.option(
    "--version", metavar="NAME", help="Of the code. [default: $TERCET_VERSION, or derived]"
)
@click.option("--drain", is_flag=True, help="Take only the runs that need this version.")
@click.option("--port", type=click.IntRange(0, 65535), help="Serve /health and /metrics there.")
@_address_options
@_backend_option
@_log_level_option
@store_options.common
def worker_command(
    sources: tuple[str, ...],
    queues: tuple[str, ...],
    port: int | None,
    backend: Backend,
    log_level: str | None,
    store: str | None,
    as_json: bool,
    **settings: Any,
) -> Exit:
    """Execute the runs of a module's workflows and graphs.

    Any number of workers can share a store. On SIGTERM or Ctrl-C one hands its runs to the others.
    """
    workflows = targets.load_all(sources)
    served = [checked_name(each, "a queue's name") for each in queues] or [DEFAULT_QUEUE]
    if not settings["lease"]:
        raise CommandFailed("--lease must be more than 0.")
    _show_log(as_json, log_level)
    address = {name: settings.pop(name) for name in ("host", "token", "allowed_hosts")}
    watch = None if port is None else _monitor(port, address)

    async def main(source: Store) -> None:
        scope = _until_signalled()
        async with open_engine(source, workflows, queues=served, **settings) as engine:
            if watch is not None:
                watch(engine)
            with scope:
                names = ", ".join(each.name for each in workflows)
                worker = extension.worker_id(engine)
                _log.info("Worker %s is serving %s on queue %s", worker, names, ", ".join(served))
                await anyio.sleep_forever()
            _log.info("Stopping. Tasks have %s to finish.", terminal.duration(settings["grace"]))
        _log.info("Stopped. Its runs are free for other workers.")

    with store_options.opened(store, create=True) as source:
        run_blocking(functools.partial(main, source), backend)
        free_before_exit()
    return _exit_without_threads(Exit.OK)


def _monitor(port: int, address: dict[str, Any]) -> Callable[[Client], None]:
    """Serve /health and /metrics until the command ends. Returns what to give the engine to."""
    try:
        from tercet.server import Monitor

        monitor = Monitor()
        url = click.get_current_context().with_resource(monitor.serve(port, **address))
    except (ImportError, OSError) as error:
        raise CommandFailed(str(error), kind=type(error).__name__) from None
    _log.info("Health is at %shealth and metrics are at %smetrics", url, url)
    return monitor.watch


@click.command("serve")
@click.argument("sources", nargs=-1, metavar="[FILE.py[:NAME]]...")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@_address_options
@_log_level_option
@store_options.common
def serve_command(
    sources: tuple[str, ...],
    log_level: str | None,
    store: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Serve the HTTP API and the inspector.

    Given files or modules, it is also a worker for their workflows and graphs.
    """
    try:
        from tercet.server import serve
    except ImportError as error:
        raise CommandFailed(str(error), kind="ImportError") from None
    workflows = targets.load_all(sources)
    _show_log(as_json, log_level)

    async def main(source: Store) -> None:
        scope = _until_signalled()
        async with open_engine(source, workflows) if workflows else open_client(source) as client:
            with scope:
                async with open_group() as group:
                    try:
                        url = await group.start(functools.partial(serve, client, **options))
                    except OSError as error:
                        raise CommandFailed(str(error), kind="OSError") from None
                    terminal.report(as_json, {"url": url}, ["The inspector is at ", (url, "bold")])

    with store_options.opened(store, create=bool(workflows)) as source:
        run_blocking(functools.partial(main, source))
        free_before_exit()

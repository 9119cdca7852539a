"""The commands that act on stored runs. None of them needs the runs' code, or executes any."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import click
import trio

from tercet import Run
from tercet._cli import bulk, format_status, inputs, run_options, store_options, terminal
from tercet._cli.exits import CommandFailed, Exit
from tercet._engine import extension
from tercet._engine.extension import reporting_damage, summarize
from tercet._errors import UnknownName
from tercet._journal import codec
from tercet.stores._protocol import ENDED, RunRow, Status

_timeout_option = click.option(
    "--timeout", type=inputs.Seconds(), default="30s", show_default=True, help="The longest wait."
)


@contextlib.contextmanager
def _within(seconds: float, otherwise: str) -> Iterator[None]:
    with trio.move_on_after(seconds) as scope:
        yield
    if scope.cancelled_caught:
        raise CommandFailed(
            f"After {terminal.duration(seconds)}, {otherwise}", Exit.TIMEOUT, "Timeout"
        )


def _fitting(values: list[Any], shape: codec.Json) -> Any:
    return inputs.fitting(values, lambda data: codec.check_shape(data, shape))


def _echoed(value: Any, shape: codec.Json) -> Any:
    """A value that was typed, as it is shown back: without what its type hides."""
    return codec.plain(codec.mark(codec.dump(value), shape, codec.NOT_STORED))


@click.command("send", context_settings=inputs.TAKES_VALUES)
@click.argument("run_id")
@click.argument("channel")
@click.argument("value")
@click.option("--message-id", metavar="ID", help="The run takes only one message with this id.")
@_timeout_option
@store_options.common
def send_command(
    run_id: str,
    channel: str,
    value: str,
    message_id: str | None,
    timeout: float,
    store: str | None,
    as_json: bool,
) -> None:
    """Send a message on one of a run's channels.

    VALUE is JSON, a plain word, @FILE, or - for standard input.
    """
    readings = inputs.readings(value)

    async def send(run: Run[Any]) -> Any:
        with reporting_damage(run_id):
            shape = await extension.message_shape(run, channel)
        chosen = _fitting(readings, shape)
        with _within(timeout, f"channel {channel!r} is still full. The message was taken back."):
            await run.send(channel, chosen, message_id)
        return _echoed(chosen, shape)

    with store_options.opened(store) as source:
        sent = store_options.with_run(source, run_id, send)
    said = f"Sent {terminal.brief(sent)} to {run_id} on {channel}"
    terminal.report(as_json, {"id": run_id, "channel": channel, "value": sent}, said)


@click.command("answer", context_settings=inputs.TAKES_VALUES)
@click.argument("run_id")
@click.argument("words", nargs=-1, required=True, metavar="[QUESTION_ID] VALUE")
@store_options.common
def answer_command(run_id: str, words: tuple[str, ...], store: str | None, as_json: bool) -> None:
    """Answer a run's question, or resume a graph's interrupt.

    The question's id may be left out when only one is open. VALUE is as for `send`.
    """
    *named, value = words
    readings = [inputs.readings(word) for word in words if word is value or word[:2] == "--"][-1]
    if len(named) > 1:
        raise CommandFailed(
            f"An answer is one value, and {len(words) - 1} were given. Put it in quotes."
        )

    async def answer(run: Run[Any]) -> tuple[str, Any]:
        with reporting_damage(run_id):
            shapes = await extension.answer_shapes(run)
        if not (named or shapes):
            raise UnknownName(f"Run {run_id!r} has no open question.")
        if not named and (len(shapes) > 1 or value in shapes):
            raise CommandFailed(
                f"Give a question's id and then a value. Open: {', '.join(shapes)}."
            )
        question = named[0] if named else next(iter(shapes))
        chosen = _fitting(readings, shapes.get(question))
        await run.answer(question, chosen)
        return question, _echoed(chosen, shapes.get(question))

    with store_options.opened(store) as source:
        question, given = store_options.with_run(source, run_id, answer)
    said = f"Answered question {question} of {run_id} with {terminal.brief(given)}"
    terminal.report(as_json, {"id": run_id, "question": question, "value": given}, said)


@click.command("call", context_settings=inputs.TAKES_VALUES)
@click.argument("run_id")
@click.argument("handler")
@click.argument("words", nargs=-1, metavar="[ARG]...")
@click.option(
    "--call-id", metavar="ID", help="The handler runs once for this id. A repeat gets its reply."
)
@_timeout_option
@store_options.common
def call_command(
    run_id: str,
    handler: str,
    words: tuple[str, ...],
    call_id: str | None,
    timeout: float,
    store: str | None,
    as_json: bool,
) -> Exit:
    """Call a run's query or update handler, and print what it returns.

    A worker must be serving the run. Each ARG is as VALUE is for `send`.
    """
    args = tuple(inputs.readings(word)[0] for word in words)

    async def call(run: Run[Any]) -> Any:
        silence = (
            f"run {run_id!r} has not replied. Is a worker serving {run.workflow}? The request "
            "stays in its inbox, so an update may still happen."
        )
        with _within(timeout, silence):
            return await extension.call_handler(run, handler, args, call_id)

    with store_options.opened(store) as source:
        ok, value = store_options.with_run(source, run_id, call)
    if ok:
        terminal.print_json(value)
        return Exit.OK
    if value["type"] == UnknownName.__name__:
        raise UnknownName(value["message"])
    if as_json:
        terminal.print_json({"error": value})
    terminal.tell(*format_status.error_lines(value))
    return Exit.FAILED


@click.command("cancel")
@click.argument("run_id", required=False)
@click.option("--force", is_flag=True, help="End a held run, though that skips its clean-up.")
@bulk.options
@store_options.common
def cancel_command(
    run_id: str | None, force: bool, store: str | None, as_json: bool, **options: Any
) -> Exit:
    """Cancel a run, or all that match the filters. A worker then runs their clean-up."""
    if run_id is None:
        return bulk.act("cancel", options, store, as_json, force=force)
    bulk.check_alone(options)

    async def cancel(run: Run[Any]) -> Status:
        await run.cancel(force=force)
        return await run.status()

    with store_options.opened(store) as source:
        before = store_options.find(source, run_id).status
        if before in (Status.COMPLETED, Status.FAILED):
            raise CommandFailed(
                f"Run {run_id!r} has {before} already.", Exit.REFUSED, "RunFinished"
            )
        status = store_options.with_run(source, run_id, cancel)
    said = f"Asked {run_id} to cancel. It ends when a worker has run its clean-up."
    terminal.report(
        as_json, {"id": run_id, "status": status}, f"{run_id} {status}" if status in ENDED else said
    )
    return Exit.OK


@click.command("retry")
@click.argument("run_id", required=False)
@run_options.new_deadline
@bulk.options
@store_options.common
def retry_command(
    run_id: str | None, deadline: float | None, store: str | None, as_json: bool, **options: Any
) -> Exit:
    """Continue a held run, or repeat the task that failed it.

    With filters in place of RUN_ID, this retries each held or failed run that matches.
    """
    if run_id is None:
        return bulk.act("retry", options, store, as_json, deadline=deadline)
    bulk.check_alone(options)
    with store_options.opened(store) as source, reporting_damage(run_id):
        store_options.with_run(source, run_id, lambda run: run.retry(deadline=deadline))
        row = store_options.find(source, run_id)
    terminal.report(as_json, {"id": run_id, "status": row.status}, f"{run_id} will go on")
    _say_how_to_execute(row, as_json)
    return Exit.OK


@click.command("fork")
@click.argument("run_id")
@click.option("--at", type=int, metavar="N", help="The last entry to keep.  [default: all]")
@click.option("--run-id", "new_id", metavar="ID", help="The id of the new run.")
@run_options.new_deadline
@store_options.common
def fork_command(
    run_id: str,
    at: int | None,
    new_id: str | None,
    deadline: float | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Start a new run from part of another's journal, and print its id.

    `tercet show` gives the entries' numbers.
    """
    with store_options.opened(store) as source, reporting_damage(run_id):
        fork = store_options.with_run(
            source, run_id, lambda run: run.fork(at, new_id, deadline=deadline)
        )
        row = store_options.find(source, fork.id)
    terminal.report(as_json, {"id": fork.id, "source": run_id, "at": at, "key": fork.key}, fork.id)
    if fork.key is not None and not as_json:
        terminal.tell([(f"It begins the separate thread {fork.key.partition(':')[2]}", "dim")])
    _say_how_to_execute(row, as_json)


def _say_how_to_execute(row: RunRow, as_json: bool) -> None:
    if as_json:
        return
    if caller := format_status.awaited_caller(summarize(row), time.time()):
        terminal.tell([(f"It {caller}", "dim")])
    else:
        how = store_options.command("run", "FILE.py", "--run-id", row.id)
        terminal.tell([(f"A worker will take it. With none running: {how}", "dim")])


@click.command("purge")
@run_options.filter_option(
    "--older-than", type=inputs.Seconds(), help="How long ago a run must have ended, such as 30d."
)
@bulk.options
@store_options.common
def purge_command(
    older_than: float | None, store: str | None, as_json: bool, **options: Any
) -> Exit:
    """Delete runs that have ended.

    A run and its descendants go together or not at all, and so does a graph's thread. So the
    filters choose among runs with no parent, and a thread goes only if all of its turns match.
    """
    return bulk.act("purge", options, store, as_json, older_than=older_than)

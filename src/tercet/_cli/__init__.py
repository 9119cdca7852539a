"""The `tercet` command. docs/cli.md is its manual.

Results go to standard output and everything else to standard error. A command's module is imported
only when that command is asked for, and an error that is not a bug never shows a traceback.
"""

from __future__ import annotations

import difflib
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from tercet._cli import terminal
from tercet._cli.exits import CommandFailed, Exit, as_failure

#: Each command's module, in the order of the help page.
_COMMANDS = {
    "run": "run",
    "worker": "run",
    "serve": "run",
    "ls": "inspect",
    "count": "inspect",
    "show": "inspect",
    "tail": "inspect",
    "draw": "inspect",
    "send": "control",
    "answer": "control",
    "call": "control",
    "cancel": "control",
    "retry": "control",
    "fork": "control",
    "purge": "control",
    "schedules": "schedules",
    "schedule": "schedules",
    "versions": "deploys",
    "workers": "deploys",
    "unpin": "deploys",
    "upgrade": "deploys",
    "replay": "replay",
    "export": "export",
    "import": "export",
}
_SYNONYMS = {"list": "ls", "ps": "ls", "status": "show", "logs": "tail", "signal": "send"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            close = difflib.get_close_matches(cmd_name, _COMMANDS, n=1)
            meant = _SYNONYMS.get(cmd_name) or next(iter(close), None)
            hint = f" Did you mean {meant!r}?" if meant else ""
            ctx.fail(f"There is no command {cmd_name!r}.{hint}")
        module = importlib.import_module(f"{__name__}.commands.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:
        args = _command_first(sys.argv[1:] if args is None else args)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace", line_buffering=True)
        options["standalone_mode"] = False
        failure = None
        try:
            code: int | None = super().main(args, *more, **options)
        except click.Abort:
            code = Exit.INTERRUPTED
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            code = Exit.USAGE
        except BaseException as error:
            if (failure := as_failure(error)) is None:
                raise
            if isinstance(error, click.ClickException):
                failure = CommandFailed(_without_connection_strings(str(failure), args))
        if failure is not None:
            if failure.kind == "MemoryError":
                # There is room to print only once the error's frames have been freed.
                gc.collect()
            _report(failure, "--json" in args)
            code = failure.code
        sys.exit(code or 0)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader has seen enough, as `head` does. Python must not flush the rest on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return Exit.BROKEN_PIPE
        except EOFError as error:
            # click would take `ChannelClosed` for the end of a prompt.
            raise as_failure(error) or error from None


def _command_first(args: Sequence[str]) -> list[str]:
    """The options that commands share may also come before the command."""
    at = 0
    while at < len(args) and args[at].partition("=")[0] in ("--store", "--json"):
        at += 2 if args[at] == "--store" else 1
    end = at + (2 if "schedule" in args[at : at + 1] else 1)
    return [*args[at:end], *args[:at], *args[end:]]


def _report(failure: CommandFailed, as_json: bool) -> None:
    message = terminal.without_passwords(str(failure))
    if as_json:
        terminal.print_json({"error": {"type": failure.kind, "message": message}})
    first, *rest = message.split("\n")
    terminal.tell([("error: ", "bold red"), first], *rest)


def _without_connection_strings(message: str, args: Sequence[str]) -> str:
    """An error about an argument quotes it, and it may be a store's name in the wrong place."""
    from tercet.stores._targets import may_hold_password

    for secret in filter(may_hold_password, args):
        message = message.replace(repr(secret)[1:-1], "***").replace(secret, "***")
    return message


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tercet", prog_name="tercet")
def main() -> None:
    """Run, watch and repair durable workflows.

    \b
    To find a stuck run and see why it waits:
      tercet ls --status live
      tercet show RUN_ID
    """
    if click.get_current_context().invoked_subcommand in ("replay", "draw"):
        # These only read, so importing the user's code must leave no `__pycache__` behind.
        sys.dont_write_bytecode = True

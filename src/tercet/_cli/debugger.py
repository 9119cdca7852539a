"""pdb on the suspended frames of a replayed run.

Nothing executes under it. To move, forward or back, the run is replayed again to another entry.
"""

from __future__ import annotations

import pdb
import traceback
from collections.abc import Generator
from types import FrameType
from typing import Any

from tercet._cli import terminal
from tercet._cli.exits import CommandFailed
from tercet._cli.replayer import Replayer, state_lines, state_of
from tercet._errors import NondeterminismError
from tercet._journal.entries import Kind
from tercet._machine import Machine
from tercet._machine.frames import is_users

Stack = list[tuple[FrameType, int]]


def explore(replayer: Replayer, until: int | None) -> None:
    debugger = _Debugger(replayer)
    terminal.show(
        [("Besides pdb's commands: branches, branch ID, next [N], prev [N], goto ENTRY", "dim")]
    )
    debugger.goal = debugger.last if until is None else until
    while (position := debugger.goal) is not None:
        debugger.goal, debugger.position = None, position
        try:
            replayer.to(position, debugger.visit)
        except NondeterminismError as error:
            # The best place to inspect a divergence from is the entry before it.
            debugger.goal = debugger.last = _last_good(replayer, position)
            if debugger.last == debugger.first:
                raise
            terminal.show(*str(error).split("\n"))


def _last_good(replayer: Replayer, bad: int) -> int:
    good = replayer.run.entries[0].seq
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            replayer.to(middle, lambda machine: None)
            good = middle
        except NondeterminismError:
            bad = middle
    return good


def _stacks(machine: Machine) -> dict[str, Stack]:
    stacks = machine.frames()
    if machine.ending is not None and machine.ending.kind is Kind.FAILED:
        frames = traceback.walk_tb(machine.ending.value.__traceback__)
        # A task's error comes with a made-up frame, which has no module.
        stacks = {
            "0": [
                each for each in frames if each[0].f_globals.get("__name__") and is_users(each[0])
            ]
        }
    return {branch: stack for branch, stack in stacks.items() if stack}


def _graph(state: Any, nodes: dict[str, str]) -> Generator[None, None, None]:
    yield  # A graph has `state`, and `nodes` that are unfinished.


class _Debugger(pdb.Pdb):
    position = 0
    #: The entry to go to next, or None to leave.
    goal: int | None = None

    def __init__(self, replayer: Replayer) -> None:
        super().__init__(nosigint=True)
        self.first, self.last = replayer.run.entries[0].seq, replayer.run.entries[-1].seq
        self._replayer = replayer
        self._stacks: dict[str, Stack] = {}
        self._branch = ""
        self._state: dict[str, Any] = {}
        self._frameless: set[int] = set()

    def visit(self, machine: Machine) -> None:
        graph = self._replayer.graph_at(self.position)
        self._stacks, self._state = _stacks(machine), state_of(machine) | graph
        if graph:
            next(holder := _graph(**graph))
            self._stacks = {"0": [(frame := holder.gi_frame, frame.f_lineno)]}  # type: ignore[attr-defined]
        if not self._stacks:
            self._skip(machine)
            return
        self._frameless.clear()
        entry = self._replayer.run.entries[self.position - self.first]
        title = f"Entry {entry.seq} of {self.last}: {entry.kind} {entry.call}"
        terminal.show([(title, "bold")], *state_lines(self._state))
        if self._branch not in self._stacks:
            self._branch = next(iter(self._stacks))
        self.prompt = f"(Pdb #{self.position}) "
        self.reset()
        self.interaction(self._stacks[self._branch][-1][0], None)

    def _skip(self, machine: Machine) -> None:
        """Before its code has started, or after it has returned, a run has no frames."""
        if not self._frameless:
            terminal.show(*state_lines(self._state))
        self._frameless.add(self.position)
        self.goal = self.position + (1 if machine.entry is None else -1)
        if self.goal in self._frameless or self.goal > self.last:
            raise CommandFailed(
                f"Run {self._replayer.run.row.id!r} has never waited, so it has no frames."
            )

    def print_stack_entry(self, frame_lineno: tuple[FrameType, int], *args: Any) -> None:
        if "state" not in self._state:
            super().print_stack_entry(frame_lineno, *args)

    def get_stack(self, f: FrameType | None, t: Any) -> tuple[Stack, int]:
        # A suspended coroutine's frame does not know its caller.
        stack = self._stacks[self._branch]
        return list(stack), len(stack) - 1

    def do_branches(self, arg: str) -> None:
        """branches: show each branch's stack."""
        terminal.show(*state_lines(self._state))

    def do_branch(self, arg: str) -> None:
        """branch ID: look at another branch."""
        if arg not in self._stacks:
            self.error(f"The branches with frames are {', '.join(self._stacks)}")
            return
        self._branch = arg
        self.setup(self._stacks[arg][-1][0], None)
        self.print_stack_entry(self.stack[self.curindex])

    def _go(self, arg: str, base: int, sign: int) -> bool:
        goal = base + sign * int(arg) if arg.isdecimal() else None
        if goal is None or not self.first <= goal <= self.last:
            self.error(f"The run replays from entry {self.first} to {self.last}")
            return False
        self.goal = goal
        return True

    def do_next(self, arg: str) -> bool:
        """n(ext) [N]: apply the next entry, or the next N."""
        return self._go(arg or "1", self.position, 1)

    def do_prev(self, arg: str) -> bool:
        """prev [N]: go back one entry, or N."""
        return self._go(arg or "1", self.position, -1)

    def do_goto(self, arg: str) -> bool:
        """goto ENTRY: go to just after that entry."""
        return self._go(arg, 0, 1)

    def do_quit(self, arg: str) -> bool:
        """q(uit): leave the debugger."""
        return True

    def do_break(self, arg: str, temporary: object = False) -> None:
        """To stop between entries, put breakpoint() in the workflow and replay without --pdb."""
        self.error(self.do_break.__doc__ or "")

    do_n = do_s = do_step = do_next
    do_q = do_exit = do_c = do_cont = do_continue = do_EOF = do_quit
    do_b = do_r = do_return = do_unt = do_until = do_j = do_jump = do_run = do_restart = do_break

"""pdb on the suspended frames of a replayed run.

Nothing executes under it. To move, forward or back, the run is replayed again to another entry.
"""

from __future__ import annotations

import pdb
import traceback
from types import FrameType
from typing import Any

from tercet._cli import terminal
from tercet._cli.exits import Failure
from tercet._cli.replaying import Replayer, state_lines, state_of
from tercet._errors import NondeterminismError
from tercet._journal.entries import Kind
from tercet._machine import Machine
from tercet._machine.frames import _is_users

Stack = list[tuple[FrameType, int]]


def explore(replayer: Replayer, until: int | None) -> None:
    debugger = _Debugger(replayer)
    terminal.show(
        [("Besides pdb's commands: branches, branch ID, next [N], prev [N], goto ENTRY", "dim")]
    )
    position = replayer.entries[-1].seq if until is None else until
    while True:
        debugger.goal, debugger.position = None, position
        try:
            replayer.to(position, debugger.visit)
        except NondeterminismError as error:
            # The entry before a divergence is the place to look at it from.
            if position not in debugger.divergent and not debugger.divergent:
                terminal.show(*str(error).split("\n"))
            debugger.divergent.add(position)
            debugger.goal = _last_good(replayer, position)
        if debugger.goal is None:
            return
        position = debugger.goal


def _last_good(replayer: Replayer, bad: int) -> int:
    good = replayer.entries[0].seq
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            replayer.to(middle, lambda machine: None)
            good = middle
        except NondeterminismError:
            bad = middle
    return good


def _stacks(machine: Machine) -> dict[str, Stack]:
    if machine.ending is not None:
        error = machine.ending.value if machine.ending.kind is Kind.FAILED else None
        frames = traceback.walk_tb(error.__traceback__) if error else ()
        stack = [each for each in frames if _is_users(each[0])]
        return {"0": stack} if stack else {}
    stacks = machine.frames()
    if any(stacks.values()):
        return {branch: stack for branch, stack in stacks.items() if stack}
    # A graph's branches are in tercet's code, which holds its state.
    tasks = dict(zip(stacks, machine._scheduler.tasks, strict=True))
    return {branch: _in_graph(task) for branch, task in tasks.items() if _in_graph(task)}


def _in_graph(task: Any) -> Stack:
    frames: Stack = list(task.iter_await_frames())
    return [each for each in frames if each[0].f_globals["__name__"].startswith("tercet.graph")]


class _Debugger(pdb.Pdb):
    position = 0
    #: The entry to go to next, or None to leave.
    goal: int | None = None

    def __init__(self, replayer: Replayer) -> None:
        super().__init__(nosigint=True)
        self.divergent: set[int] = set()
        self._replayer = replayer
        self._stacks: dict[str, Stack] = {}
        self._branch = ""
        self._state: dict[str, Any] = {}

    def visit(self, machine: Machine) -> None:
        entries = self._replayer.entries
        self._stacks, self._state = _stacks(machine), state_of(machine)
        if not self._stacks:
            # Before its code has started, or after it has returned, a run has no frames.
            self.goal = self.position + (-1 if machine.ending else 1)
            if (
                (machine.ending
                and machine.entry.kind is Kind.STARTED)
                or (self.goal > entries[-1].seq or self.goal in self.divergent)
            ):
                raise Failure(f"Run {self._replayer.row.id!r} never waits, so has no frames.")
            return
        entry = entries[self.position - entries[0].seq]
        title = f"Entry {entry.seq} of {entries[-1].seq}: {entry.kind} {entry.call}"
        terminal.show([(title, "bold")], *state_lines(self._state))
        if self._branch not in self._stacks:
            self._branch = next(iter(self._stacks))
        self.prompt = f"(Pdb #{self.position}) "
        self.reset()
        self.interaction(self._stacks[self._branch][-1][0], None)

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
        first, last = self._replayer.entries[0].seq, self._replayer.entries[-1].seq
        goal = base + sign * int(arg) if arg.isdecimal() else None
        if goal is None or not first <= goal <= last:
            self.error(f"The run has entries {first} to {last}")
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

    def do_break(self, arg: str, temporary: bool = False) -> None:
        """To stop between entries, put breakpoint() in the workflow and replay without --pdb."""
        self.error(self.do_break.__doc__ or "")

    do_n = do_s = do_step = do_next
    do_q = do_exit = do_c = do_cont = do_continue = do_EOF = do_quit
    do_b = do_r = do_return = do_unt = do_until = do_j = do_jump = do_run = do_restart = do_break

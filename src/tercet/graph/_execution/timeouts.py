"""A node's idle timeout, and the error for either of its time limits."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Literal

from tercet._dsl.loop import Loop
from tercet.graph._execution.node_context import NodeContext
from tercet.graph._model.definition import NodeSpec
from tercet.graph._types import NodeTimeoutError


def timed_out(spec: NodeSpec, kind: Literal["run", "idle"] = "run") -> NodeTimeoutError:
    run, idle = spec.timeouts.run_timeout, spec.timeouts.idle_timeout
    seconds = (run if kind == "run" else idle) or 0.0
    what = "took longer than its timeout" if kind == "run" else "was idle for its idle_timeout"
    error = NodeTimeoutError(f"node {spec.name!r} {what}, {seconds:g} s")
    error.node, error.kind, error.timeout = spec.name, kind, seconds
    error.run_timeout, error.idle_timeout = run, idle
    return error


@contextlib.contextmanager
def idle_timeout(node_context: NodeContext, seconds: float) -> Iterator[None]:
    """Cancel the block, and raise, if this long passes with no call of `node_context.heartbeat`."""
    loop = Loop()
    with contextlib.ExitStack() as stack:
        if node_context.spec.timeouts.refresh_on == "auto" and "langchain_core" in sys.modules:
            from tercet.graph._execution.callbacks import hearing_progress

            stack.enter_context(hearing_progress(node_context))
        timer = stack.enter_context(loop.library.move_on_after(seconds))

        def restart() -> None:
            timer.deadline = loop.library.current_time() + seconds

        node_context.restart_timer = lambda: restart() if loop.is_here else loop.call_soon(restart)
        stack.callback(setattr, node_context, "restart_timer", None)
        yield
    if timer.cancelled_caught:
        raise timed_out(node_context.spec, "idle")

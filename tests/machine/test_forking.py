"""A forked process, such as a pool's, is not held up by what its parent's threads were doing."""

import textwrap

from tests.support.processes import Script

PRELUDE = """
import os, signal, threading, time
import trio
import tercet

@tercet.task
def double(number: int) -> int:
    return 2 * number

@tercet.workflow
async def quadruple(number: int) -> int:
    return sum(await tercet.gather(double(number), double(number)))

def in_a_fork(function):
    if not (child := os.fork()):
        signal.alarm(20)
        print(function(), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
"""


def output(folder, source):
    return Script(folder, PRELUDE + textwrap.dedent(source)).run().out


def test_a_fork_has_no_use_for_its_parents_idle_threads(tmp_path):
    source = """
        tercet.run(quadruple, 1)
        in_a_fork(lambda: tercet.run(quadruple, 2))
    """
    assert output(tmp_path, source) == "8"


def test_a_fork_does_not_wait_for_its_parents_commit(tmp_path):
    source = """
        from tercet.stores import SqliteStore

        parent, committing = os.getpid(), threading.Event()

        class Stalling(SqliteStore):
            def write(self, batches, *, wait=True):
                if os.getpid() != parent:
                    return super().write(batches, wait=wait)
                if not wait:
                    raise tercet.stores._protocol.StoreBusy
                committing.set()
                time.sleep(600)

        def run():
            return tercet.run(quadruple, 2, store=store)

        # So that no import is under way at the fork.
        tercet.run(quadruple, 1, store="other.db")
        store = Stalling("store.db")
        threading.Thread(target=run, daemon=True).start()
        committing.wait()
        in_a_fork(run)
    """
    assert output(tmp_path, source) == "8"


def test_a_forks_thread_is_not_interrupted_for_its_parents_step(tmp_path):
    source = """
        tercet.run(quadruple, 1)
        stepping = threading.Event()

        @tercet.workflow
        async def slow() -> None:
            stepping.set()
            time.sleep(600)

        def rest():
            for _ in range(20):
                time.sleep(0.1)
            os.write(1, b"rested ")  # Lines that threads `print` can interleave.

        def child():
            tercet.limits.blocked_seconds = 1
            # It is likely to get the identity of the thread that was in a step.
            threads = [threading.Thread(target=rest) for _ in range(4)]
            for thread in threads:
                thread.start()
            result = tercet.run(quadruple, 2)
            for thread in threads:
                thread.join()
            return result

        threading.Thread(target=tercet.run, args=[slow], daemon=True).start()
        stepping.wait()
        in_a_fork(child)
    """
    assert output(tmp_path, source) == "rested " * 4 + "8"

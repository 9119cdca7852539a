"""Faults that tercet has had. Each function takes one fix out again, for the chaos test to notice.

`$CHAOS_OLD_FAULT` names the function that every process of the test is to call.
"""

import os
from unittest import mock

import sniffio

from tercet._dsl import tasks
from tercet._engine.run.attachment import Attachment
from tercet._engine.run.loaded_run import LoadedRun
from tercet._engine.run.version import RunVersion
from tercet._engine.tasks.task_call import TaskCall
from tercet.stores._sqlite import _locks


def put_back():
    if name := os.environ["CHAOS_OLD_FAULT"]:
        globals()[name](lambda *arguments: mock.patch.object(*arguments).start())


def free_a_run_while_its_thread_works(patch):
    patch(TaskCall, "detach_body", lambda self: None)


def take_a_thread_of_asyncio_for_a_loop(patch):
    def has_a_loops_name():
        try:
            return bool(sniffio.current_async_library())
        except sniffio.AsyncLibraryNotFoundError:
            return False

    patch(tasks, "_loop_is_running", has_a_loops_name)


def rely_on_sqlites_own_locks(patch):
    patch(_locks, "_set", lambda *arguments: None)


def forget_that_callers_leave(patch):
    end = Attachment.end
    patch(Attachment, "end", lambda self, has_left: end(self, False))


def drop_fields_of_newer_code(patch):
    patch(RunVersion, "check_value", lambda *arguments: None)


def drop_a_run_whose_commit_fails(patch):
    def store_failed(self, error, failures):
        self._owner.give_back(self.row)
        self.refused("fenced")
        return 1

    patch(LoadedRun, "store_failed", store_failed)

"""A client's methods for finding runs, and for acting on all that it finds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Generic, TypeVar, Unpack

from tercet._dsl.options import Duration, check_count, checked_name
from tercet._dsl.starting import When
from tercet._dsl.workflows import Runnable
from tercet._engine.client import bulk
from tercet._engine.client.bulk import BulkResult, Progress
from tercet._engine.client.connection import ClientParts
from tercet._engine.client.filters import KeywordFilters, RunFilters, Statuses, checked_filters
from tercet._engine.client.run import Run
from tercet._engine.state.run_state import not_found
from tercet.stores._protocol import cursor_after, position_of

T = TypeVar("T")


class RunList(list[T], Generic[T]):
    """The list that `Client.list` returns.

    Attributes:
        next: If `limit` has cut the list short, what to pass as `after` for the rest. Else None.
    """

    def __init__(self, runs: Iterable[T] = (), next: str | None = None) -> None:
        super().__init__(runs)
        self.next = next


class FindingMethods(ClientParts):
    async def get(self, run_id: str) -> Run[Any]:
        """Return a handle on the run whose id is `run_id`.

        Raises:
            RunNotFound: The store has no such run.
        """
        rows = await self._access.read(self._access.store.get, [checked_name(run_id, "a run id")])
        if run_id not in rows:
            raise not_found(run_id)
        return Run(self, rows[run_id])

    async def list(
        self,
        status: Statuses | None = None,
        workflow: Runnable[Any] | str | None = None,
        limit: int | None = 100,
        after: Run[Any] | str | None = None,
        **filters: Unpack[KeywordFilters],
    ) -> RunList[Run[Any]]:
        """Return the runs that match all of the given filters, newest first.

        Args:
            status: Only runs with this `Status`, or with one of these. `"live"` and `"ended"`
                each stand for all such statuses.
            workflow: Only runs of this workflow, or of the workflow with this name.
            limit: The most runs to return, or None for all of them.
            after: To get the next page, pass the `next` of the previous page, or its last run.
                The `next` works even if that run has been purged, unless it was stored as text.
            key: Only runs that were started with this key.
            parent: Only children of the run with this id.
            prefix: Only runs whose ids start with this.
            attributes: Only runs that have each of these attributes. `1` and `"1"` differ.
            since: Only runs that were created at or after this `datetime` or Unix time. A
                `timedelta` means that long ago.
            until: Only runs that were created before this.
            **filters: Those from `key` on. A filter that is None is left out.

        Example::

            async with tercet.open_client("runs.db") as client:
                for number in range(3):
                    await client.start("invoice", number, attributes={"tenant": "acme"})
                page = await client.list(attributes={"tenant": "acme"}, limit=2)
                rest = await client.list(attributes={"tenant": "acme"}, after=page.next)
                assert (len(page), len(rest), rest.next) == (2, 1, None)
        """
        access = self._access
        checked = checked_filters(
            {"status": status, "workflow": workflow, **filters}, access.clock()
        )
        if limit is not None:
            check_count(limit, "limit")
        last = after.id if isinstance(after, Run) else position_of(after and str(after))
        rows = await access.read(
            access.store.runs, after=last, limit=limit and limit + 1, **checked
        )
        is_cut = limit is not None and len(rows) > limit
        return RunList(
            (Run(self, row) for row in rows[:limit]),
            cursor_after(rows[-2]) if is_cut else None,
        )

    async def count(
        self,
        status: Statuses | None = None,
        workflow: Runnable[Any] | str | None = None,
        **filters: Unpack[KeywordFilters],
    ) -> int:
        """Return how many runs match `status`, `workflow` and the other `filters` of `list`."""
        access = self._access
        given = {"status": status, "workflow": workflow, **filters}
        return await access.call(access.store.count, **checked_filters(given, access.clock()))

    async def retry_all(
        self,
        *,
        deadline: When | None = None,
        everything: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
        **filters: Unpack[RunFilters],
    ) -> BulkResult:
        """Call `Run.retry` on each held or failed run that matches. One refusal stops no other.

        Args:
            deadline: As for `Run.retry`.
            everything: Needed if there is no filter.
            dry_run: Change nothing, and report what would be done.
            progress: A function that is called now and then with the `BulkResult` so far.
            **filters: As for `list`, except that none may be None or empty.

        Raises:
            InvalidArgument: There is no filter, one is empty, or `status` is one that this call
                does not act on.
        """
        return await bulk.Retry(self, filters, everything, dry_run, deadline).run(progress)

    async def cancel_all(
        self,
        *,
        force: bool = False,
        everything: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
        **filters: Unpack[RunFilters],
    ) -> BulkResult:
        """Call `Run.cancel`, with `force`, on each live run that matches.

        `everything`, `dry_run`, `progress`, the `filters` and the errors are as for `retry_all`.

        Example::

            async with tercet.open_client("runs.db") as client:
                for tenant in ("acme", "acme", "globex"):
                    await client.start("invoice", attributes={"tenant": tenant})
                assert (await client.cancel_all(attributes={"tenant": "acme"})).done == 2
        """
        return await bulk.Cancel(self, filters, everything, dry_run, force).run(progress)

    async def purge(
        self,
        older_than: Duration | None = None,
        *,
        everything: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
        **filters: Unpack[RunFilters],
    ) -> int:
        """Delete runs that have ended, and return how many were deleted.

        A run and its descendants are deleted together, and so are the turns of a graph's thread. If
        one run of such a group is live or too recent, the whole group is kept. So the filters
        choose among runs that have no parent, and a thread goes only if all of its turns match.

        `everything`, `dry_run`, `progress`, the `filters` and the errors are as for `retry_all`.

        Args:
            older_than: Only runs that ended at least this long ago, in seconds or as a `timedelta`.
                This counts as a filter.
        """
        purge = bulk.Purge(self, filters, everything, dry_run, older_than)
        return (await purge.run(progress)).done

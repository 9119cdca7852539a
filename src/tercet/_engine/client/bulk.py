"""Retrying, cancelling or purging every run that matches some filters.

The runs are read a page at a time, newest first, so memory does not grow with their number and runs
that start meanwhile are left alone. Each run is its own write, and all of it is safe to repeat.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import attrs

from tercet._dsl.concurrency import open_group
from tercet._dsl.options import Duration, seconds
from tercet._dsl.starting import When, time_of
from tercet._engine.client.connection import ClientParts
from tercet._engine.client.filters import checked_filters
from tercet._engine.client.run import Run
from tercet._engine.limits.records import delete_spent_records
from tercet._engine.state import batches
from tercet._errors import InvalidArgument, StoreError, TercetError, UsageError
from tercet.stores._protocol import (
    ENDED,
    LIVE,
    Batch,
    Filters,
    RunRow,
    Status,
    Store,
    cursor_after,
    position_of,
)
from tercet.stores._search import search_for, terms_of

_PAGE = 500
#: Runs that are acted on at once, so that they share commits.
_AT_ONCE = 20
_MOST_ERRORS = 100


@attrs.frozen
class BulkResult:
    """What `Client.retry_all` or `Client.cancel_all` has done, or in a dry run would do.

    Attributes:
        matched: How many runs matched the filters.
        done: How many of them were retried or cancelled.
        refused: How many were not, because the call for that run alone raises an error.
        errors: By run id, the errors of the first 100 that refused.
    """

    matched: int = 0
    done: int = 0
    refused: int = 0
    errors: Mapping[str, TercetError] = attrs.Factory(dict)


def plain_bulk(result: BulkResult) -> dict[str, Any]:
    errors = [
        {"id": run_id, "error": {"type": type(error).__name__, "message": str(error)}}
        for run_id, error in result.errors.items()
    ]
    return attrs.asdict(result, recurse=False) | {"errors": errors}


Progress: TypeAlias = Callable[[BulkResult], object]


class Bulk:
    """One pass over the matching runs."""

    verb: ClassVar[str]
    #: The statuses of the runs that it can act on.
    statuses: ClassVar[frozenset[Status]]
    #: Whether the store can do all of it at once, if nobody asks for progress.
    is_one_call = False

    def __init__(
        self, client: ClientParts, given: Mapping[str, Any], everything: bool, dry_run: bool
    ) -> None:
        self.result = BulkResult()
        #: Whether `limit` cut the pass short, and the `after` with which another would go on.
        self.more = False
        self.after: str | None = None
        self.filters = self._checked(given, everything, client._access.clock())
        self._client = client
        self._access = client._access
        self._dry_run = dry_run
        self._progress: Progress | None = None
        #: Runs that are to be acted on together.
        self._waiting: list[RunRow] = []
        #: The runs that have been acted on before their turn, with the times of their creation.
        self._early: dict[str, float] = {}

    def _checked(self, given: Mapping[str, Any], everything: bool, now: float) -> Filters:
        filters = checked_filters(given, now)
        for name, value in given.items():
            # A variable that was never set must not widen the search.
            if value is None or (not value and not isinstance(value, int | float)):
                raise InvalidArgument(
                    f"The filter {name!r} is empty. Give it a value, or leave it out."
                )
        if not filters and everything is not True:
            raise InvalidArgument(
                f"No filter was given. To {self.verb} every run, pass `everything=True`."
            )
        statuses = self.statuses.intersection(filters.get("statuses") or Status)
        if not statuses:
            known = ", ".join(each for each in Status if each in self.statuses)
            raise InvalidArgument(f"To {self.verb} a run, its status must be one of: {known}.")
        return filters | {"statuses": statuses}

    async def run(
        self, progress: Progress | None = None, limit: float = math.inf, after: str | None = None
    ) -> BulkResult:
        self.after, self._progress = after, progress
        taken = 0
        async with contextlib.aclosing(self._rows(self.filters, after)) as rows:
            async for row in rows:
                if self._early.pop(row.id, None) is None:
                    if not await self._is_target(row):
                        continue
                    if taken >= limit:
                        self.more = True
                        break
                    await self._take(row)
                    taken += 1
                    if taken % _PAGE == 0:
                        # Those that have ceased to match never come up.
                        early = self._early.items()
                        self._early = {each: at for each, at in early if at <= row.created}
                self.after = cursor_after(row)
        await self._try_all(self._waiting)
        return self.result

    async def _take(self, row: RunRow) -> None:
        if row.key is None and row.parent is None:
            self._waiting.append(row)
            if len(self._waiting) == _AT_ONCE:
                await self._try_all(self._waiting)
                self._waiting.clear()
            return
        # The order of related runs matters, so they go one at a time.
        for each in await self._ahead_of(row):
            self._early[each.id] = each.created
            await self._try_all([each])
        await self._try_all([row])

    async def _try_all(self, rows: Sequence[RunRow]) -> None:
        async with open_group(first_only=True) as group:
            for row in rows:
                group.start_soon(self._try, row)
        if rows and self._progress is not None:
            self._progress(self.result)

    async def _rows(self, filters: Filters, after: str | None) -> AsyncGenerator[RunRow]:
        read, runs, last = self._access.call, self._access.store.runs, position_of(after)
        while page := await read(runs, after=last, limit=_PAGE, **filters):
            for row in page:
                yield row
            last = page[-1].number

    async def _try(self, row: RunRow) -> None:
        done, refusal = 0, None
        try:
            done = await self._act(row)
        except StoreError:
            raise
        except TercetError as error:
            refusal = error
        old = self.result
        errors = old.errors
        if refusal is not None and len(errors) < _MOST_ERRORS:
            errors = {**errors, row.id: refusal}
        self.result = BulkResult(
            old.matched + 1, old.done + done, old.refused + bool(refusal), errors
        )

    async def _is_target(self, row: RunRow) -> bool:
        return True

    async def _ahead_of(self, row: RunRow) -> Sequence[RunRow]:
        """Older matching runs that are to be acted on before this one, in order."""
        return ()

    async def _act(self, row: RunRow) -> int:
        """Returns how many runs that has changed."""
        raise NotImplementedError


class Retry(Bulk):
    verb = "retry"
    statuses = frozenset({Status.HELD, Status.FAILED})

    def __init__(
        self,
        client: ClientParts,
        given: Mapping[str, Any],
        everything: bool,
        dry_run: bool,
        deadline: When | None = None,
    ) -> None:
        super().__init__(client, given, everything, dry_run)
        time_of(deadline, 0, "deadline")
        self._deadline = deadline

    async def _ahead_of(self, row: RunRow) -> Sequence[RunRow]:
        """Runs with one key execute oldest first."""
        if row.key is None or row.in_series:
            return ()
        older = self._rows(self.filters | {"key": row.key}, row.id)
        return [each async for each in older if each.id not in self._early][::-1]

    async def _act(self, row: RunRow) -> int:
        async def write(row: RunRow, batch: Batch) -> bool:
            return self._dry_run or await self._client._write(batch, row.id) is None

        await Run(self._client, row)._retry(write, self._deadline)
        return 1


class Cancel(Bulk):
    verb = "cancel"
    statuses = LIVE

    def __init__(
        self,
        client: ClientParts,
        given: Mapping[str, Any],
        everything: bool,
        dry_run: bool,
        force: bool = False,
    ) -> None:
        super().__init__(client, given, everything, dry_run)
        self._force = force

    async def _ahead_of(self, row: RunRow) -> Sequence[RunRow]:
        """A parent that heard of its child's end before its own cancellation would fail."""
        access, search = self._access, search_for(**self.filters)
        ancestors: list[RunRow] = []
        while row.parent is not None and row.parent not in self._early:
            if not (found := await access.read(access.store.get, [row.parent])):
                break
            row = found[row.parent]
            if search.matches(row, terms_of(row.attributes)):
                ancestors.insert(0, row)
        return ancestors

    async def _act(self, row: RunRow) -> int:
        run: Run[Any] = Run(self._client, row)
        if not self._dry_run:
            await run.cancel(force=self._force)
        elif row.status is Status.HELD and not self._force:
            batches.check_cleanup(row, await run._readable_entries())
        return 1


class Purge(Bulk):
    """Deletes a group if its first run matches or, for a series, if all of the series does."""

    verb = "purge"
    statuses = ENDED

    def __init__(
        self,
        client: ClientParts,
        given: Mapping[str, Any],
        everything: bool,
        dry_run: bool,
        older_than: Duration | None = None,
    ) -> None:
        super().__init__(client, given, everything or older_than is not None, dry_run)
        self._before = self._access.clock() - seconds(
            0 if older_than is None else older_than, "older_than"
        )
        self.is_one_call = not (given or dry_run)

    async def run(
        self, progress: Progress | None = None, limit: float = math.inf, after: str | None = None
    ) -> BulkResult:
        if not (self._dry_run or after):
            await delete_spent_records(self._access)
        if not self.is_one_call or progress or limit < math.inf or after:
            return await super().run(progress, limit, after)
        await self._access.wait_for_application()
        # The store finds the groups much faster.
        count = await self._access.call(self._access.store.purge, self._before)
        return BulkResult(count, count)

    async def _is_target(self, row: RunRow) -> bool:
        if row.parent is not None or row.updated >= self._before:
            return False
        if not row.in_series:
            return True
        read, store = self._access.read, self._access.store
        # A series is taken at its oldest run, so that no run which is yet to come is deleted.
        if await read(store.runs, key=row.key, after=row.id, limit=1):
            return False
        in_series: Filters = self.filters | {"key": row.key}
        return await read(store.count, **in_series) == await read(store.count, key=row.key)

    async def _act(self, row: RunRow) -> int:
        call, store = self._access.call, self._access.store
        if self._dry_run:
            count = await call(_purgeable, store, row, self._before)
        else:
            await self._access.wait_for_application()
            count = await call(store.purge, self._before, row.group)
        if not count:
            self.after = row.id
            raise UsageError(
                f"Run {row.id!r} is kept, since a run that goes with it is live or too recent."
            )
        return count


BULK: dict[str, Callable[..., Bulk]] = {each.verb: each for each in (Retry, Cancel, Purge)}


def _purgeable(store: Store, first: RunRow, before: float) -> int:
    """What `Store.purge` would return for the group that this run began. It blocks."""

    def each_run(filters: Filters) -> Iterator[RunRow]:
        after = None
        while page := store.runs(after=after, limit=_PAGE, **filters):
            after = page[-1].number
            yield from page

    count = 0
    levels = [each_run({"key": first.key}) if first.in_series else iter([first])]
    while levels:
        if (row := next(levels[-1], None)) is None:
            levels.pop()
        elif row.status not in ENDED or row.updated >= before:
            return 0
        else:
            count += 1
            levels.append(each_run({"parent": row.id}))
    return count

"""An application's connection in place of a store's own, with a savepoint for each write."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from tercet.stores._borrowed import Execute, Rows, Values, elsewhere

_T = TypeVar("_T")


class BorrowedFile:
    """Has what a client's calls use of a `StoreFile`, and of the connection that that lends."""

    question_open = False
    in_transaction = True

    def __init__(self, path: Path, dialect: str, execute: Execute) -> None:
        if dialect != "sqlite":
            raise elsewhere(f"the file {path}", "PostgreSQL")
        theirs = execute("PRAGMA database_list").fetchone()[2]
        if not (theirs and os.path.exists(theirs) and path.samefile(theirs)):
            raise elsewhere(f"the file {path}", theirs or "a database in memory")
        # This takes the write lock. After a read, any commit by a worker would make that fail.
        execute("DELETE FROM tercet_version WHERE 0")
        self._execute = execute
        self._is_writing = False
        self.total_changes = 0

    def read(self, work: Callable[[Any], _T]) -> _T:
        return work(self)

    def write(self, work: Callable[[Any], _T], *, wait: bool = True) -> _T:
        try:
            return work(self)
        finally:
            self.rollback()

    def execute(self, statement: str, values: Values = ()) -> Rows:
        match statement:
            case "BEGIN":
                return Rows([], 0)
            case "BEGIN IMMEDIATE":
                self._is_writing, statement = True, "SAVEPOINT tercet"
            case "COMMIT":
                self._is_writing, statement = False, "RELEASE tercet"
        rows = self._execute(statement, values)
        self.total_changes += max(rows.rowcount, 0)
        return rows

    def executemany(self, statement: str, values: Iterable[Values]) -> Rows:
        return Rows([], sum(self.execute(statement, each).rowcount for each in values))

    def rollback(self) -> None:
        if self._is_writing:
            self._execute("ROLLBACK TO tercet")
            self.execute("COMMIT")

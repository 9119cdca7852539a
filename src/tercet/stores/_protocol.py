"""The contract between the engine and a store.

A store knows nothing of workflows. It keeps rows of runs, and under each run a journal, a stream
of emits and an inbox, all as opaque ASCII text. It also keeps worker leases and small versioned
documents. Everything is written through `Store.write`, in atomic batches of the operations below.

Methods are blocking and thread-safe. Times are Unix seconds from the caller's clock, except that
leases run on the store's own. Every failure is a `StoreError` that names its cause and holds no
password. Ids, keys and names are any text without NUL or lone surrogates. An operation that writes
under a run that does not exist refuses with "missing".
"""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import (
    Generic,
    Literal,
    NamedTuple,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    runtime_checkable,
)

import attrs

from tercet._errors import StoreError
from tercet._records import frozen

_T = TypeVar("_T")


_CURSOR = re.compile("cursor:([0-9]{1,15})")


def cursor_after(row: RunRow) -> str:
    """The text by which a user asks for the runs that are listed after this one."""
    return f"cursor:{row.number}"


def position_of(after: str | None) -> str | int | None:
    """The `after` of `Store.runs`, from a user's run id or `cursor_after`."""
    found = _CURSOR.fullmatch(after or "")
    return int(found[1]) if found else after


class Status(enum.StrEnum):
    """The state of a run. Each member equals its name in lower case, as in `status == "held"`.

    Attributes:
        PENDING: No worker has taken the run yet, an older run with its key has not ended, it or
            all of its tasks wait for a `Limit`, or it is a graph's turn that waits for a caller.
        RUNNING: A worker is executing the run.
        WAITING: The run is only waiting for messages, answers, children or time.
        HELD: The run cannot go on safely, and has been paused with nothing lost. `Run.result`
            raises the reason, and `Run.retry` continues the run.
        COMPLETED: The workflow returned.
        FAILED: The workflow raised an exception.
        CANCELLED: The run was cancelled.
    """

    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    HELD = "held"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


ENDED = frozenset({Status.COMPLETED, Status.FAILED, Status.CANCELLED})
LIVE = frozenset(Status) - ENDED


#: In a search, True, 1 and "1" are different values, and 1.0 is the same as 1.
Attribute: TypeAlias = str | int | float | bool
Attributes: TypeAlias = Mapping[str, Attribute]


class Lane(NamedTuple):
    """The fields by which a worker decides whether it can execute a run."""

    queue: str
    workflow: str
    #: The workflow at the top of the run's chain of parents.
    family: str
    #: Opaque text by which a worker decides whether its code may execute the run.
    version: str = ""


def _with_types(attributes: Attributes) -> object:
    return {name: (type(value), value) for name, value in attributes.items()}


@frozen
class RunRow:
    """One run.

    It is *due* when it has no owner, is neither held nor ended, has `wake_at <= now`, and is the
    oldest live run with its key, if it has one.
    """

    id: str
    lane: Lane
    #: Runs that are purged together or not at all: a run and its descendants, or a series.
    group: str
    #: Identifies the arguments that the run was started with.
    fingerprint: str
    created: float
    updated: float
    key: str | None = None
    parent: str | None = None
    status: Status = Status.PENDING
    wake_at: float | None = None
    owner: str | None = None
    #: The fencing token. It grows by one each time the run is claimed, released or freed.
    epoch: int = 0
    #: Times that an owner died while the run was running, since an `Update` last set it.
    crashes: int = 0
    #: The number of the last message posted. Messages are numbered from 1, in commit order.
    mail: int = 0
    #: The number of the last message that an owner has looked at.
    seen: int = 0
    #: What the run waits for, or why it is held.
    detail: str = ""
    #: Of the due runs, those with the highest priority are claimed first.
    priority: int = 0
    #: What the run can be searched by.
    attributes: Attributes = attrs.field(factory=dict, eq=_with_types, hash=False)
    #: A digest in hex that the runs which are likely to wait for the same limits share, or empty.
    #: A store may replace it with another that they share.
    fair_key: str = attrs.field(default="", eq=False)
    #: The store gives each run a positive number, higher than those of the runs that it has.
    number: int = attrs.field(default=0, eq=False)

    @property
    def in_series(self) -> bool:
        """Whether the run continues the earlier runs with its key, and so shares their group.

        A run in a series inherits the messages that the one before it left unread, and a fork of
        it begins another series. Its own code has no clean-up to do, though its tasks may.
        """
        return self.key == self.group != self.id


@frozen
class Fence:
    """Refuse with "fenced" unless the run exists and has this owner and epoch."""

    run: str
    owner: str | None
    epoch: int


@frozen
class ExpectMail:
    """Refuse with "changed" unless the run exists and its `mail` is this."""

    run: str
    mail: int


@frozen
class ExpectHead:
    """Refuse with "changed" unless `run` is the newest run with this key (None: there is none)."""

    key: str
    run: str | None


@frozen
class Create:
    """Add a run exactly as given, or refuse with "exists".

    A row that names an owner comes after a `Lease` for that owner in the same batch.
    """

    row: RunRow


@frozen
class Append:
    """Add journal entries, numbered from `seq`. The writer keeps the numbers unique and rising."""

    run: str
    seq: int
    entries: Sequence[str]


@frozen
class Trim:
    """Delete the journal entries numbered below `seq`."""

    run: str
    seq: int


@frozen
class Publish:
    """Add a chunk to the run's stream. Cursors rise, and are below 2**63."""

    run: str
    cursor: int
    text: str


@frozen
class Post:
    """Add a message to a run's inbox, and make the run wake now if it is live with no owner.

    The checks, in order: the run is "missing"; it has had a message with this `dedupe`, read or
    not ("duplicate"); it has "ended"; its inbox holds `most` messages already ("full"). A "strict"
    post refuses with that reason. A "lenient" one is skipped, and the batch goes on. A "keep" post
    is strict, except that an ended run accepts it.

    To wake now, `wake_at` becomes the smaller of itself and `at`.
    """

    run: str
    text: str
    at: float
    dedupe: str | None = None
    mode: Literal["strict", "lenient", "keep"] = "strict"
    most: int | None = None


@frozen
class Remember:
    """Count each of these as a `Post.dedupe` that the run has had, if it does not already."""

    run: str
    ids: Sequence[str]


@frozen
class Consume:
    """Delete these messages from the inbox, where they are still there."""

    run: str
    numbers: Sequence[int]


@frozen
class Update:
    """Set these fields of a run's row; `at` becomes `updated`.

    Without `release`, `wake_at` is ignored. With it the run also loses its owner and its epoch
    grows. Its `wake_at` then becomes the one given, or `at` if that is sooner and `mail > seen`, so
    that no wake-up is lost. An ended status always comes with `release`, and a released run may be
    made live again.
    """

    run: str
    status: Status
    at: float
    detail: str = ""
    seen: int = 0
    crashes: int = 0
    release: bool = False
    wake_at: float | None = None


@frozen
class Take:
    """Make `owner` the run's owner, with a new epoch, whether or not the run is due.

    It comes after a `Fence` for the run and a `Lease` for that owner in the same batch.
    """

    run: str
    owner: str


@frozen
class Move:
    """Put a run in another lane, which has the same workflow."""

    run: str
    lane: Lane


@frozen
class SetAttributes:
    """Replace all of a run's attributes."""

    run: str
    attributes: Attributes


@frozen
class Put:
    """Write a document, or delete it if `text` is None.

    With a `version`, refuse with "changed" unless the document has it (0: there is none). A new
    document has `first_version`, and each write adds one. One that names a `run` is purged with it.
    """

    name: str
    text: str | None
    version: int | None = None
    run: str | None = None
    #: From 1 to 2**40. A random one tells a document from an earlier one that had the same name.
    first_version: int = 1


@frozen
class Lease:
    """Record that a worker is alive, and is overdue after `seconds` more."""

    worker: str
    seconds: float


@frozen
class Retire:
    """Forget a worker, and free any run that it still owns as `claim` would, counting no crash."""

    worker: str


Operation: TypeAlias = (
    Fence
    | ExpectMail
    | ExpectHead
    | Create
    | Append
    | Trim
    | Publish
    | Post
    | Remember
    | Consume
    | Update
    | Take
    | Move
    | SetAttributes
    | Put
    | Lease
    | Retire
)
Batch: TypeAlias = Sequence[Operation]
Refusal: TypeAlias = Literal["fenced", "changed", "exists", "missing", "duplicate", "ended", "full"]


class Filters(TypedDict, total=False):
    """What a run must match in `Store.runs` and `Store.count`. None is no filter."""

    statuses: Collection[Status] | None
    workflow: str | None
    key: str | None
    parent: str | None
    #: The run has each of these.
    attributes: Attributes | None
    #: What its id starts with.
    prefix: str | None
    #: `since <= created < until`.
    since: float | None
    until: float | None
    #: For a store that wraps another: the run has one `_search.term_of` from each collection.
    terms: Sequence[Collection[str]]


class Kept(NamedTuple):
    """What a run still has. It tells a reader whether earlier pages are out of date."""

    #: The number of the oldest entry in the journal, if there is one.
    first_seq: int | None
    #: The numbers of the messages in the inbox.
    unread: frozenset[int]


@frozen
class Page:
    """A consistent snapshot of parts of one run. Each list holds (number, text), rising."""

    row: RunRow
    entries: Sequence[tuple[int, str]] = ()
    emits: Sequence[tuple[int, str]] = ()
    messages: Sequence[tuple[int, str]] = ()
    #: Whether a list has filled the page, so that more of that list may follow.
    cut: bool = False
    kept: Kept | None = None


@frozen
class Listing(Generic[_T]):
    """One page of a list. `cursor` asks for the next page, and is None on the last."""

    items: Sequence[_T]
    cursor: str | None


@frozen
class Claimed:
    #: The runs that the worker now owns, as they are after the claim.
    rows: Sequence[RunRow]
    #: The earliest `wake_at` among the wanted runs that are left and lack nothing else to be due.
    next_wake: float | None
    #: The workers whose leases have run out, and that do not count as dead yet.
    overdue: Collection[str] = attrs.field(default=(), eq=False)


@frozen
class Document:
    name: str
    text: str
    version: int
    #: The run that the document is purged with.
    run: str | None = None


class JournalDropped(StoreError):
    """The pages of a run that have been read so far are out of date. Read it again."""


class BatchesRejected(StoreError):
    """Some batches of a write failed, and the others were applied or refused as usual."""

    def __init__(self, results: Sequence[Refusal | StoreError | None]) -> None:
        super().__init__(next(str(each) for each in results if isinstance(each, StoreError)))
        #: For each batch, what `Store.write` would have returned, or the batch's own error.
        self.results = results


class StoreBusy(StoreError):
    """`write(wait=False)` would have had to wait. Nothing was written."""


#: A topic of `Store.subscribe`: some run may have become due, or have a new `wake_at`.
WORK = ""
#: The document that marks a store as encrypted, and holds the ids of the keys that it has seen.
KEY_LIST = "encryption keys"
#: The document with the history of the code's versions. It lasts as long as its store.
HISTORY = "code versions"
#: What the names of the documents that hold long-term memory start with.
MEMORY_PREFIX = "memory/"
#: Why a store is not upgraded. The upgrade shuts those workers out, so their tasks would run again.
OLD_WORKERS = (
    "it needs an upgrade, and workers of tercet 0.1 are executing its runs. Stop them first. "
    "One that was killed counts until its lease runs out"
)
#: Why a store is not opened with `upgrade=False`.
NOT_UPGRADED = (
    "it is from tercet 0.1, which could not use it after an upgrade, so nothing was changed. Stop "
    "the processes of 0.1 and run `tercet upgrade`, or run that on a copy of the store"
)


@runtime_checkable
class Store(Protocol):
    """The type of a store object, for type hints.

    Pass a store wherever tercet takes `store`, and call `close` when you are done with it. Its
    other methods are the contract between the engine and tercet's own stores, and may change.
    """

    @property
    def medium(self) -> Literal["memory", "disk", "network"]:
        """How long calls may block, which decides whether the engine uses a thread for them.

        "memory": never. "disk": reads never wait for a writer. "network": any call may wait.
        """

    @property
    def url(self) -> str | None:
        """What another process passes to `open_store` to reach this store, if one can."""

    def write(self, batches: Sequence[Batch], *, wait: bool = True) -> list[Refusal | None]:
        """Apply each batch wholly or not at all, in order, and make them durable together.

        An operation sees those before it. A refused batch does not affect the others. The store
        rides out lock contention and lost connections itself, and applies a batch only once
        however often it retries. Batches may be of any size; large ones take several commits
        between them, but never within one batch.

        If the store cannot apply some batches, it applies the others, except for later ones for
        the same runs, and raises `BatchesRejected`. A batch that has failed, there or with any
        other `StoreError`, may still have been applied.

        With `wait=False`, a "disk" store raises `StoreBusy` where it would wait for a lock.
        """

    def claim(
        self,
        lease: Lease,
        now: float,
        wanted: Callable[[Lane], bool],
        limit: int,
        group: str | None = None,
        postponed: Collection[str] = (),
    ) -> Claimed:
        """Take up to `limit` due runs from wanted lanes, and from `group` alone if one is given.

        First, other workers that are dead are forgotten and their runs freed: no owner, a new
        epoch, a `wake_at` of 0; one that was running becomes pending and counts a crash. Then due
        runs get this owner and a new epoch, and the lease is recorded. The highest priority goes
        first, then the earliest `wake_at`, then the oldest run.

        Runs that have never had an owner, and whose `fair_key` is in `postponed`, are left while
        any other is due, whatever its priority. The others' keys then take turns, and the claim
        may take fewer than `limit` and give too early a `next_wake`. See `_fairness.py`.
        `postponed` does not go with a `group`.

        A claim that finds nothing to do writes nothing. Its cost does not depend on how many runs
        it leaves, or on lanes where no run has a time to wake.

        If the store can have outages, a worker whose lease has run out is at first only overdue.
        Claims through one store object must find it so for a while. See `_outage_grace.py`.
        """

    def get(self, ids: Collection[str]) -> dict[str, RunRow]:
        """The rows of those runs that exist."""

    def read(
        self,
        run: str,
        *,
        entries: int | None = None,
        emits: int | None = None,
        messages: int | None = None,
        limit: int | None = None,
    ) -> Page | None:
        """The run's row and the parts asked for, or None if there is no such run.

        Each part starts at the given number, inclusive, and has at most `limit` items.
        `entries=-1` asks for the last entry alone. A large result is joined from several calls of
        `read_page`, and is still one snapshot. `_paging.pages` gives the pages one at a time.
        """

    def read_page(
        self,
        run: str,
        *,
        entries: int | None = None,
        emits: int | None = None,
        messages: int | None = None,
        limit: int | None = None,
        kept: bool = False,
    ) -> Page | None:
        """Like `read`, but each part ends with the item that brings it to `_paging.PAGE_BYTES`.

        The page is then `cut`, unless that item is the one that `entries=-1` asked for.
        `kept=True` asks for `Page.kept`.
        """

    def list_message_ids(self, run: str, cursor: str | None = None) -> Listing[str]:
        """A page of each `Post.dedupe` that a run has had, in any order. One may come twice."""

    def runs(
        self,
        *,
        after: str | int | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[RunRow]:
        """Matching runs, newest first by order of creation, continuing past the run `after`.

        `after` is an id, which raises `RunNotFound` if it is unknown, or a `RunRow.number`, whose
        run may have been purged. Each filter has an index, and a search goes through the narrowest.
        """

    def count(self, **filters: Unpack[Filters]) -> int:
        """How many runs match."""

    def counts(self) -> dict[tuple[Lane, Status], int]:
        """How many runs each lane has with each status, if any. It reads counters, not runs."""

    def oldest_pending(self, now: float) -> RunRow | None:
        """Of the pending runs that are due, the one with the earliest `wake_at`."""

    def documents(self, prefix: str) -> list[Document]:
        """The documents whose names start with `prefix`, in order of name."""

    def list_documents(
        self, prefix: str, cursor: str | None = None, size: int | None = None
    ) -> Listing[Document]:
        """A page of `documents`, which ends with the one that brings its texts to `size` bytes.

        The page starts after the name `cursor`, which starts with `prefix` and need not exist. The
        default size is `_paging.PAGE_BYTES`.
        """

    def purge(self, before: float, group: str | None = None) -> int:
        """Delete each group whose runs have all ended, with `updated < before`; count the runs.

        A group goes atomically, with everything stored under its runs.
        """

    def subscribe(self, changed: Callable[[Collection[str] | None], None]) -> Callable[[], None]:
        """Call `changed` soon after writes, until the returned function is called.

        It may be called from any thread, and must not block. Its argument holds `WORK` and the
        ids of the runs that were touched, or is None if anything may have changed. Writes through
        this same object are reported too. A call may be lost or spurious: the engine also polls.

        A "network" store reports `WORK` in a call of its own, after the one for the write's runs.
        Any ids that come with it are of the runs that the write may have made due.
        """

    def close(self) -> None:
        """Free connections and threads. Calls that are waiting give up with a `StoreError`."""

"""A store that encrypts every value on its way into another, with AES-256-GCM.

Each text is bound to its run and its place there. One that cannot be decrypted is handed on as
`Unreadable`, so that it stops whoever needs it and nobody else, and is never altered.
docs/encryption.md has the format, and what stays visible.
"""

from __future__ import annotations

import base64
import copy
import hmac
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal, Unpack

from attrs import evolve

from tercet._errors import InvalidArgument, StoreError
from tercet._journal.codec import Unreadable
from tercet.stores._borrowed import Execute, is_locked_by_application, join
from tercet.stores._paging import PagedReads
from tercet.stores._protocol import (
    HISTORY,
    KEY_LIST,
    Append,
    Attributes,
    Batch,
    Claimed,
    Create,
    Document,
    Filters,
    Lane,
    Lease,
    Listing,
    Move,
    Operation,
    Page,
    Post,
    Publish,
    Put,
    Refusal,
    RunRow,
    SetAttributes,
    Status,
    Store,
    Update,
)
from tercet.stores._search import dump_attributes, load_attributes, term_of, terms_of

try:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
except ImportError as _error:
    raise StoreError(
        "An encrypted store needs the cryptography package, which comes with the extra "
        f"tercet[crypto]: {_error}"
    ) from _error

__all__ = ["EncryptedStore"]

_FORMAT = "e1"
_NONCE = 12
#: In front of each run's queue, so that a worker that has no keys never takes it.
_QUEUE = "$encrypted:"
#: The one attribute that holds all of a run's own, encrypted.
_SEALED = "$encrypted"
_RECIPE = "`openssl rand -base64 32` makes one"


class _Keys:
    """The first key encrypts. An id is derived from its key, so it cannot be given to another."""

    def __init__(self, keys: str | Iterable[str]) -> None:
        texts = keys.replace(",", " ").split() if isinstance(keys, str) else list(keys)
        if not texts:
            raise InvalidArgument(f"An encrypted store was given no key; {_RECIPE}.")
        self._by_id: dict[str, bytes] = {}
        for number, text in enumerate(texts, 1):
            try:
                key = base64.b64decode(text.strip(), b"-_", validate=True)
            except ValueError:
                key = b""
            if len(key) != 32:
                raise InvalidArgument(
                    f"Encryption key {number} of {len(texts)} is not 32 bytes in base64; {_RECIPE}."
                )
            self._by_id[hmac.digest(key, b"id", "sha256")[:4].hex()] = key
        self.ids = list(self._by_id)

    def _cipher(self, key_id: str, subject: str) -> AESGCM:
        # A key for each run, because random nonces are safe for only 2**32 texts under one key.
        return AESGCM(hmac.digest(self._by_id[key_id], f"for {subject}".encode(), "sha256"))

    def blind(self, term: str, key_id: str) -> str:
        """What stands for an attribute in searches. Without the key, guesses cannot be tested."""
        return hmac.digest(self._by_id[key_id], f"term {term}".encode(), "sha256")[:16].hex()

    def encrypt(self, text: str, subject: str, place: str) -> str:
        if isinstance(text, Unreadable):
            return str(text)
        nonce = os.urandom(_NONCE)
        sealed = self._cipher(self.ids[0], subject).encrypt(nonce, text.encode(), place.encode())
        return f"{_FORMAT}.{self.ids[0]}.{base64.b64encode(nonce + sealed).decode()}"

    def decrypt(self, text: str, subject: str, place: str) -> str:
        try:
            form, key_id, body = text.split(".")
            if form != _FORMAT:
                raise ValueError(form)
            sealed = base64.b64decode(body, validate=True)
            cipher = self._cipher(key_id, subject)
            return cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], place.encode()).decode()
        except KeyError:
            reason = (
                f"it is encrypted with key {key_id[:8]}, and this process has only "
                f"{', '.join(self.ids)}. Add that key to TERCET_KEYS."
            )
        except (ValueError, InvalidTag):
            reason = "it fails authentication, so it was changed or moved after it was encrypted."
        return Unreadable(text, reason)


class EncryptedStore(PagedReads):
    """A store that encrypts values before they reach another store. It needs the `crypto` extra.

    Args:
        store: A store that is empty, or has been encrypted from the start. Closing this store
            closes that one.
        keys: Keys of 32 bytes each, in base64, as a list or separated by commas. The first key
            encrypts, and any of them decrypts.
        create: Whether to record the first key's id in the store at once. If false, that waits
            until the first write, so that reading leaves the store unchanged.

    Raises:
        InvalidArgument: `keys` is empty, or holds something that is not a key.
        StoreError: The store has data that is not encrypted, or is encrypted with other keys.
    """

    #: Tells the engine that secrets may be stored here.
    encrypted = True

    def __init__(self, store: Store, keys: str | Iterable[str], *, create: bool = True) -> None:
        self._store = store
        self._keys = _Keys(keys)
        self._is_enrolled = False
        while not self._enrol(record=create):
            pass

    def _enrol(self, record: bool) -> bool:
        """Check the keys against those that the store has seen. False if it must be done again."""
        mine = self._keys.ids
        found = self._store.documents(KEY_LIST)
        used = found[0].text.split() if found else []
        if used and not set(used) & set(mine):
            raise StoreError(
                f"This store is encrypted with key {', '.join(used)}, and was given the wrong one "
                f"({', '.join(mine)}). To change keys, give the new one first and keep the old."
            )
        if not used and (self._store.runs(limit=1) or self._store.documents("")):
            if self._store.documents(KEY_LIST):
                return False
            raise StoreError(
                "This store holds data that is not encrypted, so it takes no keys. Unset "
                "TERCET_KEYS, or move its runs to a new store with `tercet export` and `import`."
            )
        if record and len(mine) > 1 and (mine[0] not in used or mine[0] == used[-1]):
            self._encrypt_history_again()
        self._is_enrolled = mine[0] in used
        if self._is_enrolled or not record:
            return True
        listing = Put(KEY_LIST, " ".join([*used, mine[0]]), found[0].version if found else 0)
        self._is_enrolled = self._store.write([[listing]]) == [None]
        return self._is_enrolled

    def _encrypt_history_again(self) -> None:
        """No purge removes this document, so it must move to the newest key."""
        for each in self._store.documents(HISTORY):
            if not each.text.startswith(f"{_FORMAT}.{self._keys.ids[0]}."):
                text = self._keys.decrypt(each.text, each.name, "document")
                self._store.write([[self._hide(Put(each.name, text, each.version))]])

    def __repr__(self) -> str:
        return f"<encrypted {self._store!r}>"

    @property
    def medium(self) -> Literal["memory", "disk", "network"]:
        return self._store.medium

    @property
    def url(self) -> str | None:
        """It holds no key: another process gets those from its own environment."""
        return self._store.url

    def write(self, batches: Sequence[Batch], *, wait: bool = True) -> list[Refusal | None]:
        while not self._is_enrolled:
            self._enrol(record=True)
        hidden = [[self._hide(operation) for operation in batch] for batch in batches]
        return self._store.write(hidden, wait=wait)

    def is_locked_by_application(self) -> bool:
        """As for `SqliteStore`."""
        return is_locked_by_application(self._store)

    def joined(self, dialect: str, execute: Execute) -> EncryptedStore:
        """This store, read and written within an application's transaction. See `Joinable`."""
        view = copy.copy(self)
        view._store = join(self._store, dialect, execute)
        return view

    def encrypt(self, text: str, subject: str) -> str:
        """Encrypt a text that is kept outside the store, and that belongs to this subject."""
        return self._keys.encrypt(text, subject, "outside")

    def decrypt(self, text: str, subject: str) -> str:
        """Undo `encrypt`."""
        return self._keys.decrypt(text, subject, "outside")

    def _hide(self, op: Operation) -> Operation:
        hide = self._keys.encrypt
        match op:
            case Append(run, first, entries):
                numbered = enumerate(entries, first)
                return Append(run, first, [hide(text, run, f"entry {n}") for n, text in numbered])
            case Update():
                return evolve(op, detail=hide(op.detail, op.run, "detail"))
            case Publish(run, cursor, text):
                return Publish(run, cursor, hide(text, run, f"emit {cursor}"))
            case Post():
                # The store chooses a message's number later, so the ciphertext cannot be bound to
                # it.
                return evolve(op, text=hide(op.text, op.run, "message"))
            case Put(name, str(text)):
                return evolve(op, text=hide(text, name, "document"))
            case Create(row):
                attributes = self._hide_attributes(row.id, row.attributes)
                if row.fair_key:
                    row = evolve(row, fair_key=self._keys.blind(row.fair_key, self._keys.ids[0]))
                return Create(_convert(row, hide, _hidden(row.lane), attributes))
            case Move(run, lane):
                return Move(run, _hidden(lane))
            case SetAttributes(run, attributes):
                return SetAttributes(run, self._hide_attributes(run, attributes))
        return op

    def _hide_attributes(self, run: str, attributes: Attributes) -> Attributes:
        if (text := dump_attributes(attributes)) is None:
            return {}
        keys = self._keys
        blinded = sorted(keys.blind(term, keys.ids[0]) for term in terms_of(attributes))
        return {_SEALED: keys.encrypt(text, run, "attributes"), **dict.fromkeys(blinded, True)}

    def _hide_filters(self, filters: Filters) -> Filters:
        # A run's attributes were blinded with whichever key was first when they were written.
        keys = self._keys
        filters["terms"] = [
            [term_of(keys.blind(term, key_id), True) for key_id in keys.ids]
            for term in terms_of(filters.pop("attributes", None) or {})
        ]
        return filters

    def _show(self, row: RunRow) -> RunRow:
        attributes = row.attributes
        if attributes:
            text = self._keys.decrypt(str(attributes.get(_SEALED)), row.id, "attributes")
            attributes = {_SEALED: text} if isinstance(text, Unreadable) else load_attributes(text)
        return _convert(row, self._keys.decrypt, _shown(row.lane), attributes)

    def claim(
        self,
        lease: Lease,
        now: float,
        wanted: Callable[[Lane], bool],
        limit: int,
        group: str | None = None,
        postponed: Collection[str] = (),
    ) -> Claimed:
        def wanted_here(lane: Lane) -> bool:
            return lane.queue.startswith(_QUEUE) and wanted(_shown(lane))

        claimed = self._store.claim(lease, now, wanted_here, limit, group, postponed)
        return evolve(claimed, rows=[self._show(row) for row in claimed.rows])

    def get(self, ids: Collection[str]) -> dict[str, RunRow]:
        return {id: self._show(row) for id, row in self._store.get(ids).items()}

    def read_page(self, run: str, **parts: Any) -> Page | None:
        page = self._store.read_page(run, **parts)
        show = self._keys.decrypt
        return page and evolve(
            page,
            row=self._show(page.row),
            entries=[(seq, show(text, run, f"entry {seq}")) for seq, text in page.entries],
            emits=[(cursor, show(text, run, f"emit {cursor}")) for cursor, text in page.emits],
            messages=[(number, show(text, run, "message")) for number, text in page.messages],
        )

    def list_message_ids(self, run: str, cursor: str | None = None) -> Listing[str]:
        return self._store.list_message_ids(run, cursor)

    def runs(
        self,
        *,
        after: str | int | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[RunRow]:
        rows = self._store.runs(after=after, limit=limit, **self._hide_filters(filters))
        return [self._show(row) for row in rows]

    def count(self, **filters: Unpack[Filters]) -> int:
        return self._store.count(**self._hide_filters(filters))

    def counts(self) -> dict[tuple[Lane, Status], int]:
        return {(_shown(lane), status): n for (lane, status), n in self._store.counts().items()}

    def oldest_pending(self, now: float) -> RunRow | None:
        row = self._store.oldest_pending(now)
        return row and self._show(row)

    def list_documents(
        self, prefix: str, cursor: str | None = None, size: int | None = None
    ) -> Listing[Document]:
        listing = self._store.list_documents(prefix, cursor, size)
        documents = [
            evolve(each, text=self._keys.decrypt(each.text, each.name, "document"))
            for each in listing.items
            if each.name != KEY_LIST
        ]
        return Listing(documents, listing.cursor)

    def purge(self, before: float, group: str | None = None) -> int:
        return self._store.purge(before, group)

    def subscribe(self, changed: Callable[[Collection[str] | None], None]) -> Callable[[], None]:
        return self._store.subscribe(changed)

    def close(self) -> None:
        self._store.close()


def _hidden(lane: Lane) -> Lane:
    return lane._replace(queue=_QUEUE + lane.queue)


def _shown(lane: Lane) -> Lane:
    return lane._replace(queue=lane.queue.removeprefix(_QUEUE))


def _convert(
    row: RunRow, convert: Callable[[str, str, str], str], lane: Lane, attributes: Attributes
) -> RunRow:
    # A fingerprint in the clear would let anyone test guesses at the run's arguments.
    return evolve(
        row,
        lane=lane,
        attributes=attributes,
        fingerprint=convert(row.fingerprint, row.id, "fingerprint"),
        detail=convert(row.detail, row.id, "detail"),
    )

"""Where runs are kept: the embedded stores, and `open_store`.

The network stores need drivers from extras, so they are imported only when a URL names them. The
contract in `_protocol` is between the engine and our own stores, so that it can still change.
"""

from __future__ import annotations

import importlib
import os
import re

from tercet._errors import StoreError
from tercet.stores._memory import MemoryStore
from tercet.stores._protocol import KEY_LIST, Status, Store
from tercet.stores._sqlite import SqliteStore

__all__ = ["MemoryStore", "SqliteStore", "Status", "Store", "open_store"]

# For each scheme: the name of both the extra and the module, the class, and the driver.
_POSTGRES = ("postgres", "PostgresStore", "psycopg")
_REDIS = ("redis", "RedisStore", "redis")
_SCHEMES = {"postgresql": _POSTGRES, "postgres": _POSTGRES, "redis": _REDIS, "rediss": _REDIS}


def open_store(
    target: str | os.PathLike[str] | None = None, *, create: bool = True, upgrade: bool = True
) -> Store:
    """Open a store by its path or URL. Call the store's `close` method when you are done with it.

    If `$TERCET_KEYS` is set, any store but one in memory is encrypted with those keys.

    Args:
        target: The path of a SQLite file, `":memory:"`, or a `postgresql://` or `redis://` URL. The
            default is `$TERCET_STORE`, or else `tercet.db`.
        create: Whether to create the store if it does not exist.
        upgrade: Whether to upgrade a store of an older tercet, which then cannot use it.

    Raises:
        StoreError: The store cannot be opened, is missing and `create` is false, is older and
            `upgrade` is false, needs an extra that is not installed, or is encrypted and there are
            no keys for it.
    """
    store = _open(target, create, upgrade)
    if store.medium == "memory":
        return store
    try:
        if (keys := os.environ.get("TERCET_KEYS")) is not None:
            from tercet.stores.encrypted import EncryptedStore

            return EncryptedStore(store, keys, create=create)
        if store.documents(KEY_LIST):
            raise StoreError("This store is encrypted. Put its keys in TERCET_KEYS.")
    except BaseException:
        store.close()
        raise
    return store


def _open(target: str | os.PathLike[str] | None, create: bool, upgrade: bool) -> Store:
    if target is None:
        target = os.environ.get("TERCET_STORE") or "tercet.db"
    name = os.fspath(target)
    if name == ":memory:":
        if not create:
            raise StoreError('There is no store at ":memory:", which starts empty each time.')
        return MemoryStore()
    # One slash is enough, because `Path` makes that of a URL. One letter is a Windows drive.
    url = re.match(r"[\s\ufeff\u200b]*([a-zA-Z][\w+.-]+):(//?)", name)
    if url is None or (url[2] == "/" and url[1].lower() not in _SCHEMES):
        # It refuses whatever looks like a connection string.
        return SqliteStore(name, create=create, upgrade=upgrade)

    # Errors show the scheme alone, since the rest may hold a password.
    scheme = url[1].lower()
    if "+" in scheme and (plain := scheme.partition("+")[0]) in _SCHEMES:
        raise StoreError(f"tercet chooses its own driver. Write {plain}:// for {scheme}://.")
    if scheme not in _SCHEMES:
        raise StoreError(
            f"tercet has no store for {scheme}:// URLs. Give a plain path for SQLite, "
            'such as "runs.db", or ":memory:", postgresql://... or redis://...'
        )
    if url[2] != "//":
        raise StoreError(f"The URL must start with {scheme}://. Pass it as a str, not as a Path.")
    extra, store_class, driver = _SCHEMES[scheme]
    try:
        importlib.import_module(driver)
    except ImportError as error:
        raise StoreError(
            f"A {scheme}:// store needs the {driver} package, which comes with the extra "
            f"tercet[{extra}]: {error}"
        ) from error
    opener = getattr(importlib.import_module(f"{__name__}.{extra}"), store_class)
    store: Store = opener(scheme + name[url.end(1) :].rstrip(), create=create, upgrade=upgrade)
    return store

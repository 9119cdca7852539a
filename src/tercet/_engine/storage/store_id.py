"""A random id for a store, by which records that are kept outside it say whose they are."""

from __future__ import annotations

import os
import weakref

from tercet.stores._protocol import Put, Store

#: The document that holds it. An export leaves this out.
STORE_ID = "store id"

_known: weakref.WeakKeyDictionary[Store, str] = weakref.WeakKeyDictionary()


def id_of(store: Store) -> str:
    """The store's id, which is made if it has none. This blocks."""
    while store not in _known:
        if found := store.documents(STORE_ID):
            _known[store] = found[0].text
        else:
            store.write([[Put(STORE_ID, os.urandom(8).hex(), version=0)]])
    return _known[store]

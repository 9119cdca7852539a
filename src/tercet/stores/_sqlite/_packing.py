"""How a journal entry is laid in its row: as text, or compressed with zlib as a blob.

An entry that is a good part of a page leaves a gap as large when it does not fit. Shorter ones
pack well, and longer ones fill pages of their own, so neither is worth the time to compress.
"""

from __future__ import annotations

import zlib


def pack(text: str) -> str | bytes:
    return zlib.compress(text.encode(), 1) if 512 <= len(text) <= 16384 else text


def unpack(packed: bytes) -> str:
    return zlib.decompress(packed).decode()

"""Finding where a value differs from a recorded one, of which only a sketch is stored.

A sketch cuts the value's ordered text into at most 32 blocks. It is their length, a colon, and for
each block two hex digits of a checksum of the text up to that block's end.
"""

import bisect
import zlib
from collections.abc import Iterator, Sequence

from ._fingerprint import ordered_text
from ._views import HIDDEN, preview
from ._wire import Json, to_text, untag

_BLOCKS, _LEAST_BLOCK = 32, 12
#: The most characters of a string that are shown.
_EXCERPT = 120

#: The indexes, keys and attribute names that lead to a part of a value, as Python writes them.
Path = tuple[str, ...]


def sketch(text: str) -> str:
    size = max(_LEAST_BLOCK, -(-len(text) // _BLOCKS))
    return f"{size}:{''.join(_checksums(text, size))}"


def _checksums(text: str, size: int) -> Iterator[str]:
    data, checksum = memoryview(text.encode()), 0
    for start in range(0, len(data), size):
        checksum = zlib.crc32(data[start : start + size], checksum)
        yield f"{checksum & 0xFF:02x}"


def first_difference(data: Json, recorded_sketch: str) -> list[tuple[Path, str]]:
    """The parts of `data` in the first block that differs, each with its preview."""
    digits, _, recorded = recorded_sketch.partition(":")
    if not digits.isdecimal() or not (size := int(digits[:12])):
        return []
    text = ordered_text(data)
    blocks = enumerate(_checksums(text, size))
    block = next((n for n, ours in blocks if ours != recorded[2 * n : 2 * n + 2]), None)
    if block is None:
        return []
    start, end = block * size, (block + 1) * size
    found: list[tuple[Path, str]] = []
    last = None
    position = 0
    for path, key, leaf, is_private in _leaves(data, (), ""):
        position = max(position, text.find(key, position))
        if position >= end:
            break
        written = ordered_text(leaf)
        offset = max(position, text.find(written, position + len(key)))
        position = offset + len(written)
        last = path, HIDDEN if is_private else _excerpt(leaf, start - offset, end - offset)
        if position > start:
            found.append(last)
    # If the block holds only brackets, something was added or removed after the last part.
    return found or ([last] if last else [])


def _leaves(data: Json, path: Path, key: str) -> Iterator[tuple[Path, str, Json, bool]]:
    """In the order of the text: each part's path, its key's text, and whether it is private."""
    tag, payload = untag(data)
    members: Sequence[tuple[str, str, Json]] = ()
    if tag in ("", "~tuple") and type(payload) is list:
        members = [(f"[{index}]", "", item) for index, item in enumerate(payload)]
    elif not tag and type(data) is dict:
        members = [(f"[{name!r}]", to_text(name), item) for name, item in data.items()]
    elif tag == "~object":
        members = [(f".{name}", to_text(name), payload[1][name]) for name in sorted(payload[1])]
    is_private = bool(path) and path[-1].startswith("._")
    if is_private or not members:
        yield path, key, data, is_private
        return
    for step, inner_key, item in members:
        yield from _leaves(item, (*path, step), inner_key or key)
        key = ""


def _excerpt(leaf: Json, start: int, end: int) -> str:
    """A preview, which for a long string is of the part between these offsets in its JSON."""
    if type(leaf) is not str or len(leaf) <= 50:
        return preview(leaf)
    first, last = (
        bisect.bisect(range(len(leaf)), offset, key=lambda count: len(to_text(leaf[:count])))
        for offset in (start, end)
    )
    first, last = max(0, first - 15), min(last + 15, first + _EXCERPT)
    return f"{'...' * (first > 0)}{leaf[first:last]!r}{'...' * (last < len(leaf))}"

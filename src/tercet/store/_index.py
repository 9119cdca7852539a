"""Ranking items for a query: by the user's embeddings or, if there are none, by shared words.

A vector is scaled to length 1 and packed as little-endian 32-bit floats.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import math
import re
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tercet._dsl.signatures import is_async
from tercet._errors import InvalidArgument, UsageError
from tercet.store.base import IndexConfig, PutOp

#: One step of a path: `name`, `[0]`, `[*]` or `{path, path}`.
_STEP = re.compile(r"\.?([^.\[\]{}]+|\[(?:-?\d+|\*)\]|\{[^{}]+\})")


class Index:
    """A store's checked `IndexConfig`."""

    def __init__(self, config: IndexConfig) -> None:
        check_keys(config, "index", IndexConfig)
        embed: Any = config.get("embed")
        if isinstance(embed, str):
            try:
                embed = importlib.import_module("langchain.embeddings").init_embeddings(embed)
            except ImportError as error:
                raise InvalidArgument(f"Cannot load the embeddings {embed!r}: {error}") from error
        self._model: Any = embed if hasattr(embed, "embed_documents") else None
        if self._model is None and not callable(embed):
            raise InvalidArgument(
                f"An index needs 'embed', a function from texts to vectors; got {embed!r:.80}."
            )
        self._function: Any = embed
        self.is_async = self._model is None and is_async(embed)
        self._dims = config.get("dims")
        self._fields = _parse_all(config.get("fields") or ["$"], "An index's fields")

    def texts_of(self, op: PutOp) -> list[str]:
        if op.value is None or op.index is False:
            return []
        paths = self._fields if op.index is None else _parse_all(op.index, "An item's index")
        found = (part for path in paths for part in _follow(dict(op.value), path))
        return list(dict.fromkeys(_as_text(part) for part in found if part is not None))

    def embed(self, texts: list[str], queries: list[str]) -> list[bytes]:
        """The vectors of the texts and then of the queries. It blocks."""
        if not texts and not queries:
            return []
        if self.is_async:
            raise UsageError(
                "This store's `embed` is an async function, so call `aput` and `asearch`, or give "
                "the store a plain function."
            )
        if self._model is None:
            return self._packed(self._function(texts + queries), len(texts) + len(queries))
        vectors = [*(self._model.embed_documents(texts) if texts else ())]
        vectors += map(self._model.embed_query, queries)
        return self._packed(vectors, len(texts) + len(queries))

    async def aembed(self, texts: list[str], queries: list[str]) -> list[bytes]:
        """Like `embed`, for an index that `is_async`."""
        both = texts + queries
        return self._packed(await self._function(both), len(both)) if both else []

    def _packed(self, vectors: Sequence[Sequence[float]], count: int) -> list[bytes]:
        try:
            sizes = [(len(vector), math.hypot(*vector)) for vector in vectors]
        except TypeError:
            raise InvalidArgument(
                f"`embed` must return a list of vectors, one for each text; got {vectors!r:.80}."
            ) from None
        if len(sizes) != count:
            raise InvalidArgument(f"`embed` returned {len(sizes)} vectors for {count} texts.")
        packed = []
        for vector, (dims, length) in zip(vectors, sizes, strict=True):
            if dims != (self._dims or dims):
                raise InvalidArgument(
                    f"`embed` returned a vector of {dims} numbers, and 'dims' is {self._dims}."
                )
            if not math.isfinite(length):
                raise InvalidArgument("`embed` returned a vector that holds NaN or infinity.")
            packed.append(struct.pack(f"<{dims}f", *(each / (length or 1) for each in vector)))
        return packed


def check_keys(config: Any, what: str, kind: type) -> None:
    """Refuse a `config` that is not a dict with the keys of the `TypedDict` `kind`."""
    if not isinstance(config, Mapping):
        raise InvalidArgument(f"{what} takes a dict; got {config!r:.80}.")
    for name in config.keys() - kind.__annotations__:
        raise InvalidArgument(
            f"tercet does not support {name!r} in {what}. It has {list(kind.__annotations__)}."
        )


def similarity_to(query: bytes) -> Callable[[bytes], float]:
    """A function that gives the cosine similarity of a vector to `query`."""
    unpack = struct.Struct(f"<{len(query) // 4}f").unpack
    point = unpack(query)

    def similarity(vector: bytes) -> float:
        if len(vector) != len(query):
            raise InvalidArgument(
                f"An item was embedded as {len(vector) // 4} numbers, and the query as "
                f"{len(point)}. After a change of embedding model, put each item again."
            )
        other = unpack(vector)
        # Between vectors of length 1 the distance gives the cosine, and `dist` runs in C.
        return 1 - math.dist(point, other) ** 2 / 2 if any(point) and any(other) else 0.0

    return similarity


def words_in(value: Any) -> set[str]:
    if isinstance(value, Mapping | list | tuple):
        return set().union(*map(words_in, value.values() if isinstance(value, Mapping) else value))
    return set(re.findall(r"\w+", str(value).casefold()))


def _parse_all(paths: Any, what: str) -> list[list[str]]:
    if not isinstance(paths, list | tuple) or not all(isinstance(each, str) for each in paths):
        raise InvalidArgument(f'{what} must be a list of paths, such as ["text"]; got {paths!r}.')
    return [_parse(each) for each in paths]


def _parse(path: str) -> list[str]:
    if _STEP.sub("", path):
        raise InvalidArgument(f'{path!r} is not a path, such as "text" or "pages[*].title".')
    return [] if path == "$" else _STEP.findall(path)


def _follow(value: Any, path: list[str]) -> list[Any]:
    """The parts of a value that a path leads to."""
    found = [value]
    for step in path:
        found = [inner for each in found for inner in _take_step(each, step)]
    return found


def _take_step(value: Any, step: str) -> Iterable[Any]:
    if step.startswith("{"):
        return [
            part for each in step[1:-1].split(",") for part in _follow(value, _parse(each.strip()))
        ]
    if isinstance(value, Mapping):
        return value.values() if step == "*" else [value.get(step)]
    if isinstance(value, list | tuple):
        if step in ("*", "[*]"):
            return value
        if step.startswith("["):
            with contextlib.suppress(IndexError):
                return [value[int(step[1:-1])]]
    return ()


def _as_text(part: Any) -> str:
    if isinstance(part, Mapping | list | tuple):
        return json.dumps(part, ensure_ascii=False, sort_keys=True, default=str)
    return str(part)

"""The value codec: Python values to self-describing JSON, and back.

Plain JSON stays plain, and the rest is tagged. What is dumped or loaded shares no container with
its source. Loading never imports or calls what the data names. docs/values.md has the format.
"""

from ._fingerprint import fingerprint, same_error
from ._registry import register_type
from ._shapes import check_shape, describe_shape, shape
from ._values import are_plain, dump, dump_error, expect, load, load_error
from ._views import describe_error, error_leaves, plain, preview
from ._wire import VERSION, Json, Unreadable, from_text, to_text

__all__ = [
    "VERSION",
    "Json",
    "Unreadable",
    "are_plain",
    "check_shape",
    "describe_error",
    "describe_shape",
    "dump",
    "dump_error",
    "error_leaves",
    "expect",
    "fingerprint",
    "from_text",
    "load",
    "load_error",
    "plain",
    "preview",
    "register_type",
    "same_error",
    "shape",
    "to_text",
]

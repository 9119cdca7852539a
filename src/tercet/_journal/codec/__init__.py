"""The value codec: Python values to self-describing JSON, and back.

Plain JSON stays plain, and the rest is tagged. What is dumped or loaded shares no container with
its source. Loading never imports or calls what the data names. docs/values.md has the format.
"""

from ._annotations import hidden_dict_keys, hidden_names, mentions_secret
from ._difference import first_difference, sketch
from ._fingerprint import (
    fingerprint,
    fits_fingerprint,
    ordered_fingerprint,
    ordered_text,
    same_error,
)
from ._long_lists import KnownLists, ListCache
from ._marking import mark, with_secrets
from ._records import hidden_fields, hides_field
from ._redaction import without_inputs
from ._registry import register_type
from ._secrets import NOT_STORED, UNENCRYPTED, HiddenKey, Secrecy, holds_secret
from ._shapes import check_shape, describe_shape, shape
from ._unknown import dicts_in, dropped_fields, field_names, record_name, unknown_name
from ._values import are_plain, dump, dump_error, expect, load, load_error, safe_repr
from ._views import describe_error, error_leaves, format_error, plain, preview
from ._wire import VERSION, Json, Unreadable, from_text, to_text, unhide

__all__ = [
    "NOT_STORED",
    "UNENCRYPTED",
    "VERSION",
    "HiddenKey",
    "Json",
    "KnownLists",
    "ListCache",
    "Secrecy",
    "Unreadable",
    "are_plain",
    "check_shape",
    "describe_error",
    "describe_shape",
    "dicts_in",
    "dropped_fields",
    "dump",
    "dump_error",
    "error_leaves",
    "expect",
    "field_names",
    "fingerprint",
    "first_difference",
    "fits_fingerprint",
    "format_error",
    "from_text",
    "hidden_dict_keys",
    "hidden_fields",
    "hidden_names",
    "hides_field",
    "holds_secret",
    "load",
    "load_error",
    "mark",
    "mentions_secret",
    "ordered_fingerprint",
    "ordered_text",
    "plain",
    "preview",
    "record_name",
    "register_type",
    "safe_repr",
    "same_error",
    "shape",
    "sketch",
    "to_text",
    "unhide",
    "unknown_name",
    "with_secrets",
    "without_inputs",
]

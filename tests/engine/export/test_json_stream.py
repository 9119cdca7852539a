"""`JsonStream` agrees with `json`, wherever its reads happen to end."""

import io
import json
from unittest import mock

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tercet._engine.export import json_stream

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8
)


def read(text):
    stream = json_stream.JsonStream(io.StringIO(text))
    members = {
        name: list(stream.items()) if stream.peek() == "[" else stream.value()
        for name in stream.names()
    }
    stream.end()
    return members


@seed(3)
@settings(max_examples=50, deadline=None, database=None)
@given(
    st.dictionaries(st.text(), VALUES), st.sampled_from([None, 2]), st.integers(1, 40), st.data()
)
def test_a_whole_object_is_read_and_any_shorter_one_is_refused(members, indent, chunk, data):
    text = json.dumps(members, indent=indent)
    with mock.patch.object(json_stream, "_CHUNK", chunk):
        assert read(text) == members
        with pytest.raises(json_stream.BadJson):
            read(text[: data.draw(st.integers(0, len(text) - 1))])

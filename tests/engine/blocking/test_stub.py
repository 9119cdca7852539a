"""The blocking client has the async one's members, at run time and for a type checker."""

import ast

import pytest

import tercet
from tests.engine.blocking import stub


def test_the_type_stub_is_up_to_date():
    assert stub.PATH.read_text("utf-8") == stub.stub(), "run python -m tests.engine.blocking.stub"


@pytest.mark.parametrize("kind", ["Client", "Run"])
def test_every_member_is_there_and_is_typed(kind):
    with tercet.connect(":memory:") as client:
        blocking = client if kind == "Client" else client.start("anything")
        original = blocking._on(client._session.loop())
        public = {name for name in dir(original) if not name.startswith("_")}
        assert [name for name in public if not hasattr(blocking, name)] == []
    tree = ast.parse(stub.PATH.read_text("utf-8"))
    (typed,) = (each for each in tree.body if getattr(each, "name", "") == f"Blocking{kind}")
    names = {getattr(each, "name", None) or each.target.id for each in typed.body[1:]}
    assert public - names == set()

"""A PostgreSQL store is its schema: whatever that is named, and whichever version made it."""

import subprocess
from pathlib import Path

import pytest

from tercet._errors import StoreError
from tercet.stores import open_store
from tercet.stores._network import sizes
from tercet.stores._protocol import Append, Put, Status
from tests.stores.shorthand import Listener, add, apply, ids, race, take, whole
from tests.support import servers
from tests.support.servers import wait_until

DUMP = Path(__file__).parents[1] / "released" / "0.1" / "postgres.sql"


@pytest.fixture
def schema(postgres_url):
    return postgres_url.rpartition("=")[2]


@pytest.fixture
def released(postgres_server, schema):
    """The name of a schema that 0.1 made as "released", and that has been renamed since."""
    postgres_server.sql("DROP SCHEMA IF EXISTS released CASCADE")
    restore = [servers.program("psql"), "-v", "ON_ERROR_STOP=1", postgres_server.url, "-f", DUMP]
    subprocess.run(restore, check=True, capture_output=True)
    postgres_server.sql(f"ALTER SCHEMA released RENAME TO {schema}")
    return schema


def assert_apart(renamed, namesake):
    """Use everything of a store that has an ended run, while another store has its old name."""
    add(namesake, "ended", status=Status.COMPLETED)
    add(namesake, "due", wake_at=1)
    before = namesake.runs()
    assert not {"ended", "due"} & {*ids(renamed.runs()), *take(renamed)}
    add(renamed, "due")
    apply(renamed, Append("due", 0, ["e"]), Put("doc", "x"))
    assert whole(renamed, "due").entries == [(0, "e")]
    assert renamed.purge(1e12) > 0
    assert (namesake.runs(), namesake.documents("")) == (before, [])


@pytest.mark.parametrize("through", ["postgres_server", "pgbouncer_server"])
def test_a_renamed_schema_acts_on_itself_alone(request, postgres_server, schema, opened, through):
    url = request.getfixturevalue(through).url + "?schema="
    first = opened(url + schema)
    add(first, "old", status=Status.COMPLETED)
    postgres_server.sql(f'ALTER SCHEMA {schema} RENAME TO "{schema}.Archive"')
    with pytest.raises(StoreError, match="renamed or dropped"):
        first.runs()
    assert_apart(opened(f"{url}{schema}.Archive"), opened(url + schema))


def test_a_renamed_schema_from_the_first_release_is_upgraded_whole(
    postgres_server, postgres_url, released, opened
):
    namesake = opened(postgres_server.url + "?schema=released")
    stored = [id for (id,) in postgres_server.sql(f"SELECT id FROM {released}.runs ORDER BY -n")]
    stores = race(4, lambda _: opened(postgres_url, create=False))
    assert ids(stores[0].runs()) == stored
    assert_apart(stores[0], namesake)


def test_only_the_owner_upgrades_and_other_roles_keep_their_rights(
    postgres_server, postgres_url, released, opened, monkeypatch
):
    postgres_server.sql(f"""
        CREATE ROLE {released} LOGIN PASSWORD 'p';
        GRANT USAGE ON SCHEMA {released} TO {released};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {released} TO {released}""")
    url = postgres_url.replace("tercet@", f"{released}:p@")
    with pytest.raises(StoreError, match=r"cannot upgrade.*the role that created it"):
        open_store(url)
    opened(postgres_url)
    monkeypatch.setattr(sizes, "REQUEST_SIZE", 1)
    assert add(opened(url), "new") == whole(opened(url), "new").row


def test_stores_in_one_database_do_not_hear_each_other(postgres_server, schema, opened):
    url = postgres_server.url + "?schema="
    opened(url + schema)
    names = [schema, schema + "_old", schema.upper()]
    postgres_server.sql(f"ALTER SCHEMA {schema} RENAME TO {names[1]}")
    heard = {name: Listener() for name in names}
    for name in names:
        opened(url + name).subscribe(heard[name])
    wait_until(lambda: all(heard.values()), "the listeners")
    for id in [*names, "last"]:
        for name in names if id == "last" else [id]:
            add(opened(url + name), id)
    wait_until(lambda: all({"last"} in each for each in heard.values()), "the last notices")
    assert heard == {name: [None, {name}, {"last"}] for name in names}

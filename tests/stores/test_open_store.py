"""`open_store` picks the store that its argument names."""

import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest

import tercet
from tercet._errors import StoreError
from tercet.graph import SqliteSaver
from tercet.stores import MemoryStore, SqliteStore, open_store
from tests.stores.children import output
from tests.support.connection_strings import MISTAKES


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TERCET_STORE", raising=False)


def url_of(*target):
    with closing(open_store(*target)) as store:
        return store.url


def test_the_default_is_the_variable_or_else_a_file_here(tmp_path, monkeypatch):
    assert url_of() == str(tmp_path / "tercet.db")
    monkeypatch.setenv("TERCET_STORE", "")
    assert url_of() == str(tmp_path / "tercet.db")
    monkeypatch.setenv("TERCET_STORE", "other.db")
    assert url_of() == str(tmp_path / "other.db")
    assert url_of(Path("given.db")) == str(tmp_path / "given.db")


@pytest.mark.parametrize(
    "name",
    [
        "my runs é.db",
        "a?mode=ro#%41[x].db",
        "file:x.db",
        "12:30.db",
        "2026-01-02T12:30:45.db",
        "me@example.com.db",
        "redis.db",
        "postgres",
        "lr=0.1.db",
        "it's.db",
        "password.db",
    ],
)
def test_a_path_is_taken_as_typed(tmp_path, name):
    assert url_of(name) == str(tmp_path / name)
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    "name",
    ["data/user=7/runs.db", "./user=7/runs.db", "me@example.com/runs.db", "redis/0", "T12:30/a.db"],
)
def test_a_folder_may_have_an_unusual_name(tmp_path, name):
    assert url_of(name) == url_of(url_of(name)) == str(tmp_path / name)


@tercet.workflow
async def nothing() -> None:
    pass


def from_the_variable(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TERCET_STORE", name)
        open_store()


WAYS = {
    "open_store": open_store,
    "variable": from_the_variable,
    "Path": lambda name: open_store(Path(name)),
    "SqliteStore": SqliteStore,
    "SqliteSaver": lambda name: SqliteSaver(name).setup(),
    "run": lambda name: tercet.run(nothing, store=name),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_connection_string_is_no_file_name_and_is_not_shown(tmp_path, way):
    for name, cause in MISTAKES.items():
        with pytest.raises(StoreError, match=cause if way == "open_store" else None) as caught:
            WAYS[way](name)
        assert "hunter2" not in "".join(traceback.format_exception(caught.value)), name
        assert list(tmp_path.iterdir()) == [], name


def test_a_url_that_was_made_an_absolute_path_is_refused(tmp_path):
    with pytest.raises(StoreError, match="looks like a URL"):
        open_store(Path("postgresql://me:hunter2@127.0.0.1:1/db").resolve())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("way", ["SqliteSaver", "run"])
def test_a_store_of_the_wrong_type_is_not_shown(way):
    with pytest.raises((TypeError, tercet.TercetError), match="got dict") as caught:
        WAYS[way]({"password": "hunter2"})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("before", [" ", "\n", "\ufeff"])
def test_a_url_may_have_spaces_around_it_and_capitals(network_url, before):
    scheme, colon, rest = network_url.partition(":")
    assert url_of(f"{before}{scheme.upper()}{colon}{rest}\r\n") == network_url


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert url_of("~/runs.db") == str(tmp_path / "runs.db")


def test_each_memory_store_is_new():
    first = open_store(":memory:")
    assert isinstance(first, MemoryStore)
    assert open_store(":memory:") is not first


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("mysql://me:hunter2@127.0.0.1/db", {}, "no store for mysql://"),
        ("postgresql+psycopg://me:hunter2@127.0.0.1/db", {}, "postgresql://"),
        ("sqlite:///runs.db", {}, "plain path"),
        (Path("redis://me:hunter2@127.0.0.1"), {}, "not as a Path"),
        ("", {}, "needs the path of a file"),
        ("a\0b", {}, "needs the path of a file"),
        ("x" * 5000, {}, "too long"),
        ("missing.db", {"create": False}, "no tercet store at .*missing.db"),
        (":memory:", {"create": False}, "starts empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_target_is_explained_and_makes_no_file(tmp_path, target, options, cause):
    with pytest.raises(StoreError, match=cause) as caught:
        open_store(target, **options)
    assert "hunter2" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("scheme", "driver", "extra"),
    [
        ("postgresql", "psycopg", "postgres"),
        (" Postgres", "psycopg", "postgres"),
        ("redis", "redis", "redis"),
        ("rediss", "redis", "redis"),
    ],
)
def test_a_missing_driver_names_its_extra(monkeypatch, scheme, driver, extra):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(StoreError, match=rf"tercet\[{extra}\]"):
        open_store(f"{scheme}://")


def test_making_and_opening_a_file_imports_nothing_heavy(path):
    code = """
        open_store(path).close()
        add(open_store(path), "a")
        print({"sqlite_utils", "psycopg", "redis"} & set(sys.modules))
    """
    assert output(code, path) == ["set()"]

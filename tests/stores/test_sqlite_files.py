"""A file that cannot serve as a store gets a clear error, and is left as it was."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tercet._errors import StoreError
from tercet.stores import SqliteStore
from tercet.stores._protocol import Append, Create, Fence, Post
from tercet.stores._sqlite import _schema
from tests.stores.children import output
from tests.stores.shorthand import add, apply, get, row, whole


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def assert_refused(path, cause, **options):
    def contents():
        return {file.name: file.is_file() and file.read_bytes() for file in path.parent.iterdir()}

    before = contents()
    with pytest.raises(StoreError, match=cause) as caught:
        SqliteStore(path, **options)
    assert str(path) in str(caught.value)
    assert contents() == before


@pytest.mark.parametrize("content", [b"\n", b"{}", b"name,age\n" * 1000], ids=len)
def test_a_file_that_is_no_database(path, content):
    path.write_bytes(content)
    assert_refused(path, "not a SQLite database")


@pytest.mark.parametrize(
    ("script", "cause", "create"),
    [
        ("PRAGMA application_id = 7", "another program's", True),
        ("CREATE TABLE checkpoints (x); CREATE TABLE writes (x)", "LangGraph's tables", True),
        ("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)", "only other tables", False),
    ],
)
def test_another_programs_database(path, script, cause, create):
    run_sql(path, script)
    assert_refused(path, cause, create=create)


def test_a_store_leaves_every_name_and_the_version_to_the_application(path):
    run_sql(path, "CREATE TABLE runs (x); CREATE INDEX by_key ON runs (x); PRAGMA user_version = 7")
    SqliteStore(path).close()
    SqliteStore(path, create=False).close()
    with closing(sqlite3.connect(path)) as db:
        names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        others = {name for name in names if "tercet_" not in name and "_sqlite_mig" not in name}
        assert others == {"runs", "by_key"}
        marks = "SELECT * FROM pragma_user_version, pragma_application_id"
        assert db.execute(marks).fetchone() == (7, 0)


def test_a_store_from_a_newer_version(path):
    SqliteStore(path).close()
    run_sql(path, "UPDATE tercet_version SET version = 99")
    assert_refused(path, "newer tercet.*99")


def test_a_folder(path):
    path.mkdir()
    assert_refused(path, "it is a folder")


def test_a_missing_folder_is_made_only_if_the_store_may_be(tmp_path):
    path = tmp_path / "state" / "graphs" / "store.db"
    with pytest.raises(StoreError, match="no tercet store"):
        SqliteStore(path, create=False)
    assert list(tmp_path.iterdir()) == []
    SqliteStore(path).close()
    SqliteStore(path, create=False).close()


def test_a_folder_that_cannot_be_made(path):
    path.touch()
    with pytest.raises(StoreError, match=r"its folder .* cannot be made: Not a directory"):
        SqliteStore(path / "below" / "store.db")


def test_new_files_are_private_and_later_ones_follow_the_stores_permissions(path):
    def modes():
        with closing(SqliteStore(path)) as store:
            add(store, str(path.stat().st_mode), owner="w")
            return [file.stat().st_mode & 0o777 for file in path.parent.iterdir()]

    assert modes() == [0o600] * 4
    path.chmod(0o640)
    assert modes() == [0o640] * 4


def test_a_process_that_ends_without_closing_leaves_all_in_the_one_file(path):
    output("store = SqliteStore(path); add(store, 'a'); get(store, 'a')", path)
    assert list(path.parent.iterdir()) == [path]


def test_an_empty_file_becomes_a_store_only_if_one_may_be_created(path):
    path.touch()
    assert_refused(path, "no tercet store", create=False)
    SqliteStore(path).close()
    SqliteStore(path, create=False).close()


def test_read_only_files_and_folders():
    # Not under tmp_path, which only its owner may enter.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, mode in [("locked.db", 0o444), ("open.db", 0o666)]:
            SqliteStore(folder / file).close()
            (folder / file).chmod(mode)
        folder.chmod(0o555)
        code = """
            if os.getuid() == 0:
                os.setuid(65534)  # Permissions do not bind root.
            for name in ("locked.db", "open.db", "new.db"):
                try:
                    SqliteStore(os.path.join(path, name))
                except StoreError as error:
                    print(error)
        """
        locked, unlocked, new = output(code, folder)
        assert "the file is read-only" in locked
        assert "folder is read-only" in unlocked
        assert "folder is read-only" in new
        assert sorted(file.name for file in folder.iterdir()) == ["locked.db", "open.db"]


def test_a_full_disk_loses_nothing_and_the_store_goes_on_once_there_is_room(path):
    SqliteStore(path).close()
    code = """
        import resource
        store = SqliteStore(path)
        add(store, "a", owner="w")
        room = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, room[1]))
        seq = 0
        for count in (2, 1):
            try:
                while True:
                    apply(store, Fence("a", "w", 0), Append("a", seq, ["x" * 20_000] * count))
                    seq += count
            except StoreError as error:
                print(error)
        assert len(whole(store, "a").entries) == seq > 0
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
        apply(store, Fence("a", "w", 0), Append("a", seq, ["x" * 20_000]))
        print(seq + 1)
    """
    first, second, count = output(code, path)
    assert "disk is full" in first
    assert "disk is full" in second
    with closing(SqliteStore(path)) as store:
        assert whole(store, "a").entries == list(enumerate(["x" * 20_000] * int(count)))


def test_a_disk_that_fills_while_the_store_is_made(path):
    code = """
        import resource
        room = resource.getrlimit(resource.RLIMIT_FSIZE)
        for size in (0, 50_000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, room[1]))
            try:
                SqliteStore(path)
            except StoreError as error:
                print("disk is full" in str(error))
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
        print(add(SqliteStore(path), "a").id)
    """
    assert output(code, path) == ["True", "True", "a"]


def test_a_store_that_was_cut_short(path):
    SqliteStore(path).close()
    path.write_bytes(path.read_bytes()[:10_000])
    assert_refused(path, "damaged")


def test_damage_deep_in_the_file_is_named_when_it_is_reached(path):
    with closing(SqliteStore(path)) as store:
        add(store, "a")
        apply(store, Append("a", 0, ["x" * 200] * 200))
    path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096)
    with closing(SqliteStore(path)) as store:
        with pytest.raises(StoreError, match="damaged"):
            whole(store, "a")
        with pytest.raises(StoreError, match="damaged"):
            apply(store, Post("a", "m", 1), Append("a", 200, ["x"]))
        assert get(store, "a") == row("a")


def test_a_damaged_compressed_entry(sqlite, path):
    add(sqlite, "a")
    apply(sqlite, Append("a", 0, ["x" * 1000]))
    run_sql(path, "UPDATE tercet_entries SET text = substr(text, 1, 9)")
    with pytest.raises(StoreError, match="damaged"):
        whole(sqlite, "a")


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        ([Post("a", "m", 1), Append("a", 0, ["again"])], "repeats a number"),
        ([Fence("a", None, 0), Append("a", 2**32, ["e"])], "out of numbers"),
        ([Append("a", 2**32 - 1, ["e", "e"])], "out of numbers"),
        ([Post("a", "m", 1), Create(row("\ud800"))], "surrogate"),
    ],
)
def test_a_write_that_cannot_be_stored_changes_nothing(sqlite, batch, cause):
    add(sqlite, "a")
    add(sqlite, "b")
    apply(sqlite, Append("a", 0, ["e"]))
    before = whole(sqlite, "a"), whole(sqlite, "b")
    with pytest.raises(StoreError, match=cause):
        sqlite.write([batch])
    assert (whole(sqlite, "a"), whole(sqlite, "b")) == before


def test_a_backup_opens_as_a_store_in_wal_mode(sqlite, path):
    created = add(sqlite, "a")
    copy = path.with_name("copy.db")
    run_sql(path, f"VACUUM INTO '{copy}'")
    with closing(SqliteStore(copy, create=False)) as store:
        assert get(store, "a") == created
        assert path.with_name("copy.db-wal").exists()


def test_every_connection_syncs_fully(sqlite):
    def settings(db):
        names = ("journal_mode", "synchronous", "fullfsync")
        return [db.execute(f"PRAGMA {name}").fetchone()[0] for name in names]

    assert sqlite._file.write(settings) == sqlite._file.read(settings) == ["wal", 2, 1]


def test_an_older_store_is_brought_up_to_date(path, monkeypatch):
    with closing(SqliteStore(path)) as store:
        created = add(store, "a")
    monkeypatch.setattr(_schema, "_STEPS", (*_schema._STEPS, ("CREATE TABLE later (x)",)))
    monkeypatch.setattr(_schema, "VERSION", _schema.VERSION + 1)
    with closing(SqliteStore(path)) as store:
        assert get(store, "a") == created
    run_sql(path, "SELECT x FROM later")
    monkeypatch.undo()
    assert_refused(path, "newer tercet")

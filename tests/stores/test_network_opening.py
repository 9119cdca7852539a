"""PostgreSQL and Redis: URLs, creating a store, and keeping passwords out of sight."""

import contextlib
import logging
import multiprocessing
import traceback
from urllib.parse import quote

import pytest

from tercet._errors import StoreError
from tercet.stores import open_store
from tests.stores.shorthand import add, get, ids, race
from tests.support import servers

PASSWORD = "sEcReT@1/sEcReT?2#sEcReT:3 %41&='\\é"
ESCAPED = quote(PASSWORD, safe="")


def test_many_can_create_a_store_at_once(network_url, opened):
    race(8, lambda n: add(opened(network_url), str(n)))
    assert len(opened(network_url, create=False).runs()) == 8


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_store_works_on_both_sides_of_a_fork(network_url, opened):
    store = opened(network_url + "&retry_for=0")
    add(store, "before")

    def child():
        add(store, "child")
        store.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    add(store, "after")
    assert ids(store.runs()) == ["after", "child", "before"]


def test_a_store_that_is_not_there_is_not_created_unless_wanted(network_url):
    for _ in range(2):
        with pytest.raises(StoreError, match="There is no tercet store at") as error:
            open_store(network_url, create=False)
        assert network_url.partition("?")[2] in str(error.value)


def test_an_argument_names_the_store_and_its_url_carries_that(network_url, opened):
    first = opened(network_url)
    option, _, name = network_url.partition("?")[2].partition("=")
    second = type(first)(network_url, retry_for=5, **{option: name + ":Runs.b-1"})
    with contextlib.closing(second):
        add(first, "a")
        add(second, "b")
    assert ids(opened(first.url, create=False).runs()) == ["a"]
    assert ids(opened(second.url, create=False).runs()) == ["b"]
    assert "retry_for=5" in second.url


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("&shcema=x", "unknown or incomplete option: 'shcema'"),
        ("&retry_for", "unknown or incomplete option: 'retry_for'"),
        ("&retry_for=soon", "retry_for is a number of seconds"),
        ("&retry_for=-1", "retry_for is a number of seconds"),
        ("%22;drop", "1 to 63 letters"),
        ("x" * 60, "1 to 63 letters"),
    ],
)
def test_a_bad_option_is_named(network_url, ending, cause):
    with pytest.raises(StoreError, match=cause):
        open_store(network_url + ending)


def test_text_that_looks_like_quoting_is_kept(network_url, opened):
    store = opened(network_url)
    text = "$j$'); \\$j$ $$ $j \\u0024j %b %s"
    assert add(store, text, detail=text) == get(store, text)


def test_a_name_that_is_not_unicode_is_refused(network_url, opened):
    with pytest.raises(StoreError, match=r"cannot hold '\\ud800'"):
        add(opened(network_url), "a\ud800")


@pytest.fixture(scope="module", params=["postgresql", "redis"])
def guarded(request):
    """Makes a URL, from a user's password and an ending, for a server that wants `PASSWORD`."""
    if request.param == "redis":
        with servers.Redis(requirepass=PASSWORD) as server:
            yield f"redis://default{{}}@{servers.HOST}:{server.port}/0{{}}".format
        return
    server = request.getfixturevalue("postgres_server")
    literal = PASSWORD.replace("'", "''")
    server.sql(f"CREATE ROLE guarded LOGIN PASSWORD '{literal}'")
    server.sql("CREATE DATABASE guarded OWNER guarded")
    yield f"postgresql://guarded{{}}@{servers.HOST}:{server.port}/guarded{{}}".format


def assert_hidden(error, caplog):
    assert error.__cause__ is None and error.__context__ is None
    shown = "".join(traceback.format_exception(error)) + repr(error) + caplog.text
    assert "secret" not in shown.lower()


@pytest.mark.parametrize(
    "parts",
    [
        (f":{ESCAPED}", ""),
        ("", f"?password={ESCAPED}"),
        (":" + quote(PASSWORD, safe="@#: &='\\é"), ""),
    ],
    ids=["escaped", "as an option", "escaped only where it must be"],
)
def test_a_password_with_special_characters_works_and_is_not_shown(guarded, parts, opened, caplog):
    caplog.set_level(logging.DEBUG)
    store = opened(guarded(*parts))
    assert opened(store.url, create=False).runs() == []
    assert "secret" not in (repr(store) + str(store)).lower()
    store.close()
    with pytest.raises(StoreError, match="closed") as error:
        store.runs()
    assert_hidden(error.value, caplog)


REFUSED, MALFORMED = "password", "as %2F %3F %40 %26"
MISTAKES = [
    (":sEcReT", "", REFUSED),
    (":sEcReT%zz%ff", "", REFUSED),
    (":[sEcReT]#sEcReT", "", REFUSED),
    ("", "?password=sEcReT", REFUSED),
    (":" + PASSWORD, "", MALFORMED),
    (":sEcReT@sEcReT", "", REFUSED),
    (":12/sEcReT", "", MALFORMED),
    (":12?sEcReT=sEcReT", "", MALFORMED),
    (":sEcReT\nsEcReT", "", MALFORMED),
    (":sEcReT\ud800", "", MALFORMED),
    ("", "?password=sEcReT&sEcReT", MALFORMED),
    ("", "?password=sEcReT&sEcReT=sEcReT", MALFORMED),
    (":sEcReT", "?nonsense=1", "nonsense"),
]


@pytest.mark.parametrize("number", range(len(MISTAKES)))
def test_a_wrong_or_malformed_password_is_not_shown(guarded, number, caplog):
    caplog.set_level(logging.DEBUG)
    login, ending, cause = MISTAKES[number]
    with pytest.raises(StoreError, match=cause) as error:
        open_store(guarded(login, ending))
    assert_hidden(error.value, caplog)


def test_a_password_is_not_shown_when_the_host_is_malformed(guarded, caplog):
    url = guarded(":sEcReT", "")
    for broken in url.partition("@")[0], url.replace("@", "@["), url.replace("@", ":"):
        with pytest.raises(StoreError, match="not of the form") as error:
            open_store(broken)
        assert_hidden(error.value, caplog)

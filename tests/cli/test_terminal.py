"""Users' text stays text, and passwords stay out of sight."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from click import testing

from tercet._cli import main
from tests.support.connection_strings import MISTAKES

MARKUP = "[red]a[/nope]:smile:"
HOSTILE = f"{MARKUP}\x1b]0;title\x07\x1b[2J\x9b1m\r\u202eé"
ACTIVE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture(params=["pipe", "terminal"])
def is_terminal(request, monkeypatch):
    monkeypatch.setattr(
        testing._NamedTextIOWrapper, "isatty", lambda self: request.param == "terminal"
    )
    monkeypatch.setenv("COLUMNS", "500")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    return request.param == "terminal"


def test_no_command_passes_on_escapes_or_reads_markup(cli, is_terminal):
    run = MARKUP
    cli.settle("shop.py:loud", HOSTILE, run_id=run)
    ended = [cli("ls"), cli("ls", "-q"), cli("show", run), cli("show", run, "--entries")]
    ended += [cli("send", run, MARKUP, json.dumps(HOSTILE)), cli("answer", run, 1)]
    ended += [cli("run", "shop.py", "--run-id", run, code=1), cli("tail", run, code=1)]
    ended += [
        cli("show", run),
        cli("ls"),
        cli("replay", "shop.py", run),
        cli("fork", run, "--run-id", run * 2),
    ]
    ended += [cli("show", HOSTILE, code=2), cli("ls", "--store", HOSTILE, code=4)]
    ended += [cli("run", "shop.py:echo", json.dumps(HOSTILE)), cli("show", run, "--json")]
    assert bool(COLOUR.search(ended[0].stdout)) == is_terminal
    for each in ended:
        shown = COLOUR.sub("", each.stdout_bytes.decode() + each.stderr_bytes.decode())
        assert MARKUP in shown and not ACTIVE.search(shown), shown
    assert json.loads(ended[-2].stdout) == json.loads(ended[-1].stdout)["args"][0] == HOSTILE


def test_what_tasks_print_stays_out_of_json(cli):
    cli.edit("shop.py", "await tercet.ask(text)", "pass")
    ended = cli("run", "shop.py:loud", "hello", "--json", code=1)
    assert json.loads(ended.stdout)["status"] == "failed" and "a task's print" in ended.stderr


def test_a_terminal_without_unicode_gets_escapes_and_valid_json(cli):
    cli("run", "shop.py:pay", 1, "--run-id", "é", code=1)
    narrow = testing.CliRunner(charset="ascii")
    assert "charge(1)" in narrow.invoke(main, ["show", "é"], catch_exceptions=False).stdout
    assert json.loads(narrow.invoke(main, ["ls", "-q", "--json"]).stdout) == ["é"]


def test_a_stores_password_is_never_printed(cli, network_url):
    parts = urlsplit(network_url)
    place = parts.netloc.rpartition("@")[2]
    wrong = parts._replace(netloc=f"nobody:hunter2@{place}").geturl()
    cli("run", "shop.py:echo", 1)
    said = [
        cli("ls", "--store", wrong, code=4),
        cli("ls", wrong, code=2),
        cli("ls", "--json", wrong, code=2),
        cli("show", wrong, code=3),
        cli("run", wrong, code=2),
        cli(wrong, code=2),
        cli("import", wrong, code=2),
    ]
    assert not any("hunter2" in each.output for each in said)


def test_a_connection_string_is_no_file_name_and_is_not_printed(cli, monkeypatch):
    cli("run", "shop.py:echo", 1)
    files = set(Path().iterdir())
    for name in MISTAKES:
        said = [cli("run", "shop.py:echo", 1, f"--store={name}", code=4), cli("ls", name, code=2)]
        with monkeypatch.context() as patch:
            patch.setenv("TERCET_STORE", name)
            said.append(cli("ls", "--json", code=4))
        assert not any("hunter2" in each.output for each in said), name
    assert set(Path().iterdir()) == files
    assert "order:ann@example.com" in cli.error("show", "order:ann@example.com", code=3)


def test_a_suggested_command_leaves_out_the_password(cli, postgres_url):
    assert "@" in postgres_url
    said = cli("run", "shop.py:pay", 1, "--store", postgres_url, code=1).stderr
    assert "--store STORE_URL" in said and "@" not in said
    assert not Path("tercet.db").exists()

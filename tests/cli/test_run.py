"""`tercet run`: finding the code, reading the arguments, and reporting the outcome."""

import json
from pathlib import Path

import pytest

TEA = {"item": "thé", "count": 2}


def test_the_result_alone_goes_to_standard_output(cli):
    Path("go").touch()
    ended = cli("run", "shop.py:errand", "--run-id", "e")
    assert ended.stdout == '"LAST"\n'
    assert ended.stderr.splitlines() == [
        "Created the store tercet.db",
        "Started run e",
        "fetch: fetched first",
        "fetch: fetched last",
    ]


def test_a_finished_run_gives_its_result_again_and_repeats_nothing(cli):
    cli("run", "shop.py:chain", 2, "--run-id", "c")
    again = cli("run", "shop.py", "--run-id", "c")
    assert again.stdout == "null\n" and "fetched" not in again.stderr
    assert Path("log.txt").read_text() == "fetch 0\nfetch 1\n"
    assert "other arguments" in cli.error("run", "shop.py:chain", 3, "--run-id", "c", code=7)
    assert "'chain'" in cli.error("run", "shop.py:errand", "--run-id", "c", code=7)


def test_a_failure_shows_the_users_line_and_how_to_go_on(cli):
    said = cli("run", "shop.py:pay", 5, "--run-id", "p", "--store", "my runs.db", code=1).stderr
    assert "ValueError: card declined" in said and "in charge" in said
    assert "_engine" not in said
    assert "tercet retry p --store 'my runs.db'" in said
    failed = cli.json("run", "shop.py:pay", 5, code=1)
    assert (failed["status"], failed["error"]["message"]) == ("failed", "card declined")


def test_changed_code_holds_a_run_and_the_old_code_resumes_it(cli):
    cli.settle("shop.py:review", ["a"], run_id="r")
    cli("send", "r", "approval", "true")
    cli.edit("shop.py", "await fetch(url))", "await parse(url))")
    said = cli("run", "shop.py:review", "--run-id", "r", code=5).stderr
    assert said.count("recorded: task fetch('a')") == 1
    cli.edit("shop.py", "await parse(url))", "await fetch(url))")
    assert cli("run", "shop.py:review", "--run-id", "r").stdout == '["A"]\n'


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_it_runs_on_each_store_and_backend(cli, store_url, backend):
    options = ["--store", store_url, "--backend", backend]
    assert cli.json("run", "shop.py:echo", 1, *options)["result"] == 1


def test_a_detached_run_is_left_to_a_worker(cli):
    run_id = cli("run", "shop.py:echo", 1, "--detach", "--queue", "gpu").stdout.strip()
    shown = cli.json("show", run_id)
    assert (shown["status"], shown["queue"]) == ("pending", "gpu")


@pytest.mark.parametrize("target", ["shop:echo", "./shop.py:echo", "./shop:echo", "shop.py::echo"])
def test_a_target_is_a_file_or_a_module(cli, target):
    assert cli("run", target, 1).stdout == "1\n"


def test_a_file_in_a_package_keeps_its_relative_imports(cli):
    Path("pack").mkdir()
    Path("pack/__init__.py").write_text("N = 7")
    Path("pack/flows.py").write_text(
        "import tercet\nfrom . import N\n@tercet.workflow(name='v2')\nasync def f(): return N"
    )
    assert cli("run", "pack/flows.py").stdout == cli("run", "pack.flows:v2").stdout == "7\n"


def test_a_file_may_be_named_like_a_module_that_is_loaded(cli):
    Path("json.py").write_text("import tercet\n@tercet.workflow\nasync def f(): return 1")
    assert cli("run", "json.py").stdout == "1\n"


@pytest.mark.parametrize(
    ("target", "source", "cause"),
    [
        ("shpo.py:echo", "", "no file 'shpo.py'"),
        ("shpo:echo", "", "no module 'shpo'"),
        ("shop.py:ehco", "", "Did you mean 'echo'?"),
        ("shop.py:fetch", "", "It needs @workflow"),
        ("chat.py:builder", "", "compile()"),
        ("shop.py", "", "Name one"),
        ("bad.py", "x = 1", "no @workflow"),
        ("bad.py", "def f(:", "bad.py, line 1"),
        ("bad", "import nowhere", "No module named 'nowhere'"),
        ("bad.py", "\n1 / 0", "bad.py:2: 1 / 0"),
        ("bad.py", "raise SystemExit(0)", "__main__"),
    ],
)
def test_a_bad_target_names_the_cause_and_creates_no_store(cli, target, source, cause):
    Path("bad.py").write_text(source)
    assert cause in cli.error("run", target)
    assert not Path("tercet.db").exists()


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("-5", -5),
        ("1e3", 1000.0),
        ("plain words", "plain words"),
        ("https://a.example/?q=1", "https://a.example/?q=1"),
        ("007", "007"),
        ("NaN", "NaN"),
        ("False", False),
        ("no", "no"),
        ("", ""),
        ('"@home"', "@home"),
        ("[1, 2]", [1, 2]),
        ('{"~tuple": [1]}', {"~tuple": [1]}),
        ("value=3", 3),
    ],
)
def test_a_word_is_json_or_else_text(cli, word, value):
    assert json.loads(cli("run", "shop.py:echo", word, "--store", ":memory:").stdout) == value


@pytest.mark.parametrize(
    ("words", "result"),
    [
        ([TEA], "'none' False"),
        ([TEA, "1.50", "yes"], "'1.50' True"),
        ([TEA, "rush=True"], "'none' True"),
        ([[TEA, "x"]], "'x' False"),
        ([{"what": TEA, "code": "x"}], "'x' False"),
    ],
)
def test_the_signature_decides_how_arguments_are_read(cli, words, result):
    words = [each if isinstance(each, str) else json.dumps(each) for each in words]
    assert cli.json("run", "shop.py:order", *words)["result"] == f"2 thé {result}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_or_standard_input_reads_as_people_save_it(cli, encoding):
    saved = json.dumps(TEA, indent="\t", ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    Path("in.json").write_bytes(saved)
    for word in ("@in.json", "-", "what=@-"):
        assert cli.json("run", "shop.py:order", word, input=saved)["result"] == "2 thé 'none' False"


@pytest.mark.parametrize(
    ("words", "saved", "cause"),
    [
        ([], b"", "missing a required argument: 'what'"),
        (["{'item': 'a'}"], b"", "double quotes at line 1, column 2"),
        (['{"item": "a", "count": "many"}'], b"", "count"),
        (['{"item": "a", "item": "b"}'], b"", "'item' is given twice"),
        (["[" * 100_000], b"", "nested too deeply"),
        (["@nowhere.json"], b"", "no file 'nowhere.json'"),
        (["@."], b"", "directory"),
        (["@in.json"], b"\r\n", "it is empty"),
        (["@in.json"], '"thé"'.encode("cp1252"), "Save it as UTF-8"),
        (["@in.json"], b'{\n"item": "a",}', "line 2"),
        (["--stroe", "x"], b"", "--stroe"),
        ([json.dumps(TEA), "--run-id", ""], b"", "run id"),
        ([json.dumps(TEA), "--store", ""], b"", "--store is empty"),
    ],
)
def test_bad_arguments_name_the_cause_and_create_no_store(cli, words, saved, cause):
    Path("in.json").write_bytes(saved)
    assert cause in cli.error("run", "shop.py:order", *words)
    assert not Path("tercet.db").exists()


def test_resuming_a_mistyped_id_is_an_error(cli):
    assert "no run 'typo'" in cli.error("run", "shop.py:pay", "--run-id", "typo", code=3)
    assert not Path("tercet.db").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("loop.py", "symbolic links"), ("x" * 400 + ".py", "name too long")],
    ids=["loop", "long"],
)
def test_a_path_that_cannot_be_followed_names_the_cause(cli, name, cause):
    Path("loop.py").symlink_to("loop.py")
    assert cause in cli.error("run", name)
    assert cause in cli.error("run", "shop.py:order", f"@{name}")
    assert cause in cli.error("run", "shop.py:order", json.dumps(TEA), "--store", name, code=4)

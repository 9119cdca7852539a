"""Damaged and hostile journals, exported or stored: a clear error for that run, and no code run.

Checksums are made right again after each mutation, as an attacker would. TERCET_FUZZ multiplies
the number of cases, and a case's seed reproduces it.
"""

import contextlib
import copy
import io
import json
import os
import random
import sys
import zlib
from pathlib import Path

import pytest
import trio
from click.testing import CliRunner
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import tercet
from tercet._cli import main, store_options, targets
from tercet._engine.export.archive import Archive, temporary_database
from tercet._engine.export.format import with_checksum
from tercet._journal.entries import Kind
from tercet.stores import MemoryStore
from tercet.stores._protocol import ENDED, Append, Create, Status, Update

SCALE = int(os.environ.get("TERCET_FUZZ") or 1)
#: Cases past the usual ones that have found a fault.
ONCE_FAILED = (285, 329, 662, 778, 836, 909, 1071, 1261)

TRAP = "trap:spring"
VALUES = [
    *(None, True, 0, 1, -1, 3, 2**31, 2**63, 10**400, 1e300, -0.5, float("nan"), float("inf")),
    *("", "0:0", "0.0:0", "0:0/x.0", "/", "\x1b[2J", "\ud800", "\0", "$calls", "x" * 5000),
    *([], [[]], [0], [None, None], {}, {"void": [0], "carry": [0], "failed": None}),
    *(each.value for each in (*Kind, *Status)),
    json.loads("[" * 300 + "]" * 300),
    {"~object": [TRAP, {}]},
    {"~object": ["subprocess:Popen", {"args": ["touch", "sprung"]}]},
    {"~custom": ["os:mkdir", "sprung"]},
    {"~enum": [TRAP, "A", 1]},
    {"~error": {"class": TRAP, "args": []}},
    {"~error": {"class": "os:mkdir", "args": ["sprung"]}},
    {"~error": {"class": "builtins:SystemExit", "args": [99]}},
    {"~error": {"class": "builtins:KeyboardInterrupt", "args": [], "message": ""}},
]


def places(node):
    """Each (container, key) inside a JSON value."""
    keys = range(len(node)) if type(node) is list else node if type(node) is dict else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def mutate(value, dice):
    box = [value]
    container, key = dice.choice(found := list(places(box)))
    if (roll := dice.random()) < 0.15 and container is not box:
        del container[key]
    elif roll < 0.35:
        other, other_key = dice.choice(found)
        container[key] = copy.deepcopy(other[other_key])
    else:
        container[key] = copy.deepcopy(dice.choice(VALUES))
    return box[0]


def mutate_entries(entries, dice):
    first, bodies = entries[0][0], [text[8:] for _, text in entries]
    at, other = dice.randrange(len(bodies)), dice.randrange(len(bodies))
    if (roll := dice.random()) < 0.1:
        del bodies[at + 1 :]
    elif roll < 0.2:
        bodies[at], bodies[other] = bodies[other], bodies[at]
    elif roll < 0.3:
        bodies.insert(at, bodies[other])
    else:
        bodies[at] = json.dumps(mutate(json.loads(bodies[at]), dice))
    return [
        [seq, f"{zlib.crc32(body.encode(), seq):08x}{body}"]
        for seq, body in enumerate(bodies, first)
    ]


def mutate_text(text, dice):
    return json.dumps(mutate(json.loads(text or "{}"), dice))


def mutate_run(run, dice):
    run = copy.deepcopy(run)
    if (roll := dice.random()) < 0.7:
        run["entries"] = mutate_entries(run["entries"], dice)
    elif roll < 0.8:
        run["detail"] = mutate_text(run["detail"], dice)
    elif roll < 0.85 and run["messages"]:
        run["messages"][0] = mutate_text(run["messages"][0], dice)
    elif roll < 0.9 and run["emits"]:
        run["emits"][0][1] = mutate_text(run["emits"][0][1], dice)
    else:
        run[dice.choice(sorted(run))] = dice.choice(VALUES)
    return with_checksum(run)


@pytest.fixture
def sound(cli):
    """An export with most kinds of entry in it. Nothing may run a task or the trap afterwards."""
    Path("trap.py").write_text("import os\nos.mkdir('sprung')")
    Path("both.py").write_text("from shop import *\nfrom chat import app")
    cli.settle("shop.py:review", ["flaky", "b"], run_id="waiting")
    cli.settle("shop.py:delegate", run_id="parent")
    cli("answer", "kid", 1)
    cli.settle("shop.py:loud", "oh", run_id="asking")
    cli.settle("shop.py:counter", run_id="cancelled")
    cli("cancel", "cancelled")
    cli.settle("shop.py:pay", 1, run_id="failed")
    cli("retry", "failed")
    cli("fork", "waiting", "--at", 4, "--run-id", "fork")
    targets.load("chat.py")
    sys.modules["chat"].two_turns()
    cli.settle("shop.py")
    cli("send", "waiting", "notes", "unread")
    cli("run", "shop.py:echo", 1, "--run-id", "bystander")
    yield json.loads(cli("export", "--all").stdout)
    assert not Path("sprung").exists() and "trap" not in sys.modules


def read(text):
    """The operations that would create each sound run in an export, and what is damaged."""
    with temporary_database() as db:
        (archive := Archive(db)).read(io.StringIO(text), "it")
        runs = {
            run.row.id: [Create(run.row), *(operation for operation, _ in run.contents())]
            for group in archive.groups()
            for run in group.runs
        }
        return runs, archive.damaged


def cases(sound, count):
    victims = [index for index, run in enumerate(sound["runs"]) if run["id"] != "bystander"]
    for case in sorted({*range(count * SCALE), *ONCE_FAILED}):
        dice = random.Random(case)
        index = dice.choice(victims)
        yield case, index, dice


def attempt(case, *args):
    """It may succeed or refuse, and do nothing else."""
    ended = CliRunner().invoke(main, args)
    if not isinstance(ended.exception, SystemExit | None):
        raise AssertionError(f"case {case}: {args}") from ended.exception
    assert 0 <= ended.exit_code <= 8 and "\x1b" not in ended.output, (case, args)
    assert not ended.exit_code or ended.output, (case, args)
    return ended


@pytest.mark.timeout(120 * SCALE)
def test_a_hostile_export_harms_no_other_run(cli, sound):
    tasks_run = Path("log.txt").read_text()
    outcomes = set()
    for case, index, dice in cases(sound, 45):
        runs = list(sound["runs"])
        victim = runs[index]["id"]
        runs[index] = mutate_run(runs[index], dice)
        Path("x.json").write_text(json.dumps(sound | {"runs": runs}))
        done = attempt(case, "import", "x.json", "--store", ":memory:", "--json")
        assert "bystander" in json.loads(done.stdout)["imported"], case
        replayed = attempt(case, "replay", "both.py", victim, "--from", "x.json")
        outcomes.add((done.exit_code, replayed.exit_code))
        if not done.exit_code:
            attempt(case, "show", victim, "--from", "x.json")
    # Some are refused on import, some on replay, and some are only other runs.
    assert outcomes >= {(4, 4), (0, 5), (0, 0)}
    assert Path("log.txt").read_text() == tasks_run


@pytest.mark.timeout(120 * SCALE)
@pytest.mark.filterwarnings("ignore:The input has")
def test_a_hostile_store_harms_no_other_run(cli, sound, monkeypatch):
    archived = list(read(json.dumps(sound))[0].values())
    workflows = targets.load("both.py").workflows

    async def work(victim):
        async with tercet.open_engine(store, workflows) as engine:
            with trio.move_on_after(0.02), contextlib.suppress(Exception):
                await (await engine.get(victim)).wait_idle()
            assert await engine.run(sys.modules["shop"].echo, 5) == 5

    for case, index, dice in cases(sound, 15):
        store, run = MemoryStore(), sound["runs"][index]
        monkeypatch.setattr(store, "close", lambda: None)
        monkeypatch.setattr(store_options, "open_store", lambda *args, store=store, **kwargs: store)
        batches = [list(each) for each in archived]
        victim, row = run["id"], archived[index][0].row
        if dice.random() < 0.8:
            entries = mutate_entries(run["entries"], dice)
            batches[index][1] = Append(victim, entries[0][0], [text for _, text in entries])
        else:
            detail = mutate_text(run["detail"], dice)
            batches[index].append(Update(victim, row.status, row.updated, detail, release=True))
        store.write(batches)
        assert "bystander" in attempt(case, "ls").stdout, case
        checked = json.loads(attempt(case, "replay", "both.py", "--all", "--json").stdout)
        assert "bystander" not in [each["id"] for each in checked["failed"]], case
        for verb, *rest in (["show"], ["show", "--entries"], ["export"], ["answer", "1"]):
            attempt(case, verb, victim, *rest)
        attempt(case, "send", victim, "approval", "true")
        attempt(case, dice.choice(["retry", "fork", "cancel"]), victim)
        trio.run(work, victim)
        if store.get([victim])[victim].status in (*ENDED, Status.HELD):
            attempt(case, "tail", victim)


def test_a_changed_byte_is_noticed_or_changes_nothing(cli, sound):
    text = json.dumps(sound).encode()
    clean, _ = read(text.decode())

    @seed(7)
    @settings(
        max_examples=40 * SCALE,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, len(text) - 1), st.integers(0, 40), st.binary(max_size=2))
    def check(at, removed, added):
        changed = (text[:at] + added + text[at + removed :]).decode("latin-1")
        with contextlib.suppress(tercet.JournalError):
            runs, damaged = read(changed)
            assert all(run == clean[run_id] for run_id, run in runs.items())
            assert damaged or runs == clean
            assert len(runs) >= len(clean) - 2

    check()

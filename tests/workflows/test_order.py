"""Code that depends on the order of a set is held, and the error shows where it differs."""

import threading
from dataclasses import dataclass, field

import pytest

import tercet
from tercet import NondeterminismError, task, workflow
from tercet.testing import check_recovery
from tests.support.processes import Script

SHOP = """
    import sys, tercet
    from wording import PREFIX

    ITEMS = {"tea", "mug", "kettle", "spoon", "tray"}

    @tercet.task
    def price(*carts, **amounts) -> None: ...

    @tercet.task
    def pay() -> None:
        mark("paying")

    @tercet.workflow
    async def order() -> str:
        STEP
        await pay()
        return "done"

    print(tercet.run(order, run_id="r"))
"""


def crashed_shop(tmp_path, step):
    (tmp_path / "wording.py").write_text("PREFIX = 'Buy '")
    app = Script(tmp_path, SHOP.replace("STEP", step))
    app.crash(at="paying", PYTHONHASHSEED=1)
    return app


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("await price(dict.fromkeys(ITEMS, 1))", "arguments differ"),
        ("await price([({(item,): 1 for item in ITEMS},)])", "arguments differ"),
        ("await price(**dict.fromkeys(ITEMS, 1))", "arguments differ"),
        ("tercet.emit(PREFIX + ', '.join(ITEMS))", "its emits"),
        ("await tercet.race(tercet.ask('ok?', id=[*ITEMS][0]), tercet.sleep(0.01))", "questions"),
    ],
)
def test_another_order_holds_the_run(tmp_path, step, cause):
    app = crashed_shop(tmp_path, step)
    assert cause in app.run(check=False, PYTHONHASHSEED=2).err.splitlines()[-1]
    assert app.run(PYTHONHASHSEED=1).out == "done"


def test_a_set_itself_may_be_an_argument(tmp_path):
    assert crashed_shop(tmp_path, "await price(ITEMS)").run(PYTHONHASHSEED=2).out == "done"


@pytest.mark.parametrize("edited", ["app.py", "wording.py"])
def test_an_edit_may_change_what_is_emitted(tmp_path, edited):
    app = crashed_shop(tmp_path, "tercet.emit(PREFIX + 'tea')")
    file = tmp_path / edited
    file.write_text(file.read_text().replace("'Buy '", "'Get '").replace("'tea'", "'some tea'"))
    assert app.run().out == "done"


@dataclass
class Login:
    name: str
    password: str = field(repr=False)


@task
async def call_model(messages, temperature=1, top=1) -> None: ...


def mismatch(sqlite_url, recorded, called):
    def version(arguments):
        async def chat():
            await call_model(**arguments) if type(arguments) is dict else await call_model(
                arguments
            )

        return workflow(chat)

    tercet.run(version(recorded), store=sqlite_url, run_id="r")
    try:
        tercet.replay(version(called), "r", store=sqlite_url)
    except NondeterminismError as error:
        return str(error)


PROMPT = "A prompt of some length. " * 40


@pytest.mark.parametrize(
    ("recorded", "called", "place"),
    [
        (
            [{"text": PROMPT[:100], "at": 1.5}],
            [{"text": PROMPT[:100], "at": 2.5}],
            "messages[0]['at'] = 2.5",
        ),
        (f"{PROMPT}It is Monday. {PROMPT}", f"{PROMPT}It is Friday. {PROMPT}", "It is Friday."),
        (f"{'é' * 500}Monday{'é' * 500}", f"{'é' * 500}Friday{'é' * 500}", "Friday"),
        (
            [PROMPT[:80], Login("ann", "x")],
            [PROMPT[:80], Login("bob", "x")],
            "messages[1].name = 'bob'",
        ),
        (list(range(60)), [*range(50), 7, *range(51, 60)], "from messages[4"),
        ({"messages": PROMPT[:80], "top": 1}, {"messages": PROMPT[:80], "top": 2}, "top = 2"),
    ],
    ids=["key", "string", "accents", "field", "list", "keyword"],
)
def test_a_mismatch_shows_where_the_arguments_differ(sqlite_url, recorded, called, place):
    (line,) = (
        each for each in mismatch(sqlite_url, recorded, called).splitlines() if "first dif" in each
    )
    assert place in line


def test_a_difference_in_a_hidden_field_is_not_shown(sqlite_url):
    recorded, called = ([PROMPT[:80], Login("ann", word)] for word in ("hunter2", "swordfish"))
    error = mismatch(sqlite_url, recorded, called)
    assert "messages[1].password = <hidden>" in error
    assert "swordfish" not in error


def test_the_order_of_named_keywords_does_not_count(sqlite_url):
    assert mismatch(sqlite_url, {"messages": 1, "top": 2}, {"top": 2, "messages": 1}) is None


@pytest.mark.anyio
@pytest.mark.sampled("anyio_backend")
async def test_check_recovery_tries_other_hash_seeds():
    names, lock = [f"item {number}" for number in range(10)], threading.Lock()

    @task
    def look_up(name: str) -> Login:
        with lock:
            return Login(name, "")

    @workflow
    async def calls():
        return len([await look_up(name) for name in set(names)])

    @workflow
    async def returns():
        return list(set(names))

    @workflow
    async def orderly():
        return await look_up(sorted(set(names))[0])

    with pytest.raises(AssertionError, match=r"PYTHONHASHSEED=\d, calls does not replay"):
        await check_recovery(calls)
    with pytest.raises(AssertionError, match=r"PYTHONHASHSEED=\d, returns gave"):
        await check_recovery(returns)
    assert (await check_recovery(orderly)).result == Login("item 0", "")


@pytest.mark.anyio
async def test_check_recovery_says_when_it_cannot_try_them():
    lock = threading.Lock()

    @workflow
    async def uncopiable():
        return lock.locked()

    with pytest.warns(UserWarning, match="could not try other hash seeds.*lock"):
        await check_recovery(uncopiable)

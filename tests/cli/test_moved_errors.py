"""A recorded exception takes the same `except` branch after a deploy, or its run is held."""

import contextlib
import subprocess
import sys

import pytest

from tests.support.servers import wait_until

SHOP = """
import tercet
{imports}

@tercet.task
async def charge():
    {raises}

@tercet.workflow
async def remote():
    await charge()

async def attempt(call):
    try:
        await call()
    except* {caught}:
        outcome = "declined"
    except* Exception:
        outcome = "later"
    await tercet.wait_for("go")
    return outcome

@tercet.task
async def nested():
    return await attempt(charge)

@tercet.task
async def collect():
    try:
        await charge()
    except Exception as error:
        return error

async def from_a_value():
    raise await collect()

async def from_a_child():
    await (await tercet.spawn(remote)).result()

@tercet.workflow
async def order(way):
    calls = dict(task=charge, value=from_a_value, child=from_a_child)
    return await (nested() if way == "nested" else attempt(calls[way]))
"""
DECLINED = "class Declined(Exception): ..."


class Shop:
    """Each step is a process of its own, since classes outlive the modules that made them."""

    def __init__(self, cli):
        self.cli = cli

    def deploy(self, imports, raises="raise Declined()", caught="Declined", **modules):
        modules["orders"] = SHOP.format(imports=imports, raises=raises, caught=caught)
        for name, text in modules.items():
            file = self.cli.folder / f"{name}.py"
            file.unlink() if text is None else file.write_text(text)

    def command(self, *args):
        process = self.cli.start(*args)
        return "".join(process.communicate()), process.returncode

    def begin(self, way="task"):
        process = self.cli.start("run", "orders.py:order", way, "--run-id", "r")
        wait_until(lambda: self.status() == "waiting for go", "the run to wait")
        process.kill()
        process.wait()
        self.way = way

    def status(self):
        if (self.cli.folder / "tercet.db").exists():
            with contextlib.suppress(AssertionError):
                run = self.cli.json("show", "r")
                return f"{run['status']} for {' '.join(run['waits'])}"
        return None

    def check(self):
        return self.command("replay", "orders.py:order", "--all")

    def finish(self):
        with contextlib.suppress(AssertionError):
            self.cli("send", "r", "go", "1")
        return self.command("run", "orders.py:order", self.way, "--run-id", "r")


@pytest.fixture
def shop(cli, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return Shop(cli)


@pytest.mark.parametrize(
    "before",
    [DECLINED, f"def f():\n {DECLINED}\n return Declined\nDeclined = f()"],
    ids=["top", "local"],
)
@pytest.mark.sampled
def test_a_class_that_has_moved_is_found(shop, before):
    shop.deploy("from errors import Declined", errors=before)
    shop.begin()
    shop.deploy("from billing import Declined", errors=None, billing=DECLINED)
    assert shop.check()[1] == 0
    assert '"declined"' in shop.finish()[0]


@pytest.mark.parametrize("way", ["task", "nested", "value", "child"])
@pytest.mark.slow
def test_a_class_that_is_not_found_holds_the_run_until_it_has_an_alias(shop, way):
    shop.deploy("from errors import Declined", errors=DECLINED)
    shop.begin(way)
    renamed = "class Refused(Exception): ..."
    shop.deploy("from errors import Refused as Declined", errors=renamed)
    for said, code in (shop.check(), shop.finish()):
        assert code == 5 and "cannot find the class Declined" in said
    shop.deploy("from errors import Declined", errors=f"{renamed}\nDeclined = Refused")
    assert '"declined"' in shop.finish()[0]


def test_a_namesake_that_was_always_there_is_not_taken_for_the_class(shop):
    shop.deploy("import other\nfrom errors import Declined", errors=DECLINED, other=DECLINED)
    shop.begin()
    shop.deploy("import other, errors\nDeclined = KeyError", errors="")
    assert shop.check()[1] == 5


def test_a_namesake_is_not_taken_for_a_class_that_is_only_not_imported_yet(shop):
    raises = "import errors; raise errors.Declined()"
    shop.deploy("Declined = KeyError", raises, errors=DECLINED)
    shop.begin()
    shop.deploy("from other import Declined", raises, other=DECLINED)
    said, code = shop.check()
    assert code == 5 and "import errors in this process" in said


def test_a_class_that_only_a_task_imports_still_matches_its_bases(shop):
    errors = "class Failure(KeyError): ...\nclass Declined(Failure): ..."
    shop.deploy("", "import errors; raise errors.Declined()", "LookupError", errors=errors)
    shop.begin()
    assert '"declined"' in shop.finish()[0]


def test_a_class_that_was_made_at_run_time_still_matches_its_bases(shop):
    shop.deploy("", "raise type('NoSuchKey', (KeyError,), {})()", "LookupError")
    shop.begin()
    assert '"declined"' in shop.finish()[0]


def test_a_class_that_has_moved_out_of_a_script_is_found(cli):
    script = "{}\nimport sys, tercet\n@tercet.workflow\nasync def fail(): raise Declined()\n"
    script += "try: tercet.run(fail, run_id='r')\nexcept Declined: print('declined')"
    (cli.folder / "errors.py").write_text(DECLINED)
    for start in (DECLINED, "from errors import Declined"):
        (cli.folder / "script.py").write_text(script.format(start))
        done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
        assert done.stdout == "declined\n", done.stderr

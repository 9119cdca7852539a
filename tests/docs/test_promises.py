"""The page of promises names only tests that exist, and checks that the simulation makes."""

import re

from tests.support.processes import ROOT

PAGE = (ROOT / "docs/promises.md").read_text("utf-8")


def test_each_test_that_it_names_exists():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", PAGE)
    assert len(named) > 15
    for file, test in named:
        assert f"def {test}(" in (ROOT / "tests" / file).read_text("utf-8"), (file, test)


def test_each_check_that_it_names_is_made_by_the_simulation():
    source = "".join(file.read_text("utf-8") for file in ROOT.glob("tests/simulation/[!t]*.py"))
    checks = re.findall(r"\| ([a-z ]+) \|$", PAGE, re.MULTILINE)
    assert len(checks) > 5
    assert [check for check in checks if f'("{check}", ' not in source] == []

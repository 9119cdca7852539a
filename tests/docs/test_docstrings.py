"""Every public name has a docstring that covers its arguments, and whose example runs.

An example is the indented block after `Example::`. It runs as a module of its own in an empty
folder, with `tercet` and `trio` imported, and may use `await` at its top level.
"""

import ast
import inspect
import pkgutil
import re
import sys
import textwrap
import types

import pytest
import trio

import tercet
from tests.test_public_api import PINNED

API = PINNED.read_text("utf-8")
#: The lines that are not aliases, flags or routes.
NAMES = re.findall(r"^(tercet[\w.]+)(?![\w.]| is )", API, re.MULTILINE)
SIGNATURES = dict(re.findall(r"^(tercet[\w.]+)\((.*)\)", API, re.MULTILINE))
REFERENCE = (PINNED.parents[1] / "docs/api.rst").read_text("utf-8")


def own_docstring(name):
    """Not one that is inherited from a base class, or that belongs to a value's type."""
    value = pkgutil.resolve_name(name)
    if inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, property):
        return inspect.cleandoc(value.__doc__ or "")
    return ""


EXAMPLES = {
    text.partition("Example::\n")[2]: name
    for name in reversed(NAMES)
    if "Example::\n" in (text := own_docstring(name))
}


def owner_of(name):
    return pkgutil.resolve_name(name.rpartition(".")[0])


def what_lacks_documentation(name):
    """`name` itself, or the parameters that its docstring does not mention."""
    value, text = pkgutil.resolve_name(name), own_docstring(name)
    member = name.split(".")[-1]
    if not (inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, property)):
        # A field is described by its class or a base, and a constant in the reference.
        owner = owner_of(name)
        classes = () if inspect.ismodule(owner) else owner.__mro__
        text = "\n".join(each.__doc__ or "" for each in classes) or REFERENCE
        return [] if mentions(text, member) else [name]
    # Python makes up a docstring for a named tuple that has none.
    if not text or text.startswith(f"{member}("):
        return [name]
    if text.startswith(("The async form of", "The blocking form of")):
        return []
    parameters = SIGNATURES.get(name, "")
    words = set(re.findall(r"(?:^|, )\**(\w+)", re.sub(r"=\(.*?\)", "", parameters)))
    # `**unsupported` only refuses LangGraph's arguments, and `Store` is a protocol.
    unlisted = {"self", "unsupported"} | ({"args", "kwargs"} if member == "Store" else set())
    return [f"{name}({word})" for word in sorted(words - unlisted) if not mentions(text, word)]


def mentions(text, word):
    """As an item under a heading such as `Args:`, in backticks, or in a Sphinx directive."""
    return re.search(
        rf"^ +\**{word}:|`(\w+\.)?{word}`|:: (\w+\.)*{word}\b(?!\.)", text, re.MULTILINE
    )


def test_every_public_name_and_parameter_is_documented():
    assert len(NAMES) > 250
    assert [each for name in NAMES for each in what_lacks_documentation(name)] == []


def test_every_option_of_a_task_is_documented():
    options = re.findall(r"^task option (\w+)$", API, re.MULTILINE)
    assert "retry" in options
    assert [name for name in options if not mentions(tercet.task.__doc__, name)] == []


def test_the_reference_lists_every_public_name():
    outside_classes = [name for name in NAMES if inspect.ismodule(owner_of(name))]
    assert len(outside_classes) > 90
    assert [name for name in outside_classes if not mentions(REFERENCE, name.split(".")[-1])] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=EXAMPLES.values())
def test_an_example_runs(example, tmp_path, monkeypatch):
    source, file = textwrap.dedent(example), tmp_path / "example.py"
    file.write_text(source, "utf-8")
    module = types.ModuleType("example")
    vars(module).update(__file__=str(file), tercet=tercet, trio=trio)
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TERCET_STORE", raising=False)
    assert "assert " in source, "an example shows its result with an assert"
    code = compile(source, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if coroutine := eval(code, vars(module)):
        trio.run(lambda: coroutine)

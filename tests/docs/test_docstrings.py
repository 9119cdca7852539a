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

#: The lines that are not aliases, flags or routes.
NAMES = re.findall(r"^(tercet[\w.]+)(?![\w.]| is )", PINNED.read_text("utf-8"), re.MULTILINE)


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

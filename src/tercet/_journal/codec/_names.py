"""The names under which classes are stored, and finding a class by its name.

A name is `module:Qualified.Name`. A script's module is written `__main__(app)`, so that it can be
found when imported as `app`. A class that its module does not hold, such as one local to a
function, ends in `#n`. Finding reads only `__dict__`s, so a name never makes it import or run
anything. The one exception is the fixed list in `_LAZY_MODULES`.
"""

import contextlib
import importlib
import itertools
import os
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, TypeAlias

#: The classes that a hint mentions, by qualified name.
Hinted: TypeAlias = Mapping[str, Sequence[type]]

_SCRIPTS = ("__main__", "__mp_main__")
#: Libraries load these modules, or the classes in them, only on first use. So a program may store
#: such a class, and on its next start need the class before anything has loaded it.
_LAZY_MODULES = (
    *("langchain_core.messages", "langchain_core.documents", "langchain_core.outputs"),
    *("langchain_core.agents", "langchain_core.prompt_values", "langchain_core.exceptions"),
    *("openai.types.chat", "openai.types.responses", "openai.types", "anthropic.types"),
    *("pydantic.types", "pydantic.networks"),
)
_names: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
_dumped: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_serials = itertools.count(1)
#: Where a script's classes were last found, to save searching every module again.
_imported_as: dict[str, str] = {}
# Going through the descriptors keeps a lazy module's or a metaclass's hooks from running.
_module_dict = vars(ModuleType)["__dict__"].__get__
_class_dict = vars(type)["__dict__"].__get__


def class_name(cls: type) -> str:
    name = _names.get(cls)
    if name is None:
        module = _module_name(cls)
        name = f"{module}:{cls.__qualname__}"
        if _inside(cls.__module__, cls.__qualname__) is not cls:
            _dumped[name] = cls
            name = f"{name}#{next(_serials)}"
        _dumped[name] = cls
        _names[cls] = name
    return name


def adopt_name(cls: type, name: str) -> None:
    """Give a copy of another process's class the name that it has there."""
    cls.__qualname__ = qualified(name)
    _names[cls] = name
    _dumped[name] = _dumped[name.partition("#")[0]] = cls
    if name.startswith("__main__") and cls.__qualname__ == cls.__name__:
        setattr(sys.modules["__main__"], cls.__name__, cls)


def qualified(name: str) -> str:
    """The part of a name that does not depend on the process."""
    return name.rpartition(":")[2].partition("#")[0]


def short(name: str) -> str:
    return qualified(name).rpartition("<locals>.")[2]


def module_of(name: str) -> str:
    """The module to import to get this class."""
    module = name.rpartition(":")[0]
    return module[9:-1] if module.startswith("__main__(") else module


def same_class(a: str, b: str) -> bool:
    """Whether two names may come from one definition, run or imported."""
    if qualified(a) != qualified(b):
        return False
    first, second = module_of(a), module_of(b)
    if a.startswith("__main__") or b.startswith("__main__"):
        return _last(first) == _last(second) or a[:8] == b[:8]
    return first == second


def find_class(name: str, hinted: Hinted) -> type | None:
    found = _find(name)
    candidates = hinted.get(qualified(name), ()) if hinted else ()
    if not candidates or (found and any(cls in found.__mro__ for cls in candidates)):
        return found
    for cls in candidates:
        if same_class(name, f"{_module_name(cls)}:{cls.__qualname__}"):
            return cls
    # A hint also finds a class that has moved to another module.
    return found or (candidates[0] if len(candidates) == 1 else None)


def _find(name: str) -> type | None:
    base, serial, _ = name.partition("#")
    if serial and (cls := _dumped.get(name)):
        return cls
    module, _, qualname = base.rpartition(":")
    if cls := _inside(module, qualname) or _load_lazy(module, qualname):
        return cls
    if "<locals>" not in qualname:
        for other in _other_names(module):
            if cls := _inside(other, qualname):
                if module.startswith("__main__(") and other not in _SCRIPTS:
                    _imported_as[module] = other
                return cls
    if cls := _dumped.get(base):
        return cls
    if qualname.endswith("]"):
        # pydantic makes `Page[int]` a subclass of `Page`, which the module need not hold.
        origin = _find(base.partition("[")[0])
        made: list[type] = type.__subclasses__(origin) if origin else []
        return next((cls for cls in made if cls.__qualname__ == qualname), origin)
    return None


def _load_lazy(module: str, qualname: str) -> type | None:
    if not module.startswith(_LAZY_MODULES):
        return None
    for listed in _LAZY_MODULES:
        if f"{module}.".startswith(f"{listed}."):
            with contextlib.suppress(ImportError):
                library = importlib.import_module(listed)
                if qualname in getattr(library, "__all__", ()):
                    getattr(library, qualname)
            return _inside(module, qualname)
    return None


def _other_names(module: str) -> Iterator[str]:
    """The modules that may be the same file, likeliest first."""
    wanted = module_of(module + ":")
    stem = _last(wanted)
    yield from (script for script in _SCRIPTS if _last(_importable(script)) == stem)
    if module.startswith("__main__"):
        yield wanted
        yield _imported_as.get(module, "")
        yield from (other for other in list(sys.modules) if _stem(other) == stem)
        # The script may have been renamed.
        yield "__main__"


def is_script(module: str) -> bool:
    """Whether this process runs the module's file as its script."""
    return any(_last(_importable(script)) == _last(module) for script in _SCRIPTS)


def _module_name(cls: type) -> str:
    module = str(cls.__module__)
    if module not in _SCRIPTS:
        return module
    importable = _importable(module)
    return f"__main__({importable})" if importable else "__main__"


def _importable(script: str) -> str:
    spec = _globals(script).get("__spec__")
    return str(spec.name) if spec and spec.name not in _SCRIPTS else _stem(script)


def _stem(module: str) -> str:
    file = _globals(module).get("__file__")
    return os.path.basename(file).rpartition(".")[0] if type(file) is str else ""


def _last(module: str) -> str:
    return module.rpartition(".")[2]


def _globals(module: str) -> Mapping[str, Any]:
    found = sys.modules.get(module)
    return _module_dict(found) if issubclass(type(found), ModuleType) else {}


def _inside(module: str, qualname: str) -> type | None:
    space = _globals(module)
    found: Any = None
    for part in qualname.split("."):
        found = space.get(part)
        if not issubclass(type(found), type):
            return None
        space = _class_dict(found)
    return found  # type: ignore[no-any-return]


def subclasses(root: type) -> set[type]:
    """Every class in this process that derives from `root`."""
    found: set[type] = set()
    waiting = [root]
    while waiting:
        direct: list[type] = type.__subclasses__(waiting.pop())
        new = [cls for cls in direct if cls not in found]
        found.update(new)
        waiting += new
    return found


def missing_class(name: str, otherwise: str) -> str:
    """The message for a class that was not found. `otherwise` is the second piece of advice."""
    if "<locals>" in name:
        advice = "move it to the top of its module"
    else:
        advice = f"import {module_of(name)[:200]} in this process"
    return f"cannot find the class {qualified(name)[:200]}: {advice}, or {otherwise}"


def loaded_class(module: str, name: str) -> tuple[type, ...]:
    """An optional library's class, for `issubclass`; empty unless someone imported it."""
    cls = _inside(module, name)
    return (cls,) if cls else ()

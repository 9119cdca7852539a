"""Every public name and argument of LangGraph is supported, or the manual says that it is not.

`nox -s langgraph` runs this. A name is supported if the module of tercet with the same path has it.
The first column of the manual's table "What is not supported" may list, in backticks:

- a module and everything in it, as `langgraph.pregel`
- a class, a function or a constant, as `MessageGraph`
- a member, as `StateGraph.validate`, or as `.get_tuple` for any class. This covers its async form.
- an argument, as `Send(timeout=)` or `invoke(output_keys=)`, or as `serde=` for any function
"""

import functools
import importlib
import inspect
import re
import warnings
from importlib.metadata import files
from pathlib import Path

DISTRIBUTIONS = [
    "langgraph",
    "langgraph-checkpoint",
    "langgraph-checkpoint-sqlite",
    "langgraph-prebuilt",
]
PAGE = (Path(__file__).parents[2] / "docs/from-langgraph.md").read_text("utf-8")


def listed():
    table = PAGE.partition("## What is not supported")[2]
    cells = re.findall(r"(?m)^\| (.*?) \|", table)
    return {entry for cell in cells for entry in re.findall(r"`([\w.]+(?:=|\(\w+=\))?)`", cell)}


def public_modules():
    for file in (file for name in DISTRIBUTIONS for file in files(name)):
        parts = [part for part in file.with_suffix("").parts if part != "__init__"]
        is_source = file.suffix == ".py" and parts[0] == "langgraph"
        if is_source and not any(part.startswith("_") for part in parts):
            yield ".".join(parts)


def public_names(module):
    defined = [
        name
        for name, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", None) == module.__name__
    ]
    return [name for name in getattr(module, "__all__", defined) if not name.startswith("_")]


def members(cls):
    """The public methods and properties that LangGraph itself gives a class."""
    return {
        name
        for base in cls.__mro__
        if base.__module__.startswith("langgraph")
        for name, value in vars(base).items()
        if not name.startswith("_") and (inspect.isroutine(value) or isinstance(value, property))
    }


def parameters(function):
    try:
        return inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []


def missing_arguments(theirs, ours, documentation):
    """Arguments that a function passes on as `**options` count if it documents them."""
    taken = {each.name for each in parameters(ours)}
    if any(each.kind is each.VAR_KEYWORD for each in parameters(ours)):
        taken.update(re.findall(r"(?m)^ +(\w+): ", documentation))
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [
        each.name
        for each in parameters(theirs)
        if each.kind in named and each.name not in taken | {"self"} and each.name[0] != "_"
    ]


def documentation_of(cls, method):
    """A method's docstring, with that of `invoke` if it says that it takes the same options."""
    text = getattr(cls, method).__doc__ or ""
    return text + (cls.invoke.__doc__ if "`invoke`" in text and hasattr(cls, "invoke") else "")


def gaps_in(name, theirs, ours):
    """For each thing that `ours` lacks, the spellings by which the manual may list it."""
    if not (inspect.isclass(theirs) or inspect.isfunction(theirs)):
        return
    # Only the library makes a compiled graph.
    if name != "CompiledStateGraph":
        for argument in missing_arguments(theirs, ours, ours.__doc__ or ""):
            yield (
                f"{name}({argument}=)",
                f"{name.removeprefix('Async')}({argument}=)",
                f"{argument}=",
            )
    own = members(theirs) if inspect.isclass(theirs) else set()
    for member in sorted(own):
        blocking = member[1:] if member[0] == "a" and member[1:] in own else member
        if not hasattr(ours, member):
            # An attribute that each instance sets is known by its class's docstring.
            if re.search(rf"(?m)^ +{member}: ", ours.__doc__ or ""):
                continue
            yield f"{name}.{blocking}", f".{blocking}"
            continue
        documentation = documentation_of(ours, blocking if hasattr(ours, blocking) else member)
        methods = getattr(theirs, member), getattr(ours, member)
        for argument in missing_arguments(*methods, documentation):
            yield f"{name}.{blocking}({argument}=)", f"{blocking}({argument}=)", f"{argument}="


def import_or_none(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not name.startswith(error.name):
            raise
        return None


@functools.cache
def gaps():
    found = set()
    for path in public_modules():
        packages = [path.rsplit(".", depth)[0] for depth in range(path.count("."))]
        ours = import_or_none(path.replace("langgraph", "tercet", 1))
        with warnings.catch_warnings(action="ignore"):
            theirs = importlib.import_module(path)
            values = {name: getattr(theirs, name) for name in public_names(theirs)}
        for name, value in values.items():
            if hasattr(ours, name):
                found.update(gaps_in(name, value, getattr(ours, name)))
            else:
                found.add((f"{path}.{name}", name, *(packages if ours is None else ())))
    return found


def test_the_survey_reaches_the_whole_library():
    assert {"langgraph.types", "langgraph.prebuilt", "langgraph.store.base"} < {*public_modules()}


def test_what_is_not_supported_is_listed():
    entries = listed()
    assert sorted(spellings[0] for spellings in gaps() if entries.isdisjoint(spellings)) == []


def test_what_is_listed_is_not_supported():
    assert sorted(listed().difference(*gaps())) == []

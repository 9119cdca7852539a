"""What a program uses to say how it is to be compared. See `harness.py`."""

import contextlib
import warnings


def needs_barrier(program):
    """What the program shows depends on supersteps, so the default scheduler may differ."""
    program.needs_barrier = True
    return program


def asyncio_only(program):
    """The program's own code, outside its nodes, uses asyncio."""
    program.asyncio_only = True
    return program


def differs(listed_as, *, langgraph, tercet):
    """A difference that stays: words from its entry in the docs, and what each library shows."""

    def mark(program):
        program.difference = (listed_as, langgraph, tercet)
        return program

    return mark


def raises(kind, function, *args, **kwargs):
    """Call a function that must fail. The wording of a library's own errors is not compared."""
    try:
        result = function(*args, **kwargs)
    except kind:
        return f"raised {kind.__name__}"
    raise AssertionError(f"expected {kind.__name__}, got {result!r}")


def outcome(function, *args, **kwargs):
    """The result, or "error"; and "warning" in a list with it, if there was one."""
    result = "error"
    with warnings.catch_warnings(record=True) as caught, contextlib.suppress(Exception):
        warnings.simplefilter("always", UserWarning)
        result = function(*args, **kwargs)
    return ["warning", result] if any(w.category is UserWarning for w in caught) else result


def thread(name="1", **more):
    return {"configurable": {"thread_id": name, **more}}


def without_task_ids(snapshots):
    """For threads with edits or forks. `differences.py` pins how these ids differ there."""

    def blank(holder):
        kept = tuple(type(each)(each.value, id="") for each in holder.interrupts)
        return holder._replace(interrupts=kept)

    return [
        blank(each)._replace(tasks=tuple(blank(task)._replace(id=None) for task in each.tasks))
        for each in snapshots
    ]

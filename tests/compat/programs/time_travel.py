"""Subgraphs that keep their state, their checkpoints, and edits of several steps."""

import itertools
import operator
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, StateUpdate, interrupt

from tests.compat.marks import differs, outcome, raises, thread


class Order(TypedDict):
    item: str


class Kitchen(Order):
    done: Annotated[list, operator.add]


def chain(schema, /, **nodes):
    return StateGraph(schema).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def kitchen(ran, checkpointer=None, asks=False):
    def chop(state):
        ran.append("chop")
        return {"done": [f"chop {state['item']}"]}

    def season(state):
        ran.append("season")
        return {"done": [interrupt("which spice?") if asks else "salt"]}

    def serve(state):
        return {"item": ", ".join(state["done"])}

    return chain(Kitchen, chop=chop, season=season, serve=serve).compile(checkpointer=checkpointer)


def restaurants(**options):
    """The kitchen as a node, called in a node, and two levels down. With each, what it has run."""
    found = []
    for how in ("node", "call", "call in node", "node in call"):
        ran = []
        inner = kitchen(ran, **options)
        for kind in how.split(" in "):
            builder = chain(Order, cook=calling(inner) if kind == "call" else inner)
            inner = builder.compile()
        found.append((builder.compile(InMemorySaver()), ran))
    return found


def calling(inner):
    return lambda state: {"item": inner.invoke({"item": state["item"]})["item"]}


def innermost(app):
    state = app.get_state(thread(), subgraphs=True)
    while state.tasks and state.tasks[0].state:
        state = state.tasks[0].state
    return state


def brief(snapshot):
    metadata = snapshot.metadata
    return snapshot.values, snapshot.next, metadata["source"], metadata["step"]


def asked(result):
    return [each.value for each in result.get("__interrupt__", ())]


def a_subgraph_keeps_its_state_only_if_asked():
    for checkpointer in (True, None, False):
        for app, _ in restaurants(checkpointer=checkpointer):
            yield [app.invoke({"item": item}, thread()) for item in ("leek", "kale")]
            yield app.invoke({"item": "fig"}, thread("other"))


def a_kept_state_has_one_namespace():
    for app, _ in restaurants(checkpointer=True)[:2]:
        yield list(app.stream({"item": "leek"}, thread(), subgraphs=True))
        app.invoke({"item": "kale"}, thread())
        yield brief(app.get_state(thread(checkpoint_ns="cook")))
        yield [brief(each) for each in app.get_state_history(thread(checkpoint_ns="cook"))]


def a_kept_state_goes_back_with_its_thread():
    for app, _ in restaurants(checkpointer=True)[:2]:
        for item in ("leek", "kale", "fig"):
            app.invoke({"item": item}, thread())
        before = [each for each in app.get_state_history(thread()) if each.next == ("cook",)]
        yield app.invoke(None, before[1].config)


def a_kept_state_needs_a_parent():
    yield raises(RuntimeError, kitchen([], checkpointer=True).invoke, {"item": "leek"}, thread())
    yield chain(Order, cook=kitchen([], checkpointer=True)).compile().invoke({"item": "leek"})


def a_subgraph_with_no_checkpoints_shows_none():
    for app, _ in restaurants(checkpointer=False, asks=True)[:2]:
        yield asked(app.invoke({"item": "leek"}, thread()))
        yield app.get_state(thread(), subgraphs=True).tasks[0].state


def the_state_and_history_of_a_subgraph():
    for app, _ in restaurants(asks=True):
        app.invoke({"item": "leek"}, thread())
        paused = innermost(app)
        yield brief(paused), [each.value for each in paused.interrupts]
        yield len(paused.config["configurable"]["checkpoint_map"]), len(paused.metadata["parents"])
        app.invoke(Command(resume="mace"), thread())
        config = thread(checkpoint_ns=paused.config["configurable"]["checkpoint_ns"])
        history = list(app.get_state_history(config))
        yield [(brief(each), [task.result for task in each.tasks]) for each in history]
        yield [a.parent_config == b.config for a, b in itertools.pairwise(history)]
        yield brief(app.get_state(config)), brief(app.get_state(paused.config))
        yield [brief(each) for each in app.get_state_history(config, limit=2, before=paused.config)]


def editing_a_paused_subgraph():
    for app, ran in restaurants(asks=True):
        app.invoke({"item": "leek"}, thread())
        app.update_state(innermost(app).config, {"done": ["rinse"]})
        yield innermost(app).values
        yield app.invoke(Command(resume="mace"), thread()), ran.count("chop")


def answering_for_a_node_of_a_subgraph():
    for app, ran in restaurants(asks=True):
        app.invoke({"item": "leek"}, thread())
        app.update_state(innermost(app).config, {"done": ["dill"]}, as_node="season")
        yield innermost(app).next
        yield app.invoke(None, thread()), ran.count("chop")


def going_back_into_a_subgraph():
    for app, ran in restaurants(checkpointer=True, asks=True)[:2]:
        app.invoke({"item": "leek"}, thread())
        paused = innermost(app).config
        app.invoke(Command(resume="mace"), thread())
        yield asked(app.invoke(None, paused))
        yield app.invoke(Command(resume="dill"), thread()), ran.count("chop")
        yield [each.metadata["source"] for each in app.get_state_history(thread())]


def forking_inside_a_subgraph():
    for app, ran in restaurants(checkpointer=True, asks=True)[:2]:
        app.invoke({"item": "leek"}, thread())
        paused = innermost(app).config
        app.invoke(Command(resume="mace"), thread())
        fork = app.update_state(paused, {"done": ["dill"]}, as_node="season")
        yield brief(app.get_state(fork))
        yield app.invoke(None, fork), ran.count("chop")


@differs(
    "A fork from a checkpoint of a subgraph that does not keep its state",
    langgraph=[("leek", 2)],
    tercet=[("chop leek, dill", 1)],
)
def forking_inside_a_subgraph_that_keeps_no_state():
    app, ran = restaurants(asks=True)[0]
    app.invoke({"item": "leek"}, thread())
    paused = innermost(app).config
    app.invoke(Command(resume="mace"), thread())
    fork = app.update_state(paused, {"done": ["dill"]}, as_node="season")
    yield app.invoke(None, fork)["item"], ran.count("chop")


@differs("Resuming a subgraph that has `checkpointer=False`", langgraph=[2], tercet=[1])
def resuming_a_subgraph_with_no_checkpoints():
    app, ran = restaurants(checkpointer=False, asks=True)[0]
    app.invoke({"item": "leek"}, thread())
    app.invoke(Command(resume="mace"), thread())
    yield ran.count("chop")


@differs(
    "New input while a subgraph with `checkpointer=True` is paused",
    langgraph=[["chop leek", "chop kale"]],
    tercet=[["chop kale"]],
)
def leaving_a_subgraph_that_keeps_its_state():
    app, _ = restaurants(checkpointer=True, asks=True)[0]
    app.invoke({"item": "leek"}, thread())
    app.invoke({"item": "kale"}, thread())
    yield innermost(app).values["done"]


@differs("`update_state` on a subgraph that is not running", langgraph=[False], tercet=[True])
def editing_a_subgraph_that_has_ended():
    app, _ = restaurants(checkpointer=True)[0]
    app.invoke({"item": "leek"}, thread())
    yield outcome(app.update_state, thread(checkpoint_ns="cook"), {"done": ["rinse"]}) == "error"


def listing_subgraphs():
    for app, _ in restaurants():
        yield [name for name, _ in app.get_subgraphs()]
        yield [name for name, _ in app.get_subgraphs(recurse=True)]
        yield [name for name, _ in app.get_subgraphs(namespace="cook|cook", recurse=True)]


def shop():
    def add(word):
        return lambda state: {"done": [word]}

    builder = StateGraph(Kitchen)
    for name in ("wash", "peel", "boil"):
        builder.add_node(name, add(name))
    builder.add_edge(START, "wash").add_edge(START, "peel").add_edge(["wash", "peel"], "boil")
    return builder.compile(InMemorySaver())


def several_steps_at_once():
    app = shop()
    steps = [
        [StateUpdate({"item": "yam"}, "__input__")],
        [StateUpdate({"item": "yam"}, START)],
        [StateUpdate({"done": ["rinsed"]}, "wash"), StateUpdate({"done": ["pared"]}, "peel")],
    ]
    yield brief(app.get_state(app.bulk_update_state(thread(), steps)))
    yield [brief(each) for each in app.get_state_history(thread())]
    yield app.invoke(None, thread())


def several_updates_to_a_paused_thread():
    app = shop()
    app.invoke({"item": "yam"}, thread(), interrupt_before=["wash", "peel"])
    app.bulk_update_state(
        thread(), [[StateUpdate({"done": ["rinsed"]}, "wash"), StateUpdate(None, "peel")]]
    )
    yield brief(app.get_state(thread()))
    yield app.invoke(None, thread())


def updates_that_cannot_share_a_step():
    app = shop()
    app.invoke({"item": "yam"}, thread())
    for step in (
        [StateUpdate({"item": "a"}, "wash"), StateUpdate({"item": "b"}, "peel")],
        [StateUpdate({"item": "a"}), StateUpdate(None, "peel")],
        [StateUpdate(None, "__copy__"), StateUpdate(None, "peel")],
    ):
        yield raises(InvalidUpdateError, app.bulk_update_state, thread(), [step])
    yield raises(ValueError, app.bulk_update_state, thread(), [])
    yield raises(ValueError, app.bulk_update_state, thread(), [[]])
    yield raises(InvalidUpdateError, app.update_state, thread("new"), None, "__copy__")


def updates_for_particular_sends():
    builder = StateGraph(Kitchen).add_node("fry", lambda item: {"done": [item]})
    builder.add_conditional_edges(START, lambda state: [Send("fry", each) for each in "ab"])
    app = builder.compile(InMemorySaver(), interrupt_before=["fry"])
    app.invoke({"item": "yam"}, thread())
    paused = app.get_state(thread())
    step = [
        StateUpdate({"done": [word]}, "fry", task.id)
        for word, task in zip("yx", paused.tasks[::-1], strict=True)
    ]
    yield brief(app.get_state(app.bulk_update_state(thread(), [step])))
    yield [task.result for task in list(app.get_state_history(thread()))[1].tasks]


def copying_a_checkpoint():
    app = shop()
    app.invoke({"item": "yam"}, thread())
    source = next(each for each in app.get_state_history(thread()) if each.next == ("boil",))
    copy = app.get_state(app.update_state(source.config, None, "__copy__"))
    yield brief(copy), copy.parent_config == source.parent_config
    yield app.invoke(None, copy.config)
    edited = app.update_state(
        copy.parent_config, [({"done": ["rinsed"]}, "wash"), (None, "peel")], "__copy__"
    )
    yield brief(app.get_state(edited))


def clearing_what_is_next():
    app = shop()
    app.invoke({"item": "yam"}, thread(), interrupt_before=["boil"])
    yield brief(app.get_state(app.update_state(thread(), None, END)))

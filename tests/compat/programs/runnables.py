"""A graph as a runnable, its callbacks and events, and the options that shape its output."""

import contextlib
import dataclasses
import io
import operator
import uuid
from typing import Annotated, TypedDict

import typing_extensions
from langchain_core.callbacks import BaseCallbackHandler, dispatch_custom_event
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.callbacks import GraphCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import push_message
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, TracePolicy, interrupt, omit_payload

from tests.compat.marks import raises, thread
from tests.support.chat import calling


class Work(TypedDict):
    n: int
    log: Annotated[list, operator.add]


def line(name, *nodes, schema=Work, **options):
    builder = StateGraph(schema).add_sequence(nodes)
    first = nodes[0][0] if isinstance(nodes[0], tuple) else nodes[0].__name__
    return builder.add_edge(START, first).compile(name=name, **options)


def double(state):
    return {"n": 2 * state["n"]}


def note(state):
    return {"log": ["noted"]}


def invert(state):
    return {"n": 60 // state["n"]}


def ask(state):
    return {"n": interrupt("n?")}


def speak(state):
    return {"log": [GenericFakeChatModel(messages=iter(["one two"])).invoke("hi").content]}


def tree(run):
    """A trace, without the tags that number a library's own steps."""
    tags = sorted(tag for tag in run.tags if not tag.startswith(("seq:", "graph:")))
    described = run.extra.get("metadata", {})
    facts = tags, described.get("langgraph_node"), described.get("user"), bool(run.error)
    return run.name, run.run_type, facts, [tree(each) for each in run.child_runs]


def traced(function, *args, **config):
    collector = RunCollectorCallbackHandler()
    with contextlib.suppress(ZeroDivisionError):
        function(*args, {"callbacks": [collector], **config})
    (run,) = collector.traced_runs
    return run


def batches():
    app = line("app", invert)
    yield app.batch([{"n": 1}, {"n": 2}, {"n": 3}], {"max_concurrency": 2}), app.batch([])
    yield app.batch([{"n": 0}, {"n": 2}], return_exceptions=True)
    yield raises(ZeroDivisionError, app.batch, [{"n": 0}, {"n": 2}])
    yield sorted(app.batch_as_completed([{"n": 1}, {"n": 2}]))
    saved = line("app", note, checkpointer=InMemorySaver())
    saved.invoke({"n": 0}, thread("2"))
    yield saved.batch([{"n": 1}, {"n": 2}], [thread("1"), thread("2")])


async def async_batches():
    yield await line("app", invert).abatch([{"n": 1}, {"n": 2}], output_keys="n")


def chains():
    app, wrap = line("app", double), RunnableLambda(lambda n: {"n": n})
    yield isinstance(app, Runnable), app.get_name()
    yield (wrap | app | app | operator.itemgetter("n")).invoke(1)
    yield ({"n": lambda n: n + 1} | app).invoke(1), ((lambda n: {"n": n}) | app).invoke(1)
    yield list((wrap | app).stream(1)), app.pick("n").invoke({"n": 2})
    yield app.map().invoke([{"n": 1}]), app.bind(output_keys="n").invoke({"n": 1})


def retries_and_fallbacks():
    divisors = iter([0, 0, 6])
    app = line("app", ("pick", lambda state: {"n": next(divisors)}), invert)
    yield app.with_retry(wait_exponential_jitter=False).invoke({"n": 1})
    yield line("app", invert).with_fallbacks([line("other", note)]).invoke({"n": 0})


def a_graph_as_a_tool():
    class Number(typing_extensions.TypedDict):
        n: int

    doubler = line("doubler", double, schema=Number).as_tool(description="Doubles n.")
    yield doubler.name, list(doubler.args), doubler.invoke({"n": 4})


def a_chain_passes_on_its_config():
    app = line("app", note, checkpointer=InMemorySaver())
    outer = RunnableLambda(lambda n: app.invoke({"n": n}), name="outer")
    outer.invoke(1, thread())
    yield outer.invoke(2, thread())
    yield tree(traced(outer.invoke, 3, **thread(), tags=["mine"]))


def traces():
    def choose(state):
        return END

    def delegate(state):
        return inner.invoke(state)

    inner = line("inner", double, speak)
    builder = StateGraph(Work).add_sequence(
        [note, ("sub", line("middle", ("deep", inner))), delegate]
    )
    builder.add_edge(START, "note").add_conditional_edges("delegate", choose)
    for saver in (None, InMemorySaver()):
        app, id = builder.compile(name="app", checkpointer=saver), uuid.uuid4()
        config = {"tags": ["mine"], "metadata": {"user": "ada"}, "run_id": id, "run_name": "job"}
        run = traced(app.invoke, {"n": 1}, **config, **thread())
        yield tree(run), run.id == id, run.inputs, run.outputs["n"]
        yield run.child_runs[0].inputs, run.child_runs[0].outputs, run.child_runs[1].outputs["n"]


def traces_of_failures_and_tasks():
    yield tree(traced(line("app", note, ("sub", line("inner", invert))).invoke, {"n": 0}))

    @task
    def talk(times):
        return speak({})["log"] * times

    @entrypoint(checkpointer=InMemorySaver())
    def main(times):
        return talk(times).result()

    (run,) = traced(main.invoke, 2, **thread()).child_runs
    yield tree(run), run.inputs, run.outputs, run.child_runs[0].inputs


def a_trace_policy():
    policy = TracePolicy(process_inputs=omit_payload, process_outputs=lambda it: {"keys": list(it)})
    app = StateGraph(Work).add_node(double, trace_policy=policy).add_edge(START, "double").compile()
    run = traced(app.invoke, {"n": 1})
    yield run.outputs, run.child_runs[0].inputs, run.child_runs[0].outputs


def a_bound_model_that_is_given_the_config_is_heard_once():
    def talk(state, config):
        GenericFakeChatModel(messages=iter(["one two"])).bind(stop=None).invoke("hi", config)

    app = line("app", talk)
    yield [message.content for message, _ in app.stream({"n": 0}, stream_mode="messages")]
    yield tree(traced(app.invoke, {"n": 0}))


def handlers_add_up():
    class Listener(BaseCallbackHandler):
        def on_custom_event(self, name, data, **others):
            heard.append(data)

    heard = []
    app = line("app", ("shout", lambda state: dispatch_custom_event("shout", state["n"])))
    app.invoke({"n": 1})
    app.with_config(callbacks=[Listener()]).invoke({"n": 2}, {"callbacks": [Listener()]})
    yield heard


def pausing_and_resuming_are_heard():
    class Listener(GraphCallbackHandler):
        def on_interrupt(self, event):
            heard.append((event.status, event.interrupts, {"checkpoint_id": event.checkpoint_id}))

        def on_resume(self, event):
            heard.append({"checkpoint_id": event.checkpoint_id})

    heard = []
    app = line("app", ask, note, checkpointer=InMemorySaver(), interrupt_before=["note"])
    for given in ({"n": 0}, Command(resume=1), None):
        app.invoke(given, {**thread(), "callbacks": [Listener()]})
    yield heard


async def events():
    async def shout(state):
        return {"log": ["!"]}

    for saver in (None, InMemorySaver()):
        app = line("app", double, shout, speak, checkpointer=saver)
        stream = app.astream_events({"n": 1}, thread(), version="v2")
        seen = [(e["event"], e["name"], len(e["parent_ids"]), e["data"]) async for e in stream]
        yield [each[:3] for each in seen]
        yield [each[3] for each in seen if each[0].startswith("on_chain")]
        yield [each[3]["chunk"].content for each in seen if each[0] == "on_chat_model_stream"]


async def events_of_a_long_graph():
    builder = StateGraph(Work).add_node("count", lambda state: {"n": state["n"] + 1})
    builder.add_conditional_edges("count", lambda state: "count" if state["n"] < 30 else END)
    app = builder.add_edge(START, "count").compile(name="app")
    options = {"include_names": ["app"], "stream_mode": "values"}
    stream = app.astream_events({"n": 0}, {"recursion_limit": 40}, **options)
    yield [event["data"] async for event in stream][-2:]


def a_graph_that_a_node_streams_is_a_subgraph_too():
    def relay(state):
        return {"log": list(inner.stream(state, stream_mode="updates"))}

    inner = line("inner", speak)
    app = line("app", relay)
    for subgraphs in (False, True):
        chunks = app.stream({"n": 0}, stream_mode=["messages", "updates"], subgraphs=subgraphs)
        for *path, mode, data in chunks:
            yield path, data[0].content if mode == "messages" else data


def pushed_messages():
    def chat(state):
        thought = push_message(AIMessage("thinking", id="1"), state_key=None)
        push_message({"role": "assistant", "content": "kept", "id": "2"})
        raises(ValueError, push_message, AIMessage("no id", id=None))
        return {"messages": [AIMessage(f"after {thought.content}", id="3")]}

    app = line("app", chat, schema=MessagesState, checkpointer=InMemorySaver())
    yield [
        each.content for each, _ in app.stream({"messages": []}, thread(), stream_mode="messages")
    ]
    yield app.get_state(thread()).values


def the_tools_mode():
    @tool
    def spell(word: str, runtime: ToolRuntime) -> str:
        """Spell a word."""
        for letter in word:
            runtime.emit_output_delta(letter)
        return 1 / len(word)

    app = line("app", ("tools", ToolNode([spell])), schema=MessagesState)
    for word in ("ab", ""):
        given = {"messages": [calling(("spell", {"word": word}))]}
        with contextlib.suppress(ZeroDivisionError):
            for event in app.stream(given, stream_mode="tools"):
                yield event | {"output": event["output"].content} if "output" in event else event


def output_keys():
    app = line("app", double, note)
    for keys in ("n", ["n"], ["log", "n"]):
        yield app.invoke({"n": 1}, output_keys=keys)
        yield list(app.stream({"n": 1}, output_keys=keys))
    yield list(app.stream({"n": 1}, output_keys="n", stream_mode="values"))[-1]
    yield raises(ValueError, app.invoke, {"n": 1}, output_keys="m")


def printing():
    app = line("app", double)
    for options in ({"print_mode": "updates"}, {"debug": True}, {"print_mode": ["values"]}):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            outputs = app.invoke({"n": 1}, **options), list(app.stream({"n": 1}, **options))
        yield outputs, out.getvalue().replace("\033[1m", "").replace("\033[0m", "")


def version_2():
    @dataclasses.dataclass
    class Box:
        n: int

    app = line("app", ("a", lambda box: {"n": 2}), ask, schema=Box, checkpointer=InMemorySaver())
    yield list(app.stream({"n": 1}, thread(), stream_mode="values", version="v2"))
    yield list(app.stream(Command(resume=5), thread(), version="v2"))
    for given in ({"n": 1}, Command(resume=7)):
        output = app.invoke(given, thread(), version="v2")
        yield output.value, output.interrupts


def subgraphs_on_invoke():
    app = line("app", ("sub", line("inner", double)))
    yield app.invoke({"n": 1}, subgraphs=True)
    yield app.invoke({"n": 1}, subgraphs=True, stream_mode="updates")


def the_checkpoints_mode():
    app = line("app", double, ask, note, checkpointer=InMemorySaver())
    config = {**thread(), "metadata": {"user": "ada"}}
    for given in ({"n": 1}, Command(resume=5), {"n": 2}):
        yield list(app.stream(given, config, stream_mode="checkpoints"))
    yield app.get_state(thread()).config
    yield list(line("app", double).stream({"n": 1}, stream_mode="checkpoints"))


def the_debug_mode():
    for saver in (None, InMemorySaver()):
        app = line("app", double, ask, checkpointer=saver)
        for chunk in app.stream({"n": 1}, thread(), stream_mode="debug"):
            yield chunk | {"timestamp": bool(chunk["timestamp"])}


def the_tasks_mode_has_metadata_and_every_write():
    def twice(state):
        return [Command(update={"log": ["a"]}), Command(update={"log": ["b"], "n": 1})]

    app = (
        StateGraph(Work).add_node(twice, metadata={"team": "x"}).add_edge(START, "twice").compile()
    )
    config = {"tags": ["mine"], "metadata": {"user": "ada"}}
    start, end = app.stream({"n": 0}, config, stream_mode="tasks")
    yield {key: start["metadata"][key] for key in ("team", "user", "tags")}, end

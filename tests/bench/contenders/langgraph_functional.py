"""LangGraph's functional API, which stores a chat in the fewest bytes that LangGraph can."""

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint, task

from tests.bench.workloads import checksum, message


def chat(trial):
    reply = task(message)
    with SqliteSaver.from_conn_string(trial.store) as saver:

        @entrypoint(checkpointer=saver)
        def monologue(steps):
            return checksum([reply(number).result() for number in range(steps)])

        for size in trial.rounds():
            config = {"configurable": {"thread_id": str(size)}}
            result = monologue.invoke(size, config, durability=trial.durability)
    return result

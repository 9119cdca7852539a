"""LangGraph's functional API, which stores a chat in the fewest bytes that LangGraph can."""

import asyncio

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task

from tests.bench.workloads import STEPS_A_RUN, checksum, message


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


async def many(trial):
    @task
    async def add_one(number):
        return number + 1

    async with AsyncSqliteSaver.from_conn_string(trial.store) as saver:

        @entrypoint(checkpointer=saver)
        async def count(steps):
            number = 0
            for _ in range(steps):
                number = await add_one(number)
            return number

        for size in trial.rounds():
            configs = [{"configurable": {"thread_id": f"{size}-{n}"}} for n in range(size)]
            calls = (count.ainvoke(STEPS_A_RUN, it, durability=trial.durability) for it in configs)
            results = await asyncio.gather(*calls)
    return sum(results)

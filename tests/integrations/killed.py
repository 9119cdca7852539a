"""The process that `check_killed.py` kills: an agent with tools, sub-agents and an approval."""

import os
import signal

import anyio

import tercet
from tercet.stores import SqliteStore
from tests.integrations.libraries import LIBRARIES


class DyingStore(SqliteStore):
    """Kills its process when it is about to make its `writes_left + 1`th write."""

    writes_left = None

    def write(self, *args, **kwargs):
        if self.writes_left is not None:
            self.writes_left -= 1
            if self.writes_left < 0:
                os.kill(os.getpid(), signal.SIGKILL)
        return super().write(*args, **kwargs)


def main(name, backend, folder, env, writes):
    os.environ.update(env)
    library = LIBRARIES[name]()

    def log(text):
        with open(folder / "effects.log", "a", encoding="utf-8") as file:
            print(text, tercet.info().idempotency_key, file=file)

    def reserve(context: library.Context, item: str) -> str:
        log(f"reserve {item}")
        library.state(context)[item] = "reserved"
        return f"reserved {item}"

    async def price(item: str) -> str:
        log(f"price {item}")
        return f"{item} costs {len(item)}"

    async def charge(context: library.Context) -> str:
        log("charge")
        return f"paid for {sorted(library.state(context))}"

    clerk = library.agent(price, name="clerk")
    mcp = folder / "mcp.log"
    agent = library.agent(reserve, charge, approve=[charge], agents=[clerk], mcp=mcp)

    @tercet.workflow
    async def shop():
        basket = {}
        result = await library.run(agent, "hello", basket)
        return [library.output(result), library.requests(result), sorted(basket)]

    async def go():
        store = DyingStore(folder / "store.db")
        store.writes_left = writes
        async with tercet.open_engine(store, [shop]) as engine:
            run = await engine.start(shop, run_id="r")
            await run.wait_idle()
            for question in await run.questions():
                await run.answer(question.id, True)
            await run.result()

    anyio.run(go, backend=backend)

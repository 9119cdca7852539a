import anyio


async def until(condition):
    """Poll a function, async or not, until it gives something true, and return that."""
    with anyio.fail_after(30):
        while True:
            result = condition()
            if hasattr(result, "__await__"):
                result = await result
            if result:
                return result
            await anyio.sleep(0.002)


async def emits(run, after=None):
    async with run.stream(after) as events:
        return [event.data async for event in events if event.kind == "emit"]

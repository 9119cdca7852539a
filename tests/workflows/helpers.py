import tercet
from tests.support.waiting import until


@tercet.task
async def echo(value):
    return value


def calling(function, *args):
    """A workflow that makes one call."""

    async def main():
        return await function(*args)

    return tercet.workflow(main, name=f"calling {function.__name__}")


async def reaches(run, status):
    async def has_it():
        return await run.status() == status

    await until(has_it)

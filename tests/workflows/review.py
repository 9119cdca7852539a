"""A whole program, which a test runs. The lint session's mypy checks what `check` asserts."""

from typing import assert_type

import trio

import tercet
from tercet import Channel, Retry, task, workflow


@task(retry=Retry(attempts=5), timeout=30)
async def fetch(url: str) -> str:
    return f"page {url}"


approval = Channel("approval", bool)


@workflow
async def review(urls: list[str]) -> list[str]:
    pages: list[str] = []

    async def collect(url: str) -> None:
        pages.append(await fetch(url))

    async with trio.open_nursery() as nursery:
        for url in urls:
            nursery.start_soon(collect, url)
    with trio.move_on_after(3 * 86400):
        if await approval.receive():
            return pages
    return []


async def main() -> None:
    async with tercet.open_engine("runs.db") as engine:
        run = await engine.start(review, ["a", "b"], run_id="review-1")
        await run.send(approval, True)
        print(await run.result())


@task
def count(text: str) -> int:
    return len(text)


async def check(engine: tercet.Engine) -> None:
    assert_type(await fetch("a"), str)
    assert_type(await count("a"), int)
    assert_type(await count.options(timeout=1)("a"), int)
    assert_type(await approval.receive(), bool)
    assert_type(await review(["a"]), list[str])
    assert_type(await tercet.gather(fetch("a"), fetch("b")), list[str])
    assert_type(await tercet.race(count("a"), count("b")), int)
    run = await engine.start(review, ["a"])
    assert_type(await run.result(), list[str])
    assert_type(await engine.run(review, ["a"]), list[str])
    assert_type(tercet.run(review, ["a"]), list[str])
    assert_type(tercet.replay(review, "r").result, list[str] | None)
    # Strict mode reports an `ignore` that has nothing to ignore.
    await fetch(1)  # type: ignore[arg-type]
    await approval.send("yes")  # type: ignore[arg-type]
    task(retries=3)  # type: ignore[call-overload]


if __name__ == "__main__":
    trio.run(main)

"""Telling a tool that only calls its sub-agent from one that could repeat an effect."""

import pytest

import tercet
from tercet.integrations._calls import call_tool
from tercet.integrations._delegation import delegating_tool

seen = {}


async def sub_agent(text=""):
    seen["tool"] = delegating_tool()


async def only_calls():
    return await sub_agent(f"{seen}!")


async def acts_afterwards():
    await sub_agent()
    for each in "ab":
        await tercet.sleep(0 * len(each))


async def calls_first():
    await sub_agent(str(1))


async def assigns_first():
    seen["count"] = 1
    await sub_agent()


async def loops():
    for _ in "ab":
        await sub_agent()
        seen["count"] = 1


async def cleans_up():
    try:
        await sub_agent()
    finally:
        seen["count"] = 1


async def has_a_helper_that_acts():
    await assigns_first()


HARMLESS = [only_calls, acts_afterwards]
OTHERS = [calls_first, assigns_first, loops, cleans_up, has_a_helper_that_acts]


@pytest.mark.parametrize("tool", HARMLESS + OTHERS)
def test_only_a_tool_with_nothing_to_repeat_may_be_unloaded(tool):
    @tercet.workflow
    async def main():
        await call_tool("tool", "1", {}, tool, {})

    seen.clear()
    tercet.run(main)
    assert (seen["tool"] is not None) == (tool in HARMLESS)

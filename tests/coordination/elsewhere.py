"""Channels that `test_capacity` reaches through another module."""

from tercet import Channel

jobs = Channel("jobs", int, 0)


async def next_job():
    return await jobs.receive()

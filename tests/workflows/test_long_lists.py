"""A task that is given the same long list again and again, as an agent's model is."""

import pytest

import tercet


def agent(edit):
    @tercet.task
    async def model(messages):
        first, messages[0]["text"] = messages[0]["text"], "the task's own copy"
        return first

    @tercet.workflow
    async def loop():
        messages, seen = [{"text": n} for n in range(40)], []
        for number in range(6):
            if number == 4:
                messages[0]["text"] = edit
            seen.append(await model(messages))
            messages.append({"text": number})
        return seen

    return loop


def test_a_change_in_place_reaches_the_task_and_a_replay_compares_it(sqlite_url):
    assert tercet.run(agent(1), store=sqlite_url, run_id="it") == [0, 0, 0, 0, 1, 1]
    tercet.replay(agent(1), "it", store=sqlite_url)
    with pytest.raises(tercet.NondeterminismError, match=r"messages\[0\]\['text'\] = True"):
        tercet.replay(agent(True), "it", store=sqlite_url)

import attrs
import pytest

import tercet
from tercet import workflow
from tercet.testing import open_test_engine
from tests.support.waiting import until

pytestmark = pytest.mark.anyio


@attrs.frozen
class Verdict:
    approved: bool


async def open_questions(run, count):
    async def enough():
        questions = await run.questions()
        return len(questions) == count and questions

    return await until(enough)


async def test_many_questions_are_open_at_once_and_each_gets_its_own_answer(survives):
    async def survey():
        return await tercet.gather(*(tercet.ask({"about": name}, str) for name in "abc"))

    async def drive(run):
        for question in reversed(await open_questions(run, 3)):
            await run.answer(question.id, question.payload["about"].upper())

    assert await survives(survey, drive=drive) == ["A", "B", "C"]


@pytest.mark.parametrize("value", [None, False, {}, {1: "x"}], ids=repr)
async def test_any_answer_arrives_unchanged_and_an_unknown_id_changes_nothing(value, survives):
    async def once():
        return [await tercet.ask("?")]

    async def drive(run):
        (question,) = await open_questions(run, 1)
        with pytest.raises(tercet.UnknownName, match=question.id):
            await run.answer("no-such-id", value)
        assert await run.questions() == [question]
        await run.answer(question.id, value)

    assert repr(await survives(once, drive=drive)) == repr([value])


async def test_an_answer_is_checked_and_taken_once_even_with_no_engine_running(store_url):
    @workflow
    async def review():
        return await tercet.ask("Ship it?", Verdict, id="ship")

    async with tercet.open_engine(store_url) as engine:
        await (await engine.start(review, run_id="r")).wait_idle()
    async with tercet.open_client(store_url) as client:
        run = await client.get("r")
        with pytest.raises(tercet.CodecError, match="wrong type"):
            await run.answer("ship", "yes")
        await run.answer("ship", {"approved": True})
        assert await run.questions() == []
        with pytest.raises(tercet.UnknownName):
            await run.answer("ship", Verdict(False))
    async with tercet.open_engine(store_url, [review]) as engine:
        assert await (await engine.get("r")).result() == Verdict(True)


async def test_a_question_that_times_out_is_no_longer_open(place):
    async def reminder():
        await tercet.race(tercet.ask("first"), tercet.sleep(60))
        return await tercet.ask("second")

    async with open_test_engine() as engine:
        run = await engine.start(place(reminder))
        (first,) = await open_questions(run, 1)
        await engine.advance(61)
        (second,) = await run.questions()
        assert (first.payload, second.payload) == ("first", "second")
        with pytest.raises(tercet.UnknownName):
            await run.answer(first.id, "too late")
        await run.answer(second.id, "in time")
        assert await run.result() == "in time"

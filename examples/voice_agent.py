"""A full-duplex voice agent: it listens, thinks and speaks at the same time.

    python examples/voice_agent.py

A new utterance lets the answer being spoken finish, unless it is a barge-in, which cuts it off.
That policy is ordinary code in `converse`. Kill the process in mid-call and run it again: the call
goes on. Text stands in for audio, and a scripted caller for the microphone.
"""

import attrs
import trio

import tercet
from tercet import Channel, task, workflow


@attrs.frozen
class Utterance:
    text: str
    barge_in: bool = False


heard = Channel("heard", Utterance)

ANSWERS = {
    "opening hours": "We open at nine and close at six on weekdays",
    "the menu": "Today we have " + " and ".join(["soup", "bread", "salad", "pie", "cake"] * 20),
    "a table": "Certainly your table is booked",
}


@task
async def think(text: str) -> str:
    await trio.sleep(0.1)
    return next((answer for topic, answer in ANSWERS.items() if topic in text), "Goodbye")


@task
async def speak(answer: str) -> None:
    for word in answer.split():
        tercet.emit(word)
        await trio.sleep(0.08)


@workflow
async def converse() -> list[str]:
    transcript: list[str] = []
    # Each answer waits for the one before it, so thinking overlaps but speech does not.
    last_spoken = trio.Event()
    last_spoken.set()
    answers: list[trio.CancelScope] = []

    async def respond(
        text: str, scope: trio.CancelScope, turn: trio.Event, done: trio.Event
    ) -> None:
        with scope:
            answer = await think(text)
            await turn.wait()
            await speak(answer)
        transcript.append(f"{'cut off' if scope.cancelled_caught else 'answered'}: {text}")
        await turn.wait()
        done.set()

    async with trio.open_nursery() as nursery:
        async for utterance in heard:
            if utterance.barge_in:
                for scope in answers:
                    scope.cancel()
                answers.clear()
            answers.append(trio.CancelScope())
            turn, last_spoken = last_spoken, trio.Event()
            nursery.start_soon(respond, utterance.text, answers[-1], turn, last_spoken)
            if "bye" in utterance.text:
                break
    return transcript


#: What the caller says on hearing each word.
CALLER = {
    "nine": Utterance("and what is on the menu?"),
    "salad": Utterance("stop, just book me a table", barge_in=True),
    "booked": Utterance("thanks, bye"),
}


async def main() -> None:
    async with tercet.open_engine("voice.db") as engine:
        call = await engine.start(converse, run_id="call-1")

        async def say(utterance: Utterance) -> None:
            # With an id, saying it again after a crash does nothing.
            await call.send(heard, utterance, message_id=utterance.text)
            print(f"\n  caller: {utterance.text}", flush=True)

        await say(Utterance("what are your opening hours?"))
        script = dict(CALLER)
        async with call.stream() as events:
            async for event in events:
                if event.kind == "emit":
                    print(event.data, end=" ", flush=True)
                    if event.data in script:
                        await say(script.pop(event.data))
        print("", *await call.result(), sep="\n")


if __name__ == "__main__":
    trio.run(main)

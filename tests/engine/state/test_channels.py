"""Which entries follow from a run's messages, waits and timers."""

import math

import pytest

from tercet._dsl.context import Shared
from tercet._engine.state.channels import ChannelMessage, ChannelState
from tercet._engine.state.messages import InboxMessage
from tercet._journal import codec
from tercet._journal.commands import After, ChildEnd, Messages
from tercet._journal.entries import Entry, Kind


class Run:
    """Drives a `ChannelState` as a loaded run does."""

    def __init__(self):
        self.state = ChannelState(Shared("run"))
        self._posted = 0

    def post(self, value, at, channel="a"):
        self._posted += 1
        stored = InboxMessage("message", at, channel, value)
        self.state.add(ChannelMessage(self._posted, channel, value, at, stored))

    def wait(self, *conditions, call="wait", all=False):
        self.state.open_wait(call, conditions, all, 0, 0)

    def record(self, kind, call, data, at=0):
        self.state.absorb(Entry(0, kind, at, at, 0, call, data))

    def steps(self, now=100):
        """Take every step that is possible, and return the kind, the call and the data of each."""
        taken = []
        while step := self.state.next_step(now, math.inf):
            for message in step.taken:
                if isinstance(message.id, int):
                    self.state.remove(message)
            self.state.close_wait(step.call)
            self.record(step.kind, step.call, step.data, step.at)
            self.state.withdraw_offer(step.call, "a")
            taken.append((step.kind, step.call, step.data))
        return taken

    def unread(self):
        return [message.value for message in self.state.unread()]


@pytest.fixture
def run():
    return Run()


def received(*results, call="wait", senders=None):
    return Kind.RECEIVED, call, [list(results), senders or {}]


def test_each_message_goes_to_one_wait_in_order(run):
    run.wait(Messages("a"), call="first")
    run.wait(Messages("a"), call="second")
    for at, value in enumerate("xyz"):
        run.post(value, at)
    assert run.steps() == [received(["x"], call="first"), received(["y"], call="second")]
    assert run.unread() == ["z"]


@pytest.mark.parametrize(("sent_at", "results"), [(4, [["x"], None]), (6, [None, True])])
def test_after_downtime_a_message_beats_a_timeout_only_if_it_came_first(run, sent_at, results):
    run.wait(Messages("a"), After(5))
    run.post("x", sent_at)
    assert run.steps(now=100) == [received(*results)]


def test_a_timer_is_due_at_its_time_and_goes_with_its_wait(run):
    run.wait(After(5))
    run.wait(After(3), call="cancelled")
    run.state.close_wait("cancelled")
    assert (run.state.next_time, run.steps(now=4.9)) == (5, [])
    assert run.steps(now=5) == [received(True)]
    assert run.state.next_time == math.inf


def test_a_wait_for_all_takes_nothing_until_it_can_take_everything(run):
    run.wait(Messages("a"), Messages("b"), all=True)
    run.post("x", 1)
    assert (run.steps(), run.unread()) == ([], ["x"])
    run.post("y", 2, "b")
    assert run.steps() == [received(["x"], ["y"])]


def test_a_batch_takes_what_is_there_up_to_its_maximum(run):
    for value in range(4):
        run.post(value, 0)
    run.wait(Messages("a", 1, 3))
    assert (run.steps(), run.unread()) == ([received([0, 1, 2])], [3])


def test_a_filter_sees_each_message_once_and_leaves_the_others(run):
    seen = []
    run.wait(Messages("a", where=lambda value: seen.append(value) or value == 3))
    for value in (1, 2):
        run.post(value, value)
        assert run.steps() == []
    run.post(3, 3)
    assert (run.steps(), run.unread(), seen) == ([received([3])], [1, 2], [1, 2, 3])


def test_a_message_of_the_wrong_type_is_set_aside(run):
    run.wait(Messages("a", hint=int))
    run.post("seven", 1)
    run.post(7, 2)
    (kind, _, (channel, value, reason, sender)), delivery = run.steps()
    assert (kind, channel, value, sender) == (Kind.REJECTED, "a", "seven", None)
    assert "int" in reason
    assert delivery == received([7])


def test_a_closed_channel_gives_its_messages_and_then_fails_waits_and_sends(run):
    run.post("x", 1)
    run.record(Kind.CLOSED, "", "a")
    run.wait(Messages("a"), call="first")
    run.wait(Messages("a"), call="second")
    run.state.offer("send", "a", "y", None, 2)
    outcomes = {call: data for _, call, data in run.steps()}
    assert outcomes.pop("first") == [[["x"]], {}]
    errors = {call: codec.describe_error(data) for call, data in outcomes.items()}
    assert errors == dict.fromkeys(["second", "send"], "ChannelClosed: channel 'a' is closed")


def test_a_send_waits_for_room(run):
    run.state.offer("first", "a", 1, 1, 0)
    run.state.offer("second", "a", 2, 1, 0)
    assert run.steps() == [(Kind.SENT, "first", ["a", 1])]
    run.wait(Messages("a"))
    assert run.steps() == [received([1], senders={"first": "a"}), (Kind.SENT, "second", ["a", 2])]


def test_a_send_can_be_cancelled_only_until_it_is_read(run):
    run.state.offer("early", "a", 1, 0, 0)
    run.state.offer("late", "a", 2, 0, 0)
    assert run.steps() == []
    assert run.state.withdraw_offer("early", "a")
    run.record(Kind.RECEIVED, "wait", [[[2]], {"late": "a"}])
    assert not run.state.withdraw_offer("late", "a")
    assert (run.steps(), run.unread()) == ([(Kind.SENT, "late", ["a", 2])], [])


def test_a_wait_for_more_than_the_capacity_does_not_block_its_senders(run):
    run.wait(Messages("a", 3, 3))
    for value in (1, 2):
        run.state.offer(f"send {value}", "a", value, 1, 0)
        assert run.steps() == [(Kind.SENT, f"send {value}", ["a", value])]


def test_after_a_load_messages_from_within_and_outside_are_in_order_of_time(run):
    run.record(Kind.SENT, "send 1", ["a", "first"], at=1)
    run.record(Kind.SENT, "send 2", ["a", "third"], at=3)
    run.post("second", 2)
    run.state.interleave()
    assert run.unread() == ["first", "second", "third"]


def test_a_wait_for_a_child_ends_with_that_child(run):
    run.wait(ChildEnd("mine"))
    run.record(Kind.CHILD_ENDED, "", ["another", "completed", 1])
    assert run.steps() == []
    run.record(Kind.CHILD_ENDED, "", ["mine", "completed", 1])
    assert run.steps() == [received(True)]

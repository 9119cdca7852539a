import re

import pytest

from tercet._engine.run.lifecycle import TRANSITIONS, Phase, RunLifecycle, Trigger
from tests.support.processes import ROOT


def after(triggers):
    lifecycle = RunLifecycle()
    for name in triggers.split():
        lifecycle.fire(Trigger[name])
    return lifecycle


def reachable_from(start):
    found, pending = set(), [start]
    while pending:
        new = set(TRANSITIONS[pending.pop()].values()) - found
        found |= new
        pending += new
    return found


@pytest.mark.parametrize(
    ("triggers", "phase", "flags"),
    [
        ("", "LOADING", ""),
        ("READY", "ACTIVE", "is_live is_loaded"),
        ("READY WENT_IDLE", "IDLE", "is_live is_loaded"),
        ("READY WENT_IDLE WOKE", "ACTIVE", "is_live is_loaded"),
        ("READY WENT_IDLE RESTART", "RESTARTING", ""),
        ("READY RESTART READY", "ACTIVE", "is_live is_loaded"),
        ("READY END", "ENDING", "is_stopped is_loaded"),
        ("READY END COMMITTED", "CLOSED", "is_stopped is_loaded is_closed has_ended"),
        ("READY END FENCED", "CLOSED", "is_stopped is_loaded is_closed"),
        ("READY END GIVE_UP", "CLOSED", "is_stopped is_loaded is_closed"),
        ("READY HOLD", "DRAINING", "is_stopped is_loaded"),
        ("HOLD DRAINED", "RELEASING", "is_stopped"),
        ("READY RESTART RELEASE", "DRAINING", "is_stopped"),
        ("READY RELEASE DRAINED COMMITTED", "CLOSED", "is_stopped is_loaded is_closed"),
        ("UNREADABLE", "CLOSED", "is_stopped is_closed"),
    ],
)
def test_triggers_lead_to_a_phase_and_its_flags(triggers, phase, flags):
    lifecycle = after(triggers)
    names = ["is_live", "is_stopped", "is_loaded", "is_closed", "has_ended"]
    assert lifecycle.phase is Phase[phase]
    assert {name for name in names if getattr(lifecycle, name)} == set(flags.split())


@pytest.mark.parametrize(
    ("triggers", "refused"),
    [
        ("", "END"),
        ("READY", "UNREADABLE"),
        ("READY", "GIVE_UP"),
        ("READY END", "HOLD"),
        ("READY HOLD", "COMMITTED"),
        ("FENCED", "READY"),
    ],
)
def test_a_trigger_out_of_place_raises_and_changes_nothing(triggers, refused):
    lifecycle = after(triggers)
    before = dict(vars(lifecycle))
    assert not lifecycle.accepts(Trigger[refused])
    with pytest.raises(RuntimeError, match=f"{lifecycle.phase.name} cannot take {refused}"):
        lifecycle.fire(Trigger[refused])
    assert vars(lifecycle) == before


def test_every_phase_is_reached_and_every_trigger_is_used():
    assert reachable_from(Phase.LOADING) == set(Phase) - {Phase.LOADING}
    assert {trigger for row in TRANSITIONS.values() for trigger in row} == set(Trigger)


@pytest.mark.parametrize("phase", [Phase.ENDING, Phase.DRAINING, Phase.RELEASING])
def test_a_stopped_run_never_goes_on(phase):
    assert reachable_from(phase) <= {Phase.RELEASING, Phase.CLOSED}


@pytest.mark.parametrize("trigger", [Trigger.FENCED, Trigger.ABANDON])
def test_a_run_can_be_lost_at_any_time(trigger):
    assert all(TRANSITIONS[phase][trigger] is Phase.CLOSED for phase in set(Phase) - {Phase.CLOSED})


def test_the_design_page_has_the_same_table():
    page, documented = (ROOT / "docs" / "design.md").read_text(encoding="utf-8"), {}
    for phase in Phase:
        (cell,) = re.findall(rf"^\| `{phase.name}` \|.*\|(.*)\|$", page, re.MULTILINE)
        moves = [re.findall(r"`(\w+)`", move) for move in cell.split(";")]
        documented[phase] = {Trigger[name]: Phase[move[-1]] for move in moves for name in move[:-1]}
    assert documented == TRANSITIONS

"""Random programs do the same thing whenever they are given the same entries."""

import json
import random

import attrs
import pytest

from tercet._journal.entries import Kind, seal
from tests.machine.programs import BLOCKS, GROUPS, LEAVES, SCALE, live, replayed
from tests.support.processes import Script

pytestmark = pytest.mark.timeout(120 * SCALE)
BATCHES = [range(start, start + 40) for start in range(0, 40 * SCALE, 40)]


@pytest.mark.parametrize("seeds", BATCHES, ids=str)
def test_every_prefix_of_a_journal_replays_to_the_same_trace(seeds, caplog):
    for seed in seeds:
        journal, trace, lengths = live(seed)
        for count, length in enumerate(lengths, 1):
            assert replayed(seed, journal[:count]) == trace[:length], f"seed {seed}, entry {count}"
    assert not caplog.records, "every machine must also unwind"


@pytest.mark.parametrize("seeds", BATCHES, ids=str)
def test_a_process_with_another_hash_seed_replays_the_same_trace(seeds, tmp_path):
    runs = {seed: live(seed) for seed in seeds}
    journals = {seed: [seal(entry) for entry in run[0]] for seed, run in runs.items()}
    (tmp_path / "journals.json").write_text(json.dumps(journals))
    script = Script(
        tmp_path,
        """
        import json, pathlib
        from tercet._journal.entries import unseal
        from tests.machine.programs import replayed

        for seed, texts in json.loads(pathlib.Path("journals.json").read_text()).items():
            entries = [unseal("run", seq, text) for seq, text in enumerate(texts, 1)]
            counts = [*range(1, len(entries), 7), len(entries)]
            print(json.dumps([[n, replayed(int(seed), entries[:n])] for n in counts]))
        """,
    )
    lines = script.run(PYTHONHASHSEED=seeds.start + 1).out.splitlines()
    for (seed, (_, trace, lengths)), line in zip(runs.items(), lines, strict=True):
        for count, other in json.loads(line):
            assert other == trace[: lengths[count - 1]], f"seed {seed}, entry {count}"


@pytest.mark.parametrize("seeds", BATCHES, ids=str)
def test_applying_entries_late_changes_no_race_with_a_deadline(seeds):
    for seed in seeds:
        journal, trace, _ = live(seed, absolute=True)
        dice = random.Random(seed)
        for _ in range(3):
            down = dice.randrange(1, len(journal) + 1)
            woke = journal[down - 1].now + dice.choice([0.5, 5, 1e6])
            late = [attrs.evolve(entry, now=max(entry.now, woke)) for entry in journal[down:]]
            assert replayed(seed, journal[:down] + late, absolute=True) == trace, f"seed {seed}"


def test_the_programs_reach_every_statement_and_every_kind_of_entry():
    runs = [live(seed) for seed in BATCHES[0]]
    reached = {line.split()[1] for _, trace, _ in runs for line in trace}
    assert reached >= {*LEAVES, *BLOCKS, *GROUPS}
    assert {entry.kind for journal, _, _ in runs for entry in journal} == {
        *(Kind.STARTED, Kind.TIME, Kind.CANCEL_REQUESTED),
        *(Kind.RETURNED, Kind.RAISED, Kind.WITHDRAWN, Kind.RECEIVED),
    }

"""Run many seeds, or show one step by step: `python -m tests.simulation --help`."""

import sys
import time
from collections import Counter

import click

from tests.simulation.stories import STORIES
from tests.simulation.world import Broken, simulate

_STORIES = {story.__name__: story for story in STORIES}


def _print(log):
    for when, *what in log:
        print(f"{when:8.4f}", *(str(each)[:230] for each in what))


@click.command()
@click.option("--seeds", default=10_000, help="How many seeds to run.")
@click.option("--first", default=0, help="The seed to begin with.")
@click.option("--show", type=int, help="Print everything that happens with this one seed.")
@click.option("--story", type=click.Choice(sorted(_STORIES)), help="Tell only this story.")
def main(seeds, first, show, story):
    tales = [_STORIES[story]] if story else STORIES
    if show is not None:
        try:
            _print(simulate(show, tales).log)
        except Broken as broken:
            _print(broken.log)
            raise
        return
    tally, failures = Counter(), 0
    for seed in range(first, first + seeds):
        try:
            world = simulate(seed, tales)
        except Broken as broken:
            failures += 1
            print(str(broken).partition("\n")[0][:250], flush=True)
        else:
            if seed % 500 == 499:
                print(f"... up to seed {seed:,}", flush=True)
            tally += world.tally
            tally.update(runs=len(world.store.runs()), entries=world.audit.kinds.total())
    print(*(f"{count:10,} {event}" for event, count in sorted(tally.items())), sep="\n")
    print(f"{failures} of {seeds:,} seeds failed, in {time.process_time():.0f} s of CPU time")
    sys.exit(bool(failures))


main()

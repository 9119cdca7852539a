"""Testing workflows: time that jumps, stand-ins, a crash after every commit, and every schedule."""

from tercet.testing._crashes import Recovery, check_recovery
from tercet.testing._engine import TestEngine, open_test_engine
from tercet.testing._explore.explore import Exploration, explore

__all__ = ["Exploration", "Recovery", "TestEngine", "check_recovery", "explore", "open_test_engine"]

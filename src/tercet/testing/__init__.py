"""Testing workflows: time that jumps, tasks with stand-ins, and a crash after every commit."""

from tercet.testing._crashes import Recovery, check_recovery
from tercet.testing._engine import TestEngine, open_test_engine

__all__ = ["Recovery", "TestEngine", "check_recovery", "open_test_engine"]

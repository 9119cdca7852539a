"""The deterministic core: journal entries go in, commands come out. No I/O, and no real clock."""

from tercet._machine.machine import Ending, Machine, Unloaded

__all__ = ["Ending", "Machine", "Unloaded"]

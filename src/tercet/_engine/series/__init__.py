"""Executing a series of runs for the callers in this process, such as the turns of a thread."""

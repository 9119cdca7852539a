"""Threads: a graph's state from one call to the next."""

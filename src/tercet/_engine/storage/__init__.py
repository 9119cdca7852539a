"""Async access to a store: group commit, and noticing changes."""

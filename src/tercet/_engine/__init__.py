"""Hosts machines: runs tasks, keeps timers, commits entries, and hands out run handles."""

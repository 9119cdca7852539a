"""Event loops, timers and threads. Nothing here knows of runs."""

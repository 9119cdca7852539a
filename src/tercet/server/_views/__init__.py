"""What the inspector reads for its pages other than a run's own.

These routes are the page's own, and may change with it. Each reads a bounded number of runs, and
says how many, so that the page can tell what it has left out.
"""

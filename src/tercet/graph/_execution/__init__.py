"""Running a graph's nodes, in a run or in memory."""

"""What follows from a run's journal, and the batches that change it."""

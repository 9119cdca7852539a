"""One run, while a worker has it in memory."""

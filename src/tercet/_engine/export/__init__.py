"""Moving runs and schedules between a store and a file."""

"""Tasks whose result is recorded in the user's own database, in the same commit as their writes."""

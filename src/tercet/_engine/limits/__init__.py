"""`Limit`s across every worker on a store. Nothing here knows of tasks or of loaded runs."""

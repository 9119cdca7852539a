"""Caches for nodes that have a `CachePolicy`, at the paths that `langgraph.cache` has."""

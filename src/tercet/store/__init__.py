"""Long-term memory: items that agents keep across threads, with LangGraph's `BaseStore` interface.

`base` has the interface, and `memory`, `sqlite`, `postgres` and `redis` each have a store. The
stores that hold runs are another thing, and are in `tercet.stores`.
"""

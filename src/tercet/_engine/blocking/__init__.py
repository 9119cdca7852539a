"""The blocking client: the async `Client` on a loop in a thread, with methods that wait for it."""

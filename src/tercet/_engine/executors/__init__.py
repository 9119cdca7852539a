"""Running task bodies and child runs on a Dask cluster or a `concurrent.futures.Executor`.

Nothing here is imported until an executor is first used.
"""

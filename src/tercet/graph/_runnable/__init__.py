"""A compiled graph as a langchain-core runnable. `methods` alone does not import langchain-core."""

"""The agent helpers: chat messages, tools and a store, with or without langchain-core."""

"""Importing threads from LangGraph: `reading` describes each, and `rebuilding` makes it anew."""

"""Reserved names and tags, as in `langgraph.constants`."""

from tercet.graph._types import END, START, TAG_NOSTREAM

__all__ = ["END", "START", "TAG_NOSTREAM"]

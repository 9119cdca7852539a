"""Make the agents of other libraries durable.

Each library has a module here with a function `durable`, and an extra that installs the library.
"""

from tercet.integrations._options import CallOptions, IncompleteReply, is_transient

__all__ = ["CallOptions", "IncompleteReply", "is_transient"]

"""`AsyncPostgresSaver` is another name for `PostgresSaver`, which serves async calls too."""

from tercet.checkpoint.postgres import PostgresSaver as AsyncPostgresSaver

__all__ = ["AsyncPostgresSaver"]

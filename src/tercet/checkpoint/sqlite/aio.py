"""`AsyncSqliteSaver` is another name for `SqliteSaver`, which serves async calls too."""

from tercet.checkpoint.sqlite import SqliteSaver as AsyncSqliteSaver

__all__ = ["AsyncSqliteSaver"]

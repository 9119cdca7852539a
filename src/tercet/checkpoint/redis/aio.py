"""`AsyncRedisSaver` is another name for `RedisSaver`, which serves async calls too."""

from tercet.checkpoint.redis import RedisSaver as AsyncRedisSaver

__all__ = ["AsyncRedisSaver"]

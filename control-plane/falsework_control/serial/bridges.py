"""What the recorder's and the WebSocket's coroutines need of the blocking world."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.db import connection
from redis import RedisError
from redis.asyncio import Redis

P = ParamSpec("P")
T = TypeVar("T")

REDIS_REST_SECONDS = 1


async def query(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs database work on a thread, and gives its connection back to the pool."""

    def run() -> T:
        try:
            return work(*args, **kwargs)
        finally:
            connection.close()

    return await asyncio.to_thread(run)


async def listen(pattern: str) -> AsyncIterator[tuple[str, bytes]]:
    """The channel and content of each message. What is sent while Redis is away is lost."""
    while True:
        try:
            async with Redis.from_url(settings.REDIS_URL) as redis, redis.pubsub() as messages:
                await messages.psubscribe(pattern)
                async for message in messages.listen():
                    if message["type"] == "pmessage":
                        yield message["channel"].decode(), message["data"]
        except (RedisError, OSError):
            await asyncio.sleep(REDIS_REST_SECONDS)

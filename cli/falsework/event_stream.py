"""Follows the API's event stream across its reconnections, missing and repeating nothing."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from falsework.client import RETRIED_STATUSES, Client, Json
from falsework.errors import ApiError, Unreachable

RECONNECT_SECONDS = 2


def follow(
    api: Client, warn: Callable[[str], None], after: int | None = None, **filters: Any
) -> Iterator[Json]:
    """Never ends. Once connected, it waits out a server that is away."""
    connected = False
    while True:
        try:
            with api.stream("events", "stream", after=after, **filters) as response:
                connected = True
                for message in _messages(response.iter_bytes()):
                    after = int(message["id"])
                    if "data" in message:
                        yield json.loads(message["data"])
        except (Unreachable, ApiError) as error:
            if not connected or (
                isinstance(error, ApiError) and error.status not in RETRIED_STATUSES
            ):
                raise
            warn(f"{error} Trying again.")
            time.sleep(RECONNECT_SECONDS)


def _messages(pieces: Iterator[bytes]) -> Iterator[dict[str, str]]:
    # Split as bytes: a text splitter would also break at a U+2028 inside an event's message.
    pending = b""
    for piece in pieces:
        *whole, pending = (pending + piece).split(b"\n\n")
        for message in whole:
            fields = (line.decode().partition(": ") for line in message.split(b"\n"))
            yield {name: value for name, _, value in fields}

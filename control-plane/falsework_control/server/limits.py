"""Limits on the rate, size and shape of requests."""

import json
import threading
import time
from collections import Counter
from collections.abc import Collection
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from ninja.parser import Parser
from redis import Redis

from falsework_control.accounts.callers import Caller
from falsework_control.accounts.passwords import source_of
from falsework_control.frame import broker
from falsework_control.frame.problems import Invalid, Malformed, Throttled, TooLarge

WINDOW_SECONDS = 60
DEEPEST_NESTING = 32


class _LocalCounts:
    """Stands in while Redis is away, for this process alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._window = 0
        self._counts: Counter[str] = Counter()

    def add(self, key: str, window: int) -> int:
        with self._lock:
            if window != self._window:
                self._window, self._counts = window, Counter()
            self._counts[key] += 1
            return self._counts[key]


_local = _LocalCounts()


def check_rate(caller: Caller) -> None:
    """Counts by user and token's project, so that making more tokens buys no more requests."""
    _count(f"{caller.user.id}:{caller.token_project_id}", settings.RATE_LIMIT)


def check_public_rate(request: HttpRequest) -> None:
    _count(source_of(request.META.get("REMOTE_ADDR", "")), settings.PUBLIC_RATE_LIMIT)


def _count(who: str, limit: int) -> None:
    if not limit:
        return
    window, elapsed = divmod(int(time.time()), WINDOW_SECONDS)
    key = f"falsework:rate:v1:{window}:{who}"

    def count(redis: Redis) -> int:
        commands = redis.pipeline()
        commands.incr(key)
        commands.expire(key, 2 * WINDOW_SECONDS)
        return int(commands.execute()[0])

    if (broker.attempt(count) or _local.add(key, window)) > limit:
        raise Throttled(
            f"The limit is {limit} requests a minute.",
            retry_after=WINDOW_SECONDS - elapsed,
        )


def check_size(length: int, limit: int) -> None:
    if length > limit:
        raise TooLarge(f"The body of this request may have at most {limit} bytes.")


def check_parameters(request: HttpRequest, known: Collection[str]) -> None:
    """A misspelt filter must not quietly match everything."""
    for name in request.GET:
        if name not in known:
            raise Invalid(f"This route has no parameter {name!r}.", field=name)


def check_storable(value: Any, path: tuple[str, ...] = ()) -> None:
    """Refuses, by its field, what JSON can spell but PostgreSQL cannot hold."""
    field = ".".join(path) or "body"
    if len(path) > DEEPEST_NESTING:
        raise Invalid(f"JSON may nest at most {DEEPEST_NESTING} deep.", field=path[0])
    if isinstance(value, str):
        if "\0" in value or value.encode(errors="replace").decode() != value:
            raise Invalid("Text may hold neither NUL nor half a surrogate pair.", field=field)
    elif isinstance(value, dict):
        for key, item in value.items():
            check_storable(key, path)
            check_storable(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            check_storable(item, (*path, str(index)))


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


class StrictJson(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        try:
            document = json.loads(request.body, parse_constant=_no_constant)
        except RecursionError:
            raise Invalid(f"JSON may nest at most {DEEPEST_NESTING} deep.", field="body") from None
        except ValueError as error:
            raise Malformed(f"The body is not JSON: {error}.") from None
        check_storable(document)
        return document

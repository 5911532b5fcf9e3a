"""Waiting, always with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from falsework_lab.errors import LabError

T = TypeVar("T")


def wait_for(
    what: str, look: Callable[[], T | None], timeout: float = 600, interval: float = 0.25
) -> T:
    """Looks until the result is true, and returns it."""
    deadline = time.monotonic() + timeout
    while not (found := look()):
        if time.monotonic() > deadline:
            raise LabError(f"Gave up waiting for {what} after {timeout:.0f} seconds.")
        time.sleep(interval)
    return found

"""Requests that begin at the same instant, each on a database connection of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def race(count, attempt):
    """The results of `attempt(0)` to `attempt(count - 1)`."""
    start = threading.Barrier(count)

    def run(index):
        try:
            connection.ensure_connection()
            start.wait()
            return attempt(index)
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))

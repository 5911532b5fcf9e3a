"""Named PostgreSQL advisory locks. A holder that dies loses its lock with its connection."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager

from django.db import Error, OperationalError, connection, transaction
from psycopg.errors import DeadlockDetected, LockNotAvailable


class BusyError(Exception):
    """Somebody else holds a lock for long."""


def _call(function: str, name: str) -> bool:
    key = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(%s)", [key])
        return bool(cursor.fetchone()[0])


def lock_until_commit(name: str, *, shared: bool = False) -> None:
    """Waits for the lock, and holds it until the transaction ends."""
    if not connection.in_atomic_block:
        raise RuntimeError(f"The lock {name!r} must be taken inside a transaction.")
    _call("pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock", name)


@contextmanager
def impatiently(patience: str) -> Iterator[None]:
    """A transaction or a savepoint that is undone if it must wait longer than this for a lock."""
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT set_config('lock_timeout', %s, true)", [patience])
            yield
            cursor.execute("SET LOCAL lock_timeout TO DEFAULT")
    except OperationalError as error:
        if isinstance(error.__cause__, LockNotAvailable | DeadlockDetected):
            raise BusyError("A long write is under way.") from None
        raise


def try_lock(name: str) -> AbstractContextManager[bool]:
    """Holds the lock across transactions if it is free, and yields whether it was."""
    return _releasing(name, _call("pg_try_advisory_lock", name))


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Waits for the lock, and holds it across transactions. Raises if it was lost meanwhile."""
    _call("pg_advisory_lock", name)
    with _releasing(name, True):
        yield
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")


@contextmanager
def _releasing(name: str, held: bool) -> Iterator[bool]:
    try:
        yield held
    finally:
        if held:
            try:
                _call("pg_advisory_unlock", name)
            except Error:
                connection.close()


@contextmanager
def try_turn(limits: Mapping[str, int]) -> Iterator[bool]:
    """Like `try_lock` for all of these names, each of which admits that many holders."""
    with ExitStack() as held:
        yield all(
            any(held.enter_context(try_lock(f"{name} {n}")) for n in range(limit))
            for name, limit in limits.items()
        )

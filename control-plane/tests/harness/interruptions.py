"""Runs a workflow again and again, killing its worker at a different point each time.

A point lies before each write to PostgreSQL, and wherever a stand-in for another service calls
`point()`. So every effect is at some time done and not recorded, and every step is repeated.
"""

from contextlib import contextmanager, suppress
from dataclasses import dataclass

from django.db import connection, transaction

from falsework_control.frame import reconcilers
from falsework_control.frame.models import Wakeup

ROUNDS = 60


class Killed(BaseException):
    """Not an `Exception`, so that no step can handle it."""


@dataclass(frozen=True)
class Workflow:
    play: object
    models: tuple


def workflow(*models):
    """Marks a function of `settle` and any fixtures, which exercises these models' steps."""
    return lambda play: Workflow(play, models)


class Worker:
    current = None

    def __init__(self, killed_at=None, runs=1):
        self.killed_at, self.runs = killed_at, runs
        self.points = 0
        self.kinds = set()
        self.dead = False

    def settle(self, until=None, jobs=()):
        """Takes steps until `until()` holds or, without it, until all is at rest."""
        for _ in range(ROUNDS):
            if until and until():
                return
            for job in jobs:
                self._run(job)
            woken = Wakeup.objects.filter(kind__in=reconcilers.RECONCILERS).order_by("id")
            waiting = dict.fromkeys(woken.values_list("kind", "resource_id"))
            if not waiting and not until:
                return
            for kind, resource_id in waiting:
                self.kinds.add(kind)
                self._run(reconcilers.take_step, kind, resource_id, strict=True)
        raise AssertionError(f"The workflow is stranded after {ROUNDS} rounds.")

    def pass_point(self):
        self.points += 1
        # A dead worker runs no `finally` either.
        self.dead = self.dead or self.points == self.killed_at
        if self.dead:
            raise Killed

    def _run(self, work, *arguments, **options):
        for _ in range(self.runs):
            Worker.current, self.dead = self, False
            try:
                with suppress(Killed), connection.execute_wrapper(self._watch):
                    work(*arguments, **options)
            finally:
                Worker.current = None

    def _watch(self, execute, sql, *rest):
        if sql.lstrip().upper().startswith(("INSERT", "UPDATE", "DELETE")):
            self.pass_point()
        return execute(sql, *rest)


def point():
    """For a stand-in to call, on the step's own thread, before and after each effect."""
    if Worker.current:
        Worker.current.pass_point()


@contextmanager
def database_snapshot():
    """Yields a function that puts every table back as it is now."""
    tables = connection.introspection.table_names()

    def for_all(*statements):
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(";".join(sql.format(table) for table in tables for sql in statements))

    for_all('CREATE TEMPORARY TABLE "kept_{0}" AS TABLE "{0}"')
    try:
        yield lambda: for_all('DELETE FROM "{0}"', 'INSERT INTO "{0}" TABLE "kept_{0}"')
    finally:
        for_all('DROP TABLE "kept_{0}"')

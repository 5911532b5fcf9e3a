"""A table that exists from before a restore writes the database until it has made that safe."""

import logging
import sys
import time

from django.db import Error, connection

log = logging.getLogger(__name__)

TABLE = "falsework_restoring"


def is_set() -> bool:
    return TABLE in connection.introspection.table_names()


def place() -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} ()")


def remove() -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {TABLE}")


def exit_if_set(*, wait: bool) -> None:
    """For a service that is starting. Unless it waits, it starts while PostgreSQL is away."""
    while True:
        try:
            if is_set():
                sys.exit("A restore has not ended. Run `falsework-manage restore` again.")
            return
        except Error as error:
            if not wait:
                return
            log.warning("PostgreSQL failed: %s", str(error).partition("\n")[0])
            time.sleep(2)
        finally:
            connection.close()

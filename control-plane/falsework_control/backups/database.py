"""The control plane's own database, as a whole."""

from pathlib import Path

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from psycopg.conninfo import make_conninfo

from falsework_control.backups import marker, tools


def dump(file: Path) -> None:
    """Of one instant, and it blocks no writer."""
    _run("pg_dump", "--format=custom", f"--file={file}")


def replace(file: Path) -> None:
    marker.place()
    # A later release's tables are not in the dump, and would be in the way of `migrate`.
    with connection.cursor() as cursor:
        for table in set(connection.introspection.table_names()) - {marker.TABLE}:
            cursor.execute(f"DROP TABLE {connection.ops.quote_name(table)} CASCADE")
    options = ("--single-transaction", "--no-owner", "--no-privileges", "--no-comments")
    _run("pg_restore", *options, "--clean", "--if-exists", file)


def has_other_clients() -> bool:
    with connection.cursor() as cursor:
        # Autovacuum has no user.
        cursor.execute(
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()"
            " AND usesysid IS NOT NULL AND pid <> pg_backend_pid()"
        )
        return cursor.fetchone() is not None


def applied_migrations() -> list[tuple[str, str]]:
    return sorted(MigrationLoader(connection).applied_migrations)


def known_migrations() -> set[tuple[str, str]]:
    return set(MigrationLoader(None).disk_migrations)


def _run(program: str, *arguments: str | Path) -> None:
    given = connection.settings_dict
    place = {key.lower(): given[key] for key in ("HOST", "PORT", "USER") if given[key]}
    address = make_conninfo(dbname=given["NAME"], **place, **given["OPTIONS"])
    options = ("--no-password", f"--dbname={address}")
    tools.run(program, *options, *arguments, secrets={"PGPASSWORD": given["PASSWORD"]})

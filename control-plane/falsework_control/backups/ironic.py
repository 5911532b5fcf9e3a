"""Ironic's database, found by the settings of `falsework-ironic`."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, ClassVar
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from django.core.management import CommandError

from falsework_control.backups import tools
from falsework_control.frame import environment as env

WITHOUT = "With --without-ironic, Ironic's records are made again as they are needed."


@dataclass(frozen=True)
class Sqlite:
    FILE: ClassVar = "ironic.sqlite"
    path: Path

    def dump(self, file: Path) -> None:
        if not self.path.is_file():
            raise CommandError(f"Ironic's database is not at {self.path}. {WITHOUT}")
        _copy(self.path, file)

    def replace(self, file: Path) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _copy(file, self.path)
        if os.geteuid() == 0:
            owner = self.path.parent.stat()
            os.chown(self.path, owner.st_uid, owner.st_gid)


def _copy(source: Path, target: Path) -> None:
    try:
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
            # A file with a write-ahead log cannot be read where nothing may be written.
            new.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.Error as error:
        raise CommandError(f"{source} cannot be copied to {target}: {error}.") from None


@dataclass(frozen=True)
class MariaDb:
    FILE: ClassVar = "ironic.sql"
    url: SplitResult

    def dump(self, file: Path) -> None:
        self._run("mariadb-dump", "--single-transaction", f"--result-file={file}")

    def replace(self, file: Path) -> None:
        if tables := self._run("mariadb", "--skip-column-names", "--execute=SHOW TABLES").split():
            names = ", ".join(f"`{table}`" for table in tables)
            self._run("mariadb", f"--execute=SET foreign_key_checks = 0; DROP TABLE {names}")
        with file.open("rb") as statements:
            self._run("mariadb", stdin=statements)

    def _run(self, program: str, *arguments: str, **options: IO[bytes]) -> str:
        url = self.url
        place = {
            "host": url.hostname,
            "port": url.port,
            "user": unquote(url.username or ""),
            "socket": parse_qs(url.query).get("unix_socket", [""])[0],
        }
        words = [f"--{name}={value}" for name, value in place.items() if value]
        secrets = {"MYSQL_PWD": unquote(url.password or "")}
        name = unquote(url.path.lstrip("/"))
        return tools.run(program, *words, *arguments, name, secrets=secrets, **options)


def database() -> Sqlite | MariaDb:
    url = urlsplit(env.text("IRONIC_DATABASE_URL"))
    match url.scheme.partition("+")[0]:
        case "mysql" | "mariadb":
            return MariaDb(url)
        case "sqlite":
            return Sqlite(Path(url.path.removeprefix("/")))
        case "" if folder := env.text("IRONIC_DIR"):
            return Sqlite(Path(folder, Sqlite.FILE))
    raise CommandError(
        "Set FALSEWORK_IRONIC_DIR, or FALSEWORK_IRONIC_DATABASE_URL for MariaDB, as"
        f" falsework-ironic has it. {WITHOUT}"
    )

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from falsework_control.backups import taking
from falsework_control.backups.command import FolderCommand


class Command(FolderCommand):
    help = "Adds a backup of the database, Ironic and the store to a folder, and prints its path."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--keep", type=int, metavar="N", help="Then remove all but N.")

    def handle(self, folder: Path, with_ironic: bool, keep: int | None, **_: Any) -> None:
        if keep is not None and keep < 1:
            raise CommandError("--keep must be 1 or more.")
        path = taking.take(folder, with_ironic=with_ironic, keep=keep, say=self.stderr.write)
        self.stdout.write(str(path))

"""What `backup` and `restore` have in common."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import Error

from falsework_control.images.store import StoreRefusalError, StoreUnavailableError


class FolderCommand(BaseCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path)
        parser.add_argument(
            "--without-ironic",
            dest="with_ironic",
            action="store_false",
            help="Leave out Ironic's database.",
        )

    def execute(self, *args: Any, **options: Any) -> None:
        try:
            super().execute(*args, **options)
        except (OSError, Error, StoreRefusalError, StoreUnavailableError) as error:
            raise CommandError(str(error).partition("\n")[0]) from error

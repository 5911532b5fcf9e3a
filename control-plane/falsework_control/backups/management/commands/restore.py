from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from falsework_control.backups import restoring
from falsework_control.backups.command import FolderCommand
from falsework_control.backups.folder import BackupSet


class Command(FolderCommand):
    help = "Restores a backup, or the newest in a folder, onto an empty installation."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--check", action="store_true", help="Only try the checksums and the secrets."
        )
        parser.add_argument(
            "--despite-damage", action="store_true", help="Take what is sound of damaged packs."
        )
        parser.add_argument(
            "--unchanged",
            action="store_true",
            help="The services have been stopped since before the backup, so all work may go on.",
        )

    def handle(self, folder: Path, with_ironic: bool, check: bool, **options: Any) -> None:
        backup, say = BackupSet.find(folder), self.stdout.write
        if check:
            restoring.check(backup, with_ironic=with_ironic)
            say(f"{backup.path} is whole, and these secrets open it.")
        else:
            how = {name: options[name] for name in ("unchanged", "despite_damage")}
            restoring.restore(backup, with_ironic=with_ironic, say=say, **how)
            say(f"Every disk and tree of {backup.path} is whole.")

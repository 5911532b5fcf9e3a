"""Puts a backup onto an empty installation. Nothing is written until every check has passed."""

import time
from collections.abc import Iterator
from pathlib import Path

from django.core.management import CommandError, call_command
from django.db import connection, transaction

from falsework_control.backups import aftermath, database, ironic, locks, marker
from falsework_control.backups.folder import DATABASE, BackupSet
from falsework_control.backups.models import Backup
from falsework_control.backups.taking import Say
from falsework_control.branches.models import Branch
from falsework_control.images import collection, store
from falsework_control.images.models import Image
from falsework_control.instances.models import Instance
from falsework_control.nodes.ironic import gateway
from falsework_control.nodes.models import Node

_BLOCK_BYTES = 1 << 20


def check(backup: BackupSet, *, with_ironic: bool, packs: bool = True) -> None:
    """That the backup is whole, and that this release, with these secrets, can read it."""
    manifest = backup.manifest
    if set(manifest.migrations) - database.known_migrations():
        raise CommandError(f"The backup needs a later Falsework; {manifest.release} took it.")
    locks.try_secrets(manifest.locks, with_ironic=with_ironic)
    backup.verify(packs=packs)


def restore(
    backup: BackupSet, *, with_ironic: bool, unchanged: bool, despite_damage: bool, say: Say
) -> None:
    """If it is interrupted, run it again."""
    conductors = ironic.database() if with_ironic else None
    if conductors and conductors.FILE not in backup.manifest.files:
        raise CommandError(f"The backup has no {conductors.FILE}. {ironic.WITHOUT}")
    if not marker.is_set():
        _require_empty()
    if database.has_other_clients():
        raise CommandError("The database is in use. Stop falsework-api, -worker and -serial.")
    if conductors and gateway.conductors() is not None:
        raise CommandError("Ironic is running. Stop falsework-ironic.")
    store.free_bytes()
    check(backup, with_ironic=with_ironic, packs=not despite_damage)

    say(f"Restoring {len(backup.manifest.packs)} packs.")
    for pack in backup.packs():
        try:
            if pack.exists():
                store.absorb_pack(_blocks(pack))
        except store.StoreRefusalError as refusal:
            if not (despite_damage and refusal.code == "bad-request"):
                raise
    if conductors:
        conductors.replace(backup.path / conductors.FILE)
    database.replace(backup.path / DATABASE)
    call_command("migrate", verbosity=0)
    with transaction.atomic():
        for line in [] if unchanged else aftermath.make_safe(backup.manifest.began_at):
            say(line)
        Backup.objects.filter(id=backup.manifest.id).update(finished=True)
        marker.remove()
    say("Restored. The services may be started while the store is checked.")
    _scrub()


def _require_empty() -> None:
    tables = connection.introspection.table_names()
    for model in (Node, Instance, Image, Branch):
        if model._meta.db_table in tables and model._base_manager.exists():
            raise CommandError(
                f"This installation has {model._meta.verbose_name_plural}, and a restore would"
                " destroy them. Give it a new database."
            )


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def _scrub() -> None:
    report = store.start_scrub(collection.roots())
    while report["state"] == "running":
        time.sleep(0.2)
        report = store.scrub()
    if report["state"] != "done":
        raise CommandError("The store's check was cut short. Run `falsework store scrub`.")
    if report["damaged"]:
        raise CommandError(
            f"{len(report['damaged'])} disks or trees lack objects."
            " `falsework store scrub --last` names them."
        )

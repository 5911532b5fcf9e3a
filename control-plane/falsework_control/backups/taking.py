"""Takes a backup while in service.

The database goes first, and the others may then only be ahead of it, as they are after any crash
of a worker. An object is stored before its root is recorded, and no collection runs meanwhile, so
the packs hold all that the dump names.
"""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

from django.core.management import CommandError
from django.utils import timezone

from falsework_control.backups import database, ironic, locks, marker
from falsework_control.backups.folder import DATABASE, Content, Folder, Manifest
from falsework_control.backups.models import Backup
from falsework_control.images import collection, store

Say = Callable[[str], object]


def take(path: Path, *, with_ironic: bool, keep: int | None, say: Say) -> Path:
    if marker.is_set():
        raise CommandError("A restore has not ended.")
    conductors = ironic.database() if with_ironic else None
    with Folder.open(path) as folder:
        if folder.ids and not Backup.objects.filter(id__in=folder.ids).exists():
            raise CommandError(
                f"{path} holds another installation's backups. Restore one, or use another folder."
            )
        with collection.suspended():
            backup = Backup.objects.create(id=uuid4(), began_at=timezone.now())
            database.dump(folder.draft / DATABASE)
            tried = locks.make()
            if conductors:
                conductors.dump(folder.draft / conductors.FILE)
            packs = _copy_packs(folder, say)
            if not store.has_objects(sorted(collection.roots())):
                raise CommandError(
                    "The store lacks an image or a version, so no backup was added or removed."
                    " `falsework store scrub` names what is lost."
                )
        published = folder.publish(
            Manifest(
                id=backup.id,
                began_at=backup.began_at,
                release=version("falsework-control"),
                migrations=database.applied_migrations(),
                locks=tried,
                files={file.name: Content.of(file) for file in folder.draft.iterdir()},
                packs=packs,
            )
        )
        Backup.objects.filter(id=backup.id).update(finished=True)
        if keep:
            folder.prune(keep)
    return published


def _copy_packs(folder: Folder, say: Say) -> dict[str, Content]:
    packs, fetched = {}, 0
    for pack_id, size in store.packs():
        name = f"{pack_id.hex}.pack"
        if (content := folder.held_pack(name, size)) is None:
            content = folder.add_pack(name, store.read_pack(pack_id))
            fetched += size
        packs[name] = content
    total = sum(content.bytes for content in packs.values())
    say(f"The store has {len(packs)} packs of {total:,} bytes, of which {fetched:,} were new.")
    return packs

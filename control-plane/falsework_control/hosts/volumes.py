"""Volumes, and how what a host has written reaches the store."""

from collections.abc import Iterator
from uuid import UUID

from django.db import transaction

from falsework_control.hosts.models import Host, Machine, Remnant, Volume
from falsework_control.images import collection, store

GRAIN_BYTES = 1 << 20


def roots() -> Iterator[str]:
    """A host reads from its old base until it has heard that the new root has landed."""
    for root, base in Volume.objects.values_list("root", "base"):
        yield from filter(None, (root, base))
    for strays in Host.objects.values_list("stray_roots", flat=True):
        yield from strays


def replace(machine: Machine, host: Host, root: str, size_bytes: int) -> None:
    """Gives the machine a new volume. All that the old one holds beyond its root is lost."""
    collection.hold_off()
    old, size_bytes = machine.volume, size_bytes + -size_bytes % GRAIN_BYTES
    machine.update(volume=Volume.objects.create(host=host, root=root, size_bytes=size_bytes))
    if old:
        discard(old)


def discard(volume: Volume) -> None:
    leave(volume.host_id, volume.id)
    volume.delete()


def leave(host_id: UUID, former_id: UUID) -> None:
    Remnant.objects.bulk_create(
        [Remnant(host_id=host_id, former_id=former_id)], ignore_conflicts=True
    )


def seal(volume: Volume, *, closed: bool = False) -> int:
    """Asks for a seal, and gives its number. A volume that is closed takes no write after it."""
    volume.update(seal=max(volume.seal, volume.sealed) + 1, closed=closed)
    return volume.seal


@transaction.atomic
def land(seen: Volume) -> bool:
    """Makes the root that the host offers the volume's, if the store has all of it."""
    collection.hold_off()
    same = Volume.objects.filter(id=seen.id, offered_root=seen.offered_root, sealed=seen.sealed)
    if not store.adopt_disk(seen.offered_root, seen.base):
        same.update(offered_root="", attempt=seen.attempt + 1)
        return False
    return bool(same.update(offered_root="", root=seen.offered_root, landed=seen.sealed))

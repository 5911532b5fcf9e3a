"""Finishes a conversion offline, by the VMM's own steps. So it can be cut off and run again."""

from collections.abc import Callable
from zlib import crc32

from falsework.errors import FalseworkError
from falsework.recovery import journal
from falsework.recovery.disk import Disk
from falsework.recovery.journal import Record
from falsework.recovery.kit import Kit

Watcher = Callable[[int, int], None]
"""Is told the bytes converted, and their total."""


def finish(kit: Kit, disk: Disk, watcher: Watcher) -> bytes | None:
    """Leaves the whole disk in one form, and returns its key; or None for plaintext."""
    if kit.size_bytes not in (None, disk.size_bytes):
        raise FalseworkError(
            f"The kit is for a disk of {kit.size_bytes} bytes, and this has {disk.size_bytes}."
        )
    conversion = kit.conversion
    record = conversion and journal.latest(disk, conversion.id, conversion.journal_offset)
    if conversion and record and record.sequence:
        _convert(disk, record, kit.key, conversion.new_key, watcher)
        return conversion.new_key
    if conversion and not record and _has_settled(disk, kit):
        return conversion.new_key
    # A conversion that was given up, or has not begun, has changed nothing.
    if disk.has_table_under(kit.key) and (record or not (conversion and conversion.journal_offset)):
        return kit.key
    raise FalseworkError(
        "The kit does not fit this disk, or the disk's journal is lost. Nothing was written."
    )


def _has_settled(disk: Disk, kit: Kit) -> bool:
    """The VMM has finished by itself, and wiped its journal."""
    assert kit.conversion
    key, offset = kit.conversion.new_key, kit.conversion.journal_offset
    slots = range(offset, offset + journal.RECORDS_BYTES) if offset else range(0)
    return disk.has_table_under(key) and not any(disk.open(key, slots.start, disk.read(slots)))


def _convert(
    disk: Disk, record: Record, old: bytes | None, new: bytes | None, watch: Watcher
) -> None:
    while unit := record.next_unit(disk.sector_size, decrypts=new is None):
        if record.pending_bytes:
            copy = disk.read(record.copy[: len(unit)])
            if crc32(copy) != record.pending_sum:
                raise FalseworkError(f"The journal's copy of byte {unit.start} on is damaged.")
        else:
            # The copy is the unit's new form, unless that is plaintext.
            copy = disk.read(unit)
            if new:
                copy = disk.seal(new, unit.start, disk.open(old, unit.start, copy))
            disk.write_durably(record.copy.start, copy)
            record = _next(record, pending_bytes=len(unit), pending_sum=crc32(copy))
            record.write(disk)
        disk.write_durably(unit.start, copy if new else disk.open(old, unit.start, copy))
        record = _next(record, position=record.position + len(unit))
        record.write(disk)
        watch(record.position, record.total_bytes)
    # The records stay, both saying that all is done, since the node's next VMM will look for them.
    _next(record).write(disk)
    start = record.copy.start
    disk.write_durably(start, disk.seal(new, start, bytes(len(record.copy))))


def _next(
    record: Record, *, position: int = 0, pending_bytes: int = 0, pending_sum: int = 0
) -> Record:
    return record._replace(
        sequence=record.sequence + 1,
        position=position or record.position,
        pending_bytes=pending_bytes,
        pending_sum=pending_sum,
    )

"""Finishes a conversion offline, by the VMM's own steps. So it can be cut off and run again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from zlib import crc32

from falsework.errors import FalseworkError
from falsework.recovery import journal
from falsework.recovery.disk import SECTOR_SIZES, Disk
from falsework.recovery.journal import Record
from falsework.recovery.kit import Conversion, Kit

Watcher = Callable[[int, int], None]
"""Is told the bytes converted, and their total."""


def finish(kit: Kit, disk: Disk, watcher: Watcher) -> bytes | None:
    """Leaves the whole disk in one form, and returns its key; or None for plaintext."""
    if kit.size_bytes not in (None, disk.size_bytes):
        raise _refusal(
            f"The kit is for a disk of {kit.size_bytes} bytes, and this has {disk.size_bytes}."
        )
    if disk.size_bytes < journal.RECORDS_BYTES or disk.size_bytes % disk.sector_size:
        raise _refusal(f"This is not a whole disk with sectors of {disk.sector_size} bytes.")
    conversion, unnamed = kit.conversion, set()
    for record in journal.search(disk, conversion.journal_offset if conversion else None):
        if conversion and record.conversion == conversion.id and record.sequence:
            old, new = kit.key, conversion.new_key
            _convert(disk, _checked(disk, record, old, new), old, new, watcher)
            return new
        unnamed.add(record)
    if midway := [record for record in unnamed if record.is_midway]:
        record, old, new = _recognised(disk, kit, midway)
        _convert(disk, record, old, new, watcher)
        return new
    if conversion and _has_settled(disk, conversion):
        key = conversion.new_key
    elif _has_not_begun(disk, kit):
        key = kit.key
    elif spares := [spare for spare in kit.spare_keys if disk.has_table_under(spare)]:
        key = spares[0]
    elif any(record.sequence for record in unnamed) and disk.has_table_under(None):
        key = None  # A later decryption has come to its end.
    else:
        raise _refusal("The kit does not fit this disk, or the disk's journal is lost.")
    _check_sector_size(disk, key)
    return key


def _recognised(
    disk: Disk, kit: Kit, midway: list[Record]
) -> tuple[Record, bytes | None, bytes | None]:
    """A conversion that the kit does not name but has the keys for, with its old and new key.

    That is a later decryption, or one that was given up. The record tells which way it goes, and
    the partition table under which key.
    """
    record, *others = midway
    decrypts = None if others else record.decrypts(disk)
    ends: list[tuple[bytes | None, bytes | None]] = []
    # Early in a decryption, nothing on the disk shows that a sector size is wrong.
    if decrypts and kit.sector_size:
        ends = [(key, None) for key in kit.keys]
    elif decrypts is False:
        ends = [(kit.key, spare) for spare in kit.spare_keys]
    for old, new in ends:
        with suppress(FalseworkError):
            return _checked(disk, record, old, new), old, new
    raise _refusal("The disk is midway through a conversion that this kit is not for.")


def _has_settled(disk: Disk, conversion: Conversion) -> bool:
    """The VMM has finished by itself, and wiped its journal."""
    key, offset = conversion.new_key, conversion.journal_offset
    return disk.has_table_under(key) and (not offset or _is_wiped(disk, offset, key))


def _has_not_begun(disk: Disk, kit: Kit) -> bool:
    """Decryption leaves the table to the last, so only its first record can vouch for that."""
    conversion = kit.conversion
    if conversion and conversion.new_key is None and conversion.journal_offset:
        found = journal.search(disk, conversion.journal_offset)
        if not any(record.conversion == conversion.id for record in found):
            return False
    return disk.has_table_under(kit.key)


def _is_wiped(disk: Disk, offset: int, key: bytes | None) -> bool:
    """Whether the wipe has reached the first slot, which holds a conversion's last record."""
    return not any(disk.open(key, offset, disk.read(range(offset, offset + disk.sector_size))))


def _checked(disk: Disk, record: Record, old: bytes | None, new: bytes | None) -> Record:
    """The record to go on from. A wrong key or sector size would turn the rest into noise."""
    if not record.fits(disk, decrypts=new is None):
        raise _refusal(
            f"The journal does not fit a disk of {disk.size_bytes} bytes "
            f"with sectors of {disk.sector_size}."
        )
    is_last = record.position + record.pending_bytes == record.total_bytes
    if record.pending_bytes and is_last and _is_wiped(disk, record.journal_offset, new):
        # The power failed during the wipe. The guest may have written this unit since.
        record = _next(record, position=record.total_bytes)
    unit = record.next_unit(disk.sector_size, decrypts=new is None)
    if record.pending_bytes and 0 in unit:
        has_table = disk.has_table_under(new or old, kept_at=record.copy.start)
    else:
        has_table = disk.has_table_under(new if not unit or (new and record.position) else old)
    if not has_table:
        raise _refusal("The kit's key does not open the disk's partition table.")
    if not unit:
        _check_sector_size(disk, new)
    return record


def _check_sector_size(disk: Disk, key: bytes | None) -> None:
    """LBA 0 opens alike with either size, but a GPT's header is at LBA 1."""
    for size in set(SECTOR_SIZES) - {disk.sector_size}:
        other = replace(disk, sector_size=size)
        if other.open(key, size, other.read(range(size, 2 * size))).startswith(b"EFI PART"):
            raise _refusal(f"The disk has sectors of {size} bytes, not {disk.sector_size}.")


def _refusal(cause: str) -> FalseworkError:
    return FalseworkError(f"{cause} Nothing was written.")


def _convert(
    disk: Disk, record: Record, old: bytes | None, new: bytes | None, watch: Watcher
) -> None:
    while unit := record.next_unit(disk.sector_size, decrypts=new is None):
        if record.pending_bytes:
            copy = disk.read(record.copy[: len(unit)])
            if crc32(copy) != record.pending_sum:
                raise _refusal(f"The journal's copy of byte {unit.start} on is damaged.")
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

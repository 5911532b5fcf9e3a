"""A conversion's journal and route, as docs/disk-cipher.md lays them down."""

import struct
from collections.abc import Iterator
from typing import NamedTuple, Self
from zlib import crc32

from falsework.recovery.disk import Disk

MAGIC, VERSION = b"FALSEWORK CRYPT\n", 1
SLOT_BYTES = 4096
RECORDS_BYTES = 2 * SLOT_BYTES
HEAD_SECTORS, TAIL_SECTORS = 34, 33
SCAN_BYTES = 16 << 20

_FIELDS = struct.Struct("<16sI4x16s5Q2I")


class Record(NamedTuple):
    conversion: bytes
    journal_offset: int
    journal_bytes: int
    disk_bytes: int
    sequence: int
    position: int
    pending_bytes: int = 0
    pending_sum: int = 0

    @classmethod
    def in_slot(cls, slot: bytes) -> Self | None:
        fields, checksum = slot[: _FIELDS.size], slot[_FIELDS.size : _FIELDS.size + 4]
        if checksum != crc32(fields).to_bytes(4, "little"):
            return None
        magic, version, *rest = _FIELDS.unpack(fields)
        return cls(*rest) if (magic, version) == (MAGIC, VERSION) else None

    def write(self, disk: Disk) -> None:
        fields = _FIELDS.pack(MAGIC, VERSION, *self)
        slot = (fields + crc32(fields).to_bytes(4, "little")).ljust(SLOT_BYTES, b"\0")
        disk.write_durably(self.journal_offset + self.sequence % 2 * SLOT_BYTES, slot)

    @property
    def copy(self) -> range:
        """Where the copy of a unit is kept."""
        return range(self.journal_offset + RECORDS_BYTES, self.journal_offset + self.journal_bytes)

    @property
    def total_bytes(self) -> int:
        return self.disk_bytes - self.journal_bytes

    def next_unit(self, sector_size: int, *, decrypts: bool) -> range | None:
        head, tail = HEAD_SECTORS * sector_size, self.disk_bytes - TAIL_SECTORS * sector_size
        table = [range(sector_size), range(sector_size, head), range(tail, self.disk_bytes)]
        rest = [range(head, self.journal_offset), range(self.copy.stop, tail)]
        skipped = self.position
        for leg in rest + table[::-1] if decrypts else table + rest:
            if skipped < len(leg):
                return leg[skipped : skipped + len(self.copy)]
            skipped -= len(leg)
        return None


def latest(disk: Disk, conversion: bytes, offset: int | None) -> Record | None:
    """The conversion's newest record. Without the journal's place, the whole disk is searched."""
    for start in _candidates(disk) if offset is None else [offset]:
        slots = disk.read(range(start, start + RECORDS_BYTES))
        found = filter(None, (Record.in_slot(slots[at:]) for at in (0, SLOT_BYTES)))
        name = (conversion, start, disk.size_bytes)
        ours = [r for r in found if (r.conversion, r.journal_offset, r.disk_bytes) == name]
        if ours:
            return max(ours, key=lambda record: record.sequence)
    return None


def _candidates(disk: Disk) -> Iterator[int]:
    for start in range(0, disk.size_bytes, SCAN_BYTES):
        data = disk.read(range(start, min(start + SCAN_BYTES, disk.size_bytes)))
        at = -1
        while (at := data.find(MAGIC, at + 1)) >= 0:
            record = Record.in_slot(data[at : at + SLOT_BYTES])
            if record and start + at - record.journal_offset in (0, SLOT_BYTES):
                yield record.journal_offset

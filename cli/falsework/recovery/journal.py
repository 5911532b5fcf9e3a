"""A conversion's journal and route, as docs/disk-cipher.md lays them down."""

import struct
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple, Self
from zlib import crc32

from falsework.recovery.disk import Disk

MAGIC, VERSION = b"FALSEWORK CRYPT\n", 1
SLOT_BYTES = 4096
RECORDS_BYTES = 2 * SLOT_BYTES
HEAD_SECTORS, TAIL_SECTORS = 34, 33
MOST_JOURNAL_BYTES = 1 << 20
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

    @property
    def is_midway(self) -> bool:
        """Whether it tells of a disk that is in two forms."""
        return self.sequence > 0 and self.position < self.total_bytes

    def next_unit(self, sector_size: int, *, decrypts: bool) -> range:
        """Empty at the end of the route, and for a position at which no unit begins."""
        skipped, most = self.position, len(self.copy)
        for leg in self._legs(sector_size, decrypts=decrypts):
            if skipped < len(leg):
                return range(0) if skipped % most else leg[skipped : skipped + most]
            skipped -= len(leg)
        return range(0)

    def _legs(self, sector_size: int, *, decrypts: bool) -> list[range]:
        head, tail = HEAD_SECTORS * sector_size, self.disk_bytes - TAIL_SECTORS * sector_size
        table = [range(sector_size), range(sector_size, head), range(tail, self.disk_bytes)]
        rest = [range(head, self.journal_offset), range(self.copy.stop, tail)]
        return rest + table[::-1] if decrypts else table + rest

    def decrypts(self, disk: Disk) -> bool | None:
        """Which route it is on, or None if that could be either or neither.

        No field says so. But each unit takes two records, and the routes cut the disk into units
        differently, so as a rule only one reaches this position with this sequence number.
        """
        routes = [
            decrypts
            for decrypts in (False, True)
            if self.fits(disk, decrypts=decrypts)
            and self.sequence == 2 * self._units_done(disk, decrypts) + bool(self.pending_bytes)
        ]
        return routes[0] if len(routes) == 1 else None

    def _units_done(self, disk: Disk, decrypts: bool) -> int:
        units, left = 0, self.position
        for leg in self._legs(disk.sector_size, decrypts=decrypts):
            units += len(leg[: left : len(self.copy)])
            left = max(left - len(leg), 0)
        return units

    def fits(self, disk: Disk, *, decrypts: bool) -> bool:
        """Whether a VMM can have written it on a disk of this size and sector size."""
        is_placed = (
            self.disk_bytes == disk.size_bytes
            and (self.journal_offset | self.journal_bytes) % SLOT_BYTES == 0
            and RECORDS_BYTES < self.journal_bytes <= MOST_JOURNAL_BYTES
            and self.journal_offset >= HEAD_SECTORS * disk.sector_size
            and self.copy.stop <= disk.size_bytes - TAIL_SECTORS * disk.sector_size
        )
        if not is_placed or self.sequence >> 63:
            return False
        unit = self.next_unit(disk.sector_size, decrypts=decrypts)
        is_on_route = bool(unit) or self.position == self.total_bytes
        return is_on_route and self.pending_bytes in (0, len(unit))


def search(disk: Disk, likely_offset: int | None) -> Iterator[Record]:
    """The newest record of each journal: first at that place, and then all over the disk."""
    for start in chain([likely_offset] if likely_offset else [], _candidates(disk)):
        if start + RECORDS_BYTES <= disk.size_bytes:
            slots = disk.read(range(start, start + RECORDS_BYTES))
            found = filter(None, (Record.in_slot(slots[at:]) for at in (0, SLOT_BYTES)))
            here = (record for record in found if record.journal_offset == start)
            by_age = sorted(here, key=lambda record: record.sequence)
            yield from {record.conversion: record for record in by_age}.values()


def _candidates(disk: Disk) -> Iterator[int]:
    for start in range(0, disk.size_bytes, SCAN_BYTES):
        data = disk.read(range(start, min(start + SCAN_BYTES, disk.size_bytes)))
        at = -1
        while (at := data.find(MAGIC, at + 1)) >= 0:
            record = Record.in_slot(data[at : at + SLOT_BYTES])
            if record and start + at - record.journal_offset in (0, SLOT_BYTES):
                yield record.journal_offset

"""The GUID partition table (UEFI 2.10, section 5.3)."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple
from uuid import UUID
from zlib import crc32

from .geometry import Disk, Extent, FitError, Image, Patch, check_partition, units

# 4,096 entries of the usual size. With its header, a backup table then fits in a disk's last MiB.
MAX_ARRAY_BYTES = 512 * 1024

_HEADER = struct.Struct("<8sIII4xQQQQ16sQIII")
_HEADER_CRC = slice(16, 20)
_ENTRY = struct.Struct("<16s16sQQQ72s")
_SIGNATURE = b"EFI PART"
_UNUSED = bytes(16)
_BASIC_DATA = UUID("ebd0a0a2-b9e5-4433-87c0-68b6b72699c7")
# Firmware then neither mounts the config drive nor searches it for a boot loader.
_NO_BLOCK_IO = 1 << 1


class _DamagedError(Exception):
    """One of the two copies of the table cannot be used."""


class _Header(NamedTuple):
    signature: bytes
    revision: int
    size: int
    crc: int
    own_lba: int
    other_lba: int
    first_usable: int
    last_usable: int
    disk_guid: bytes
    array_lba: int
    entry_count: int
    entry_size: int
    array_crc: int

    @property
    def array_bytes(self) -> int:
        return self.entry_count * self.entry_size

    def to_sector(self, sector_size: int) -> bytes:
        blank = self._replace(size=_HEADER.size, crc=0)
        signed = blank._replace(crc=crc32(_HEADER.pack(*blank)))
        return _HEADER.pack(*signed).ljust(sector_size, b"\0")


@dataclass(frozen=True)
class Gpt:
    """An image's table, with the header as the primary copy has it."""

    image: Image
    header: _Header
    array: bytes

    @classmethod
    def read(cls, image: Image) -> "Gpt":
        """Reads the primary table or, as firmware does when that is damaged, the backup."""
        try:
            header, array = _read_copy(image, 1)
        except _DamagedError as damage:
            try:
                backup, array = _read_copy(image, image.sectors - 1)
            except _DamagedError:
                raise FitError(
                    "bad-partition-table",
                    f"The image's GPT {damage}, and it has no usable backup.",
                ) from None
            header = backup._replace(own_lba=1, other_lba=backup.own_lba, array_lba=2)
        table = cls(image, header, array)
        for slot, (first, last) in table._partitions().items():
            check_partition(image, slot + 1, first, last, table_end=table._array_end)
        return table

    def with_partition(self, disk: Disk, partition: Extent, guid: UUID, name: str) -> list[Patch]:
        """Fits the table to the disk, and adds a partition in the first free entry."""
        table = self if self._free_slots() else self._enlarged()
        array = bytearray(table.array)
        start = table._free_slots()[0] * table.header.entry_size
        array[start : start + table.header.entry_size] = _ENTRY.pack(
            _BASIC_DATA.bytes_le,
            guid.bytes_le,
            partition.offset // disk.sector_size,
            partition.end // disk.sector_size - 1,
            _NO_BLOCK_IO,
            name.encode("utf-16-le"),
        ).ljust(table.header.entry_size, b"\0")
        return replace(table, array=bytes(array))._written_to(disk) + table._stale_backup_erased()

    def without(self, slots: Iterable[int], disk: Disk) -> list[Patch]:
        """Fits the table to the disk, with these entries emptied."""
        array, size = bytearray(self.array), self.header.entry_size
        for slot in slots:
            array[slot * size : (slot + 1) * size] = bytes(size)
        return replace(self, array=bytes(array))._written_to(disk)

    def extents(self) -> dict[int, Extent]:
        size = self.image.sector_size
        return {
            slot: Extent(first * size, (last + 1 - first) * size)
            for slot, (first, last) in self._partitions().items()
        }

    def guid(self, slot: int) -> UUID:
        return UUID(bytes_le=_ENTRY.unpack_from(self.array, slot * self.header.entry_size)[1])

    @property
    def backup_bytes(self) -> int:
        return (self._array_sectors + 1) * self.image.sector_size

    @property
    def _array_sectors(self) -> int:
        return units(len(self.array), self.image.sector_size)

    @property
    def _array_end(self) -> int:
        return self.header.array_lba + self._array_sectors

    def _partitions(self) -> dict[int, tuple[int, int]]:
        """The first and last sector of each partition, by slot."""
        entries = (
            _ENTRY.unpack_from(self.array, slot * self.header.entry_size)
            for slot in range(self.header.entry_count)
        )
        return {
            slot: (first, last)
            for slot, (kind, _, first, last, _, _) in enumerate(entries)
            if kind != _UNUSED
        }

    def _free_slots(self) -> list[int]:
        return sorted(set(range(self.header.entry_count)) - self._partitions().keys())

    def _enlarged(self) -> "Gpt":
        """Grows a full array, unless a partition or a boot loader lies right behind it."""
        sector_size, entry_size = self.image.sector_size, self.header.entry_size
        sectors = units(len(self.array) + entry_size, sector_size)
        first_partition = min(first for first, _ in self._partitions().values())
        fits = self.header.array_lba + sectors <= first_partition
        if fits and sectors * sector_size <= MAX_ARRAY_BYTES:
            behind = self.image.read_sectors(self.header.array_lba, sectors)[len(self.array) :]
            if not any(behind):
                header = self.header._replace(entry_count=sectors * sector_size // entry_size)
                return replace(self, header=header, array=self.array + behind)
        raise FitError(
            "table-full",
            f"The image's GPT uses all of its {self.header.entry_count} entries and has no room "
            "for more, and the config drive needs one.",
        )

    def _written_to(self, disk: Disk) -> list[Patch]:
        size, last = disk.sector_size, disk.sectors - 1
        backup_array = last - self._array_sectors
        starts = [first for first, _ in self._partitions().values()]
        primary = self.header._replace(
            other_lba=last,
            first_usable=max(self._array_end, min(self.header.first_usable, *starts)),
            last_usable=backup_array - 1,
            array_crc=crc32(self.array),
        )
        backup = primary._replace(own_lba=last, other_lba=1, array_lba=backup_array)
        array = self.array.ljust(self._array_sectors * size, b"\0")
        return [
            Patch(size, primary.to_sector(size)),
            Patch(primary.array_lba * size, array),
            Patch(backup_array * size, array + backup.to_sector(size)),
        ]

    def _stale_backup_erased(self) -> list[Patch]:
        """Zeros over the image's backup table, but never over a partition's data."""
        image, lba = self.image, self.header.other_lba
        data_end = max([self._array_end, *(last + 1 for _, last in self._partitions().values())])
        if not data_end <= lba < image.sectors:
            return []
        stale = _Header(*_HEADER.unpack_from(image.read_sectors(lba)))
        if stale.signature != _SIGNATURE:
            return []
        lowest = max(data_end, lba - MAX_ARRAY_BYTES // image.sector_size)
        first = stale.array_lba if lowest <= stale.array_lba < lba else lba
        return [Patch(first * image.sector_size, bytes((lba + 1 - first) * image.sector_size))]


def _read_copy(image: Image, lba: int) -> tuple[_Header, bytes]:
    sector = image.read_sectors(lba)
    header = _Header(*_HEADER.unpack_from(sector))
    if header.signature != _SIGNATURE:
        raise _DamagedError(f"has no header at byte {lba * image.sector_size}")
    summed = bytearray(sector[: header.size])
    summed[_HEADER_CRC] = bytes(4)
    if not _HEADER.size <= header.size <= len(sector) or crc32(summed) != header.crc:
        raise _DamagedError("has a header that fails its checksum")
    if header.own_lba != lba:
        raise _DamagedError("has a header that belongs at another sector")
    if header.entry_size < _ENTRY.size or header.entry_size.bit_count() != 1:
        raise _DamagedError(f"has entries of {header.entry_size} bytes")
    if not 0 < header.array_bytes <= MAX_ARRAY_BYTES:
        raise _DamagedError(
            f"has {header.array_bytes} bytes of entries (the limit is {MAX_ARRAY_BYTES})"
        )
    sectors = units(header.array_bytes, image.sector_size)
    if not 2 <= header.array_lba <= image.sectors - sectors:
        raise _DamagedError("has its entries outside the image")
    array = image.read_sectors(header.array_lba, sectors)[: header.array_bytes]
    if crc32(array) != header.array_crc:
        raise _DamagedError("has entries that fail their checksum")
    return header, array

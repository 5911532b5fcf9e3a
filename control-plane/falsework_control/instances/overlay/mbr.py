"""The master boot record (UEFI 2.10, section 5.2)."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass

from .geometry import Disk, Extent, FitError, Image, Patch, check_partition

MAX_SECTORS = 0xFFFF_FFFF

_ENTRY = struct.Struct("<B3sB3sII")
_ENTRIES_OFFSET = 446
_SIGNATURE_OFFSET = 510
_SIGNATURE = b"\x55\xaa"
_PROTECTIVE = 0xEE
_FAT_LBA = 0x0E
_USE_LBA = b"\xfe\xff\xff"  # The cylinder, head and sector that say "see the LBA fields".


@dataclass(frozen=True)
class _Entry:
    slot: int
    kind: int
    first: int
    sectors: int


@dataclass(frozen=True)
class Mbr:
    """Sector 0 of an image."""

    sector: bytes

    @classmethod
    def read(cls, image: Image) -> "Mbr":
        sector = image.read_sectors(0)
        if not sector.startswith(_SIGNATURE, _SIGNATURE_OFFSET):
            raise FitError("bad-partition-table", "The image has no partition table.")
        return cls(sector)

    @property
    def announces_gpt(self) -> bool:
        """Without this entry, firmware and Linux both ignore whatever GPT follows."""
        return any(entry.kind == _PROTECTIVE for entry in self._used())

    def protecting(self, disk: Disk) -> bytes:
        """Sector 0 of a GPT disk. A hybrid MBR is kept: its 0xEE entry never spanned the disk."""
        used = self._used()
        if len(used) > 1:
            return self.sector
        sector = bytearray(self.sector)
        offset = _ENTRIES_OFFSET + used[0].slot * _ENTRY.size
        flags, first_chs, *_ = _ENTRY.unpack_from(sector, offset)
        sectors = min(disk.sectors - 1, MAX_SECTORS)
        _ENTRY.pack_into(sector, offset, flags, first_chs, _PROTECTIVE, b"\xff" * 3, 1, sectors)
        return bytes(sector)

    def with_partition(self, image: Image, partition: Extent) -> list[Patch]:
        """Adds a primary partition. Logical ones lie inside a primary, and stay as they are."""
        free = sorted(set(range(4)) - self.extents(image).keys())
        if not free:
            raise FitError(
                "table-full",
                "The image's MBR uses all four primary partitions, and the config drive needs one.",
            )
        sector = bytearray(self.sector)
        _ENTRY.pack_into(
            sector,
            _ENTRIES_OFFSET + free[0] * _ENTRY.size,
            *(0, _USE_LBA, _FAT_LBA, _USE_LBA),
            partition.offset // image.sector_size,
            partition.length // image.sector_size,
        )
        return [Patch(0, bytes(sector))]

    def without(self, slots: Iterable[int]) -> Patch:
        sector = bytearray(self.sector)
        for slot in slots:
            start = _ENTRIES_OFFSET + slot * _ENTRY.size
            sector[start : start + _ENTRY.size] = bytes(_ENTRY.size)
        return Patch(0, bytes(sector))

    def extents(self, image: Image) -> dict[int, Extent]:
        """The primary partitions, by slot. Raises FitError unless the image holds them all."""
        used, size = self._used(), image.sector_size
        if not used:
            raise FitError("bad-partition-table", "The image's MBR lists no partition.")
        for entry in used:
            last = entry.first + entry.sectors - 1
            check_partition(image, entry.slot + 1, entry.first, last, table_end=1)
        return {entry.slot: Extent(entry.first * size, entry.sectors * size) for entry in used}

    def _used(self) -> list[_Entry]:
        # As in Linux, an entry's size says whether it is in use, and not its type.
        table = self.sector[_ENTRIES_OFFSET:_SIGNATURE_OFFSET]
        return [
            _Entry(slot, kind, first, sectors)
            for slot, (_, _, kind, _, first, sectors) in enumerate(_ENTRY.iter_unpack(table))
            if sectors
        ]

"""Writes a small FAT12 volume with long names (Microsoft FAT specification, sections 3 to 7).

The volume is made for the disk's sector size. ISO 9660, the other format of a config drive, has
blocks of 2,048 bytes, which Linux cannot mount from a disk with 4,096-byte sectors.
"""

import struct
from collections.abc import Mapping
from typing import TypeAlias

from .geometry import round_up, units

Tree: TypeAlias = Mapping[str, "bytes | Tree"]

_CLUSTER = 4096
_FIRST_CLUSTER = 2
# A boot area, two FATs and the root folder take one cluster's worth each, before the data.
_SYSTEM_BYTES = 4 * _CLUSTER
_MAX_CLUSTERS = _CLUSTER * 2 // 3 - _FIRST_CLUSTER
# Covers the offsets at which blkid would find an earlier file system's signature.
_MIN_VOLUME_BYTES = 128 * 1024
_END_OF_CHAIN = 0xFFF
_FIXED_DISK = 0xF8

_BOOT_SECTOR = struct.Struct("<3s8sHBHBHHBHHHIIBxB4s11s8s")
_ENTRY = struct.Struct("<11sB4xHH4xHHI")
_LONG_ENTRY = struct.Struct("<B10sBxB12s2x4s")
_LONG_ENTRY_BYTES = 26
_LAST_LONG_ENTRY = 0x40
_FILE, _LABEL, _LONG_NAME, _FOLDER = 0x00, 0x08, 0x0F, 0x10
_EPOCH = 0x21  # 1980-01-01, so that the same files always make the same bytes.


def build_volume(tree: Tree, *, label: str, serial: bytes, sector_size: int) -> bytes:
    """A volume just large enough for `tree`, whose folders hold at most 4 KiB of entries each."""
    volume = _Volume()
    padded_label = label.encode("ascii").ljust(11)
    root = _entry(padded_label, _LABEL, 0, 0) + volume.add_children(tree, parent=0)
    data = volume.data.ljust(_MIN_VOLUME_BYTES - _SYSTEM_BYTES, b"\0")
    boot = _boot_sector(padded_label, serial, sector_size, _SYSTEM_BYTES + len(data))
    fat = volume.fat()
    return b"".join(_one_cluster(part) for part in (boot, fat, fat, root)) + data


class _Volume:
    """The data area, filled from its start."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._chains = [0xF00 | _FIXED_DISK, _END_OF_CHAIN]

    def add_children(self, tree: Tree, parent: int) -> bytes:
        """Stores a folder's content, and returns its entries."""
        entries = b""
        for number, (name, content) in enumerate(tree.items(), 1):
            short = f"{name[:4].upper()}~{number}".encode("ascii").ljust(11)
            entries += _long_entries(name, short)
            if isinstance(content, bytes):
                entries += _entry(short, _FILE, self._add(content), len(content))
            else:
                entries += _entry(short, _FOLDER, self._add_folder(content, parent), 0)
        return entries

    def fat(self) -> bytes:
        pairs = zip(self._chains[::2], [*self._chains[1::2], 0], strict=False)
        return b"".join((low | high << 12).to_bytes(3, "little") for low, high in pairs)

    def _add_folder(self, tree: Tree, parent: int) -> int:
        offset = len(self.data)
        cluster = self._add(bytes(_CLUSTER))
        self.data[offset : offset + _CLUSTER] = _one_cluster(
            _entry(b".".ljust(11), _FOLDER, cluster, 0)
            + _entry(b"..".ljust(11), _FOLDER, parent, 0)
            + self.add_children(tree, parent=cluster)
        )
        return cluster

    def _add(self, content: bytes) -> int:
        """Stores bytes in consecutive clusters, and returns the first. An empty file has none."""
        if not content:
            return 0
        first, count = len(self._chains), units(len(content), _CLUSTER)
        if first - _FIRST_CLUSTER + count > _MAX_CLUSTERS:
            raise ValueError("the files are too large for the volume")
        self._chains += [*range(first + 1, first + count), _END_OF_CHAIN]
        self.data += content.ljust(count * _CLUSTER, b"\0")
        return first


def _one_cluster(content: bytes) -> bytes:
    if len(content) > _CLUSTER:
        raise ValueError("a folder has too many entries")
    return content.ljust(_CLUSTER, b"\0")


def _entry(short_name: bytes, attributes: int, cluster: int, size: int) -> bytes:
    return _ENTRY.pack(short_name, attributes, _EPOCH, _EPOCH, _EPOCH, cluster, size)


def _long_entries(name: str, short_name: bytes) -> bytes:
    checksum = 0
    for byte in short_name:
        checksum = ((checksum >> 1 | checksum << 7) + byte) & 0xFF
    text = name.encode("utf-16-le")
    size = round_up(len(text), _LONG_ENTRY_BYTES)
    text = (text + b"\0\0").ljust(size, b"\xff")[:size]
    entries = b""
    for number, start in enumerate(range(0, size, _LONG_ENTRY_BYTES), 1):
        part = text[start : start + _LONG_ENTRY_BYTES]
        order = number | (_LAST_LONG_ENTRY if start + _LONG_ENTRY_BYTES == size else 0)
        entry = _LONG_ENTRY.pack(order, part[:10], _LONG_NAME, checksum, part[10:22], part[22:])
        entries = entry + entries
    return entries


def _boot_sector(label: bytes, serial: bytes, sector_size: int, volume_bytes: int) -> bytes:
    cluster_sectors = _CLUSTER // sector_size
    fields = _BOOT_SECTOR.pack(
        b"\xeb\x3c\x90",  # A jump over these fields.
        b"MSWIN4.1",  # The maker's name that the specification recommends.
        sector_size,
        cluster_sectors,
        cluster_sectors,  # Reserved sectors.
        2,  # FATs.
        _CLUSTER // _ENTRY.size,  # Root entries.
        volume_bytes // sector_size,
        _FIXED_DISK,
        cluster_sectors,  # Sectors in each FAT.
        *(8, 1),  # Sectors a track, and heads.
        *(0, 0),  # Hidden sectors, and the 32-bit size.
        0x80,  # BIOS drive.
        0x29,  # A serial number, a label and a type follow.
        serial,
        label,
        b"FAT12   ",
    )
    boot_elsewhere = b"\xcd\x18"
    return (fields + boot_elsewhere).ljust(510, b"\0") + b"\x55\xaa"

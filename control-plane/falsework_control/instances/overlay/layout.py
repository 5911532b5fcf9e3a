"""Where the config drive and the VMM's state go on the real disk."""

from base64 import b64encode
from dataclasses import asdict, dataclass
from typing import Any
from uuid import UUID

from . import mbr
from .config_drive import LABEL, ConfigDrive
from .geometry import MIB, SECTOR_SIZES, Disk, Extent, FitError, Image, Patch, round_up, units
from .gpt import Gpt

# The config drive's share of the partition. Its size is fixed, so that whether an image fits a
# disk is known before the node's network data is.
CONFIG_DRIVE_BYTES = 2 * MIB
# The most that the VMM's fill map covers.
MAX_ENCRYPTED_FILL_BYTES = 2 << 40
_BACKUP_TABLE_BYTES = MIB
# A capture is a backup table longer than its last partition, so each generation uses a MiB of this.
_HEADROOM_BYTES = 16 * MIB
_WITHHELD_HEAD_SECTORS = 34
_WITHHELD_TAIL_SECTORS = 33


@dataclass(frozen=True)
class Overlay:
    patches: tuple[Patch, ...]
    """In order of offset; none overlaps or touches another."""
    state: Extent
    withheld: tuple[Extent, ...]
    padded_bytes: int | None = None
    """How far an encrypted fill goes, which must write every sector: up to the new partition."""

    def to_orders(self) -> dict[str, Any]:
        """The overlay's fields of the VMM's stream orders."""
        padding = {"encryption": {"padded_bytes": self.padded_bytes}} if self.padded_bytes else {}
        return {
            **padding,
            "state": asdict(self.state),
            "withheld": [asdict(extent) for extent in self.withheld],
            "overlay": [
                {"offset": patch.offset, "data": b64encode(patch.data).decode()}
                for patch in self.patches
            ],
        }


def disk_bytes_needed(image_bytes: int, filled_bytes: int = 0) -> int:
    """The smallest disk that takes an image of this size."""
    partition_bytes = _partition_bytes(filled_bytes or image_bytes)
    return round_up(image_bytes, MIB) + partition_bytes + _BACKUP_TABLE_BYTES


def build_overlay(
    image: Image, disk: Disk, config_drive: ConfigDrive, guid: UUID, *, encrypted: bool = False
) -> Overlay:
    """Fits the image to the disk, and adds one partition with the id `guid`.

    Raises FitError where that cannot be done. Reads only the image's partition tables.
    """
    filled_bytes = disk.size_bytes if encrypted else image.size_bytes
    _check_geometry(image, disk, filled_bytes)
    if encrypted and disk.size_bytes > MAX_ENCRYPTED_FILL_BYTES:
        raise FitError(
            "disk-too-large",
            "A disk of over 2 TiB cannot be encrypted as it is filled. Encrypt it afterwards.",
        )
    first_sector = mbr.Mbr.read(image)
    sectors = disk.sectors if first_sector.announces_gpt else min(disk.sectors, mbr.MAX_SECTORS)
    least = _place(image, filled_bytes, sectors * disk.sector_size)
    partition = least if encrypted else _with_headroom(image, least)
    if first_sector.announces_gpt:
        patches = Gpt.read(image).with_partition(disk, partition, guid, LABEL)
        patches.append(Patch(0, first_sector.protecting(disk)))
    else:
        patches = first_sector.with_partition(image, partition)

    volume = config_drive.build(disk.sector_size)
    if len(volume) > CONFIG_DRIVE_BYTES:
        raise ValueError(f"the config drive takes {len(volume)} bytes")
    patches.append(Patch(partition.offset, volume))
    tail = _WITHHELD_TAIL_SECTORS * disk.sector_size
    return Overlay(
        patches=_joined(patches),
        state=Extent(least.offset + CONFIG_DRIVE_BYTES, least.length - CONFIG_DRIVE_BYTES),
        withheld=(
            Extent(0, _WITHHELD_HEAD_SECTORS * disk.sector_size),
            Extent(disk.sectors * disk.sector_size - tail, tail),
        ),
        padded_bytes=partition.offset if encrypted else None,
    )


def _check_geometry(image: Image, disk: Disk, filled_bytes: int) -> None:
    if disk.sector_size not in SECTOR_SIZES or disk.sector_size != image.sector_size:
        raise FitError(
            "wrong-sector-size",
            f"The image was made for {image.sector_size}-byte sectors, and the disk has "
            f"{disk.sector_size}-byte sectors.",
        )
    needed = disk_bytes_needed(image.size_bytes, filled_bytes)
    if disk.size_bytes < needed:
        raise FitError(
            "disk-too-small",
            f"The disk is too small: it has {disk.size_bytes // MIB:,} MiB, and the image with "
            f"its config drive needs {needed // MIB:,} MiB.",
        )


def _partition_bytes(image_bytes: int) -> int:
    state_bytes = MIB + units(image_bytes, 256 * 1024)
    return CONFIG_DRIVE_BYTES + round_up(state_bytes, MIB)


def _place(image: Image, filled_bytes: int, addressable_bytes: int) -> Extent:
    """Puts the partition as far back as it goes, which leaves the guest all room to grow into."""
    length = _partition_bytes(filled_bytes)
    offset = (addressable_bytes - _BACKUP_TABLE_BYTES) // MIB * MIB - length
    if offset < image.size_bytes:
        raise FitError(
            "bad-partition-table",
            "The image fills all that its MBR can address, which leaves no room for the config "
            "drive. Convert it to GPT.",
        )
    return Extent(offset, length)


def _with_headroom(image: Image, partition: Extent) -> Extent:
    """Begins the partition early, so that a guest which grows up to it can be captured, and fit."""
    early = partition.end - _partition_bytes(partition.end) - _HEADROOM_BYTES
    offset = max(early, round_up(image.size_bytes, MIB))
    return Extent(offset, partition.end - offset)


def _joined(patches: list[Patch]) -> tuple[Patch, ...]:
    joined: list[Patch] = []
    for patch in sorted(patches, key=lambda patch: patch.offset):
        if joined and joined[-1].offset + len(joined[-1].data) == patch.offset:
            joined[-1] = Patch(joined[-1].offset, joined[-1].data + patch.data)
        else:
            joined.append(patch)
    return tuple(joined)

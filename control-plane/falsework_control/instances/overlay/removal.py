"""The way back from an instance's disk to an image: the overlay's partition is taken out."""

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from .config_drive import LABEL
from .geometry import MIB, SECTOR_SIZES, Disk, Extent, FitError, Image, Patch, round_up
from .gpt import Gpt
from .mbr import Mbr

_FAT_LABEL = slice(43, 54)


@dataclass(frozen=True)
class Cut:
    """The image that is made of a disk's first `size_bytes`."""

    size_bytes: int
    blanks: tuple[Extent, ...]
    patches: tuple[Patch, ...]

    def apply(self, offset: int, data: bytes) -> bytes:
        """The image's bytes, from those that the disk has at the same offset."""
        piece, end = bytearray(data), offset + len(data)
        for blank in self.blanks:
            if (start := max(blank.offset, offset)) < (stop := min(blank.end, end)):
                piece[start - offset : stop - offset] = bytes(stop - start)
        for patch in self.patches:
            first = patch.offset
            if (start := max(first, offset)) < (stop := min(first + len(patch.data), end)):
                piece[start - offset : stop - offset] = patch.data[start - first : stop - first]
        return bytes(piece)


def remove_overlay(disk: Image, guid: UUID) -> Cut:
    """Ends the image behind the tenant's last partition, and leaves out every config drive.

    One is known by its label, since Ironic's agent makes its own partition, or by its `guid`.
    """
    if disk.sector_size not in SECTOR_SIZES:
        raise FitError("wrong-sector-size", f"Its sectors have {disk.sector_size} bytes.")
    first_sector = Mbr.read(disk)
    gpt = Gpt.read(disk) if first_sector.announces_gpt else None
    extents = gpt.extents() if gpt else first_sector.extents(disk)
    ours = {
        slot
        for slot, extent in extents.items()
        if (gpt and gpt.guid(slot) == guid) or _is_labelled(disk, extent)
    }
    data_end = _end(extents, ours)
    size_bytes = round_up(data_end + (gpt.backup_bytes if gpt else 0), MIB)
    if gpt:
        smaller = Disk(size_bytes, disk.sector_size)
        patches = [Patch(0, first_sector.protecting(smaller)), *gpt.without(ours, smaller)]
    else:
        patches = [first_sector.without(ours)]
    tail = Extent(data_end, size_bytes - data_end)
    return Cut(size_bytes, (*(extents[slot] for slot in ours), tail), tuple(patches))


def _is_labelled(disk: Image, partition: Extent) -> bool:
    boot_sector = disk.read_sectors(partition.offset // disk.sector_size)
    return boot_sector[_FAT_LABEL].rstrip().lower() == LABEL.encode()


def _end(extents: Mapping[int, Extent], left_out: set[int]) -> int:
    ends = [extent.end for slot, extent in extents.items() if slot not in left_out]
    if not ends:
        raise FitError("bad-partition-table", "It has no partition but the config drive.")
    return max(ends)

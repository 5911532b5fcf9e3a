"""A raw disk, and AES-XTS on its sectors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from falsework.errors import FalseworkError

SECTOR_SIZES = (512, 4096)
# LUKS2 numbers sectors in units of this, whatever their size.
TWEAK_UNIT = 512


@dataclass(frozen=True)
class Disk:
    descriptor: int
    size_bytes: int
    sector_size: int

    def read(self, span: range) -> bytes:
        data = os.pread(self.descriptor, len(span), span.start)
        if len(data) != len(span):
            raise FalseworkError(f"The disk cannot be read at byte {span.start + len(data)}.")
        return data

    def write_durably(self, offset: int, data: bytes) -> None:
        if os.pwrite(self.descriptor, data, offset) != len(data):
            raise FalseworkError(f"The disk cannot be written at byte {offset}.")
        os.fsync(self.descriptor)

    def seal(self, key: bytes | None, offset: int, data: bytes) -> bytes:
        return b"".join(c.encryptor().update(s) for c, s in self._cut(key, offset, data)) or data

    def open(self, key: bytes | None, offset: int, data: bytes) -> bytes:
        return b"".join(c.decryptor().update(s) for c, s in self._cut(key, offset, data)) or data

    def has_table_under(self, key: bytes | None, kept_at: int = 0) -> bool:
        """Whether LBA 0, or a copy of it, is an MBR. Noise passes about once in 2^44 times."""
        mbr = self.open(key, 0, self.read(range(kept_at, kept_at + self.sector_size)))
        return mbr[510:512] == b"\x55\xaa" and set(mbr[446:510:16]) <= {0, 0x80}

    def _cut(
        self, key: bytes | None, offset: int, data: bytes
    ) -> Iterator[tuple[Cipher[modes.XTS], bytes]]:
        """Each sector with its cipher; or none, for plaintext."""
        if key is None:
            return
        aes = algorithms.AES(key)
        for at in range(0, len(data), self.sector_size):
            tweak = ((offset + at) // TWEAK_UNIT).to_bytes(16, "little")
            yield Cipher(aes, modes.XTS(tweak)), data[at : at + self.sector_size]


@contextmanager
def opened(path: Path, sector_size: int) -> Iterator[Disk]:
    """Linux refuses a block device that is mounted or mapped."""
    descriptor = os.open(path, os.O_RDWR | (os.O_EXCL if path.is_block_device() else 0))
    try:
        yield Disk(descriptor, os.lseek(descriptor, 0, os.SEEK_END), sector_size)
    finally:
        os.close(descriptor)

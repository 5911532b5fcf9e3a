"""A disk that a VMM was converting. It is written from the Rust source, and not with our reader."""

import json
import random
import subprocess
from zlib import crc32

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from typer.testing import CliRunner

from falsework.main import app
from falsework.recovery.header import find_cryptsetup

FIRST, SECOND = bytes(range(64)), bytes(range(100, 164))
KEYS = {"encrypt": (None, FIRST), "rekey": (FIRST, SECOND), "decrypt": (FIRST, None)}


class Converting:
    size = 640 << 10
    journal = range(160 << 10, 296 << 10)
    id = b"conversion no. 1"

    def __init__(self, folder, action, sector):
        self.path, self.kit = folder / "disk.img", folder / "kit"
        self.action, self.sector, (self.old, self.new) = action, sector, KEYS[action]
        self.plain = bytearray(random.Random(sector).randbytes(self.size))
        self.plain[446:512] = bytes(64) + b"\x55\xaa"
        self.plain[sector : sector + 8] = b"EFI PART"
        self.plain[self.journal.start : self.journal.stop] = bytes(len(self.journal))
        self.before, self.after = self.under(self.old), self.under(self.new)
        self.writes = list(self._writes())
        self.save_kit()

    def under(self, key):
        def seal(at):
            xts = Cipher(algorithms.AES(key), modes.XTS((at // 512).to_bytes(16, "little")))
            return xts.encryptor().update(self.plain[at : at + self.sector])

        return b"".join(map(seal, range(0, self.size, self.sector))) if key else bytes(self.plain)

    def slot(self, sequence, position, copy=b"", **wrong):
        numbers = {
            "offset": self.journal.start,
            "length": len(self.journal),
            "disk_bytes": self.size,
            "sequence": sequence,
            "position": position,
        }
        fields = b"FALSEWORK CRYPT\n\x01" + bytes(7) + self.id
        fields += b"".join(n.to_bytes(8, "little") for n in (numbers | wrong).values())
        fields += len(copy).to_bytes(4, "little") + crc32(copy).to_bytes(4, "little")
        slot = (fields + crc32(fields).to_bytes(4, "little")).ljust(4096, b"\0")
        return self.journal.start + sequence % 2 * 4096, slot

    def _writes(self):
        """The first record; then four writes a unit; then the wipe."""
        head, tail, journal = 34 * self.sector, self.size - 33 * self.sector, self.journal
        table = [(0, self.sector), (self.sector, head), (tail, self.size)]
        rest = [(head, journal.start), (journal.stop, tail)]
        most, sequence, position = len(journal) - 8192, 0, 0
        yield journal.start, self.slot(0, 0)[1] + bytes(4096)
        for start, stop in table + rest if self.new else rest + table[::-1]:
            for at in range(start, stop, most):
                unit = slice(at, min(at + most, stop))
                copy = (self.after if self.new else self.before)[unit]
                yield journal.start + 8192, copy
                yield self.slot(sequence + 1, position, copy)
                yield at, self.after[unit]
                sequence, position = sequence + 2, position + len(copy)
                yield self.slot(sequence, position)
        yield journal.start, self.after[journal.start : journal.stop]

    def cut(self, writes, *, torn=False):
        """The power fails after so many writes, and perhaps in the midst of the next."""
        self.path.write_bytes(self.before)
        for offset, data in self.writes[:writes]:
            self.patch(offset, data)
        if torn:
            offset, data = self.writes[writes]
            # A record is torn among its fields, and anything else between its sectors.
            is_record = data.startswith(b"FALSEWORK")
            self.patch(offset, data[: 70 if is_record else 4096 if len(data) > 4096 else 256])

    def patch(self, offset, data):
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def content(self, data=None):
        """All but the journal's place, which is not the guest's."""
        data = data or self.path.read_bytes()
        return bytes(data[: self.journal.start] + data[self.journal.stop :])

    def document(self, *, early=False):
        place = {"offset": self.journal.start, "length": len(self.journal)}
        disk = {"serial": "S1", "size_bytes": self.size, "sector_size": self.sector}
        return {
            "version": 1,
            "instance": "web",
            "disk": None if early else disk,
            "key": self.old and self.old.hex(),
            "conversion": {
                "id": self.id.hex(),
                "action": self.action,
                "new_key": self.new and self.new.hex(),
                "journal": None if early else place,
            },
        }

    def save_kit(self, document=None):
        self.kit.mkdir(exist_ok=True)
        (self.kit / "kit.json").write_text(json.dumps(document or self.document()))

    def recover(self, *options, status=0):
        words = [str(word) for word in ("recover", self.path, "--kit", self.kit, *options)]
        result = CliRunner().invoke(app(*words[:1]), words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def refused(self, *options):
        """The cause, once it is seen that nothing has changed."""
        before = self.path.read_bytes()
        output = self.recover(*options, status=1)
        assert self.path.read_bytes() == before
        assert [file.name for file in self.kit.iterdir()] == ["kit.json"]
        return output

    def decrypt_with_cryptsetup(self):
        command = [find_cryptsetup(), "reencrypt", "--decrypt", "--batch-mode", "--disable-locks"]
        command += ["--force-offline-reencrypt", "--header=header.img", "--key-file=key"]
        subprocess.run([*command, self.path], cwd=self.kit, check=True)


@pytest.fixture
def converting(tmp_path):
    return lambda action="encrypt", sector=512: Converting(tmp_path, action, sector)

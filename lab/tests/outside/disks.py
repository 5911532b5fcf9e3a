"""Raw disks, read with the host's own tools."""

import hashlib
import mmap
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from falsework_lab import programs
from falsework_lab.node.machine import STALE_DATA

MIB = 1 << 20
SECTOR = 512
STALE_SECTOR = STALE_DATA * (SECTOR // len(STALE_DATA))


@dataclass(frozen=True)
class RawDisk:
    """A node's disk, or an image."""

    path: Path

    @property
    def size(self):
        return self.path.stat().st_size

    def read(self, span):
        with self.path.open("rb") as file:
            file.seek(span.start)
            return file.read(len(span))

    def holds(self, *needles):
        """Whether any of these bytes are anywhere on it."""
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return any(data.find(needle) >= 0 for needle in needles)

    def decrypted(self, kit, output):
        """A copy that stock cryptsetup has decrypted with a recovery kit."""
        programs.run("cp", self.path, output)
        header = shutil.copy(kit / "header.img", output.with_suffix(".header"))
        options = ("--header", header, "--key-file", kit / "key", "--force-offline-reencrypt")
        quickly = ("--batch-mode", "--disable-locks", "--resilience=none")
        programs.run("cryptsetup", "reencrypt", "--decrypt", *options, *quickly, output)
        return RawDisk(output)

    def digest(self):
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").hexdigest()

    def sectors(self, span):
        """Each sector of a range of bytes, with its offset."""
        for start in span[::MIB]:
            data = self.read(range(start, min(start + MIB, span.stop)))
            for at in range(0, len(data), SECTOR):
                yield start + at, data[at : at + SECTOR]

    def stale(self, span):
        """The offsets of the sectors that still hold what the lab put on the new disk."""
        return [offset for offset, sector in self.sectors(span) if sector == STALE_SECTOR]

    def unfilled_share(self, image):
        return len(self.stale(range(image.size))) * SECTOR / image.size

    def differences(self, other, span):
        """The sectors that are not the same on the other disk, by offset."""
        pairs = zip(self.sectors(span), other.sectors(span), strict=True)
        return {offset: ours for (offset, ours), (_, theirs) in pairs if ours != theirs}

    def partition(self, number):
        sector = self._sector_size()
        listing = self._fdisk("--list", "--output=Start,Sectors,Device").stdout
        row = rf"^ *(\d+) +(\d+) +{re.escape(str(self.path))}p?{number}$"
        ((start, count),) = re.findall(row, listing, re.MULTILINE)
        return range(int(start) * sector, (int(start) + int(count)) * sector)

    def has_partition_table(self):
        """Whether anything is there from which firmware could take or rebuild one."""
        head, tail = range(34 * SECTOR), range(self.size - 33 * SECTOR, self.size)
        return any(self.read(head) + self.read(tail))

    def check_gpt(self):
        if self._sector_size() != SECTOR:
            # The two tools below take every file for a disk with small sectors.
            listed = self._fdisk("--list")
            assert ("type: gpt" in listed.stdout, listed.stderr) == (True, "")
            return
        verdict = programs.run("sgdisk", "--verify", self.path)
        assert "No problems found" in verdict
        assert not any(word in verdict for word in ("Warning", "Problem", "invalid")), verdict
        # sgdisk mends in memory what it can; sfdisk complains of it.
        command = [programs.find("sfdisk"), "--verify", self.path]
        second = subprocess.run(command, capture_output=True, text=True, check=True)
        assert second.stderr == ""

    def check_ext4(self, number):
        """The file system must be unmounted, or mounted read-only."""
        programs.run("e2fsck", "-fn", self._ext4(number))

    def replay_ext4(self, number):
        """Replays the journal after a power cut, as mounting would."""
        # It then fails to open the file system again, having forgotten the offset.
        command = [programs.find("e2fsck"), "-y", "-E", "journal_only", self._ext4(number)]
        subprocess.run(command, capture_output=True, check=False)
        self.check_ext4(number)

    def file(self, number, path):
        """The content of one file of an ext4 partition."""
        command = [programs.find("debugfs"), "-R", f"cat {path}", self._ext4(number)]
        return subprocess.run(command, capture_output=True, check=True).stdout

    def extract(self, number, folder):
        programs.run("debugfs", "-R", f"rdump / {folder}", self._ext4(number))

    def files(self, number):
        """The SHA-256 of each regular file of an ext4 partition, by its path."""
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            self.extract(number, folder)
            return {
                f"/{file.relative_to(folder)}": hashlib.sha256(file.read_bytes()).hexdigest()
                for file in Path(folder).rglob("*")
                if file.is_file() and not file.is_symlink()
            }

    def _sector_size(self):
        return 4096 if self.read(range(4096, 4104)) == b"EFI PART" else SECTOR

    def _fdisk(self, *options):
        command = [programs.find("fdisk"), f"--sector-size={self._sector_size()}", *options]
        return subprocess.run([*command, self.path], capture_output=True, text=True, check=True)

    def _ext4(self, number):
        return f"{self.path}?offset={self.partition(number).start}"

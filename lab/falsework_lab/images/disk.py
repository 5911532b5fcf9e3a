"""A GPT disk from two folders, made without mounting anything."""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from falsework_lab import programs

MIB = 1 << 20
SHELL = Path(__file__).with_name("lab-shell")


@dataclass(frozen=True)
class Layout:
    """An EFI system partition, then an ext4 root that comes last so that it can grow."""

    name: str
    esp_mib: int
    size_mib: int

    @property
    def esp_partition(self) -> uuid.UUID:
        return self._id("esp")

    @property
    def root_partition(self) -> uuid.UUID:
        return self._id("root")

    @property
    def root_file_system(self) -> uuid.UUID:
        return self._id("ext4")

    def _id(self, part: str) -> uuid.UUID:
        return uuid.uuid5(uuid.NAMESPACE_OID, f"falsework-lab/{self.name}/{part}")


def copy_files(source: Path, root: Path) -> None:
    """Copies files into a root with modes that do not depend on the checkout's umask."""
    for file in sorted(path for path in source.rglob("*") if path.is_file()):
        install(file, root / file.relative_to(source))


def install(source: Path, target: Path) -> None:
    """Copies one file, which stays executable if it was."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)


def install_shell(root: Path) -> None:
    """Adds the guest's half of `falsework-lab run`."""
    install(SHELL, root / "usr/local/sbin/lab-shell")


def assemble(layout: Layout, esp: Path, root: Path, output: Path) -> None:
    """Writes the sparse raw disk."""
    root_start_mib = 1 + layout.esp_mib
    root_mib = layout.size_mib - root_start_mib - 1
    with output.open("wb") as file:
        file.truncate(layout.size_mib * MIB)
    programs.run(
        "sgdisk",
        *(f"--new=1:1M:+{layout.esp_mib}M", "--typecode=1:ef00"),
        f"--partition-guid=1:{layout.esp_partition}",
        *(f"--new=2:{root_start_mib}M:+{root_mib}M", "--typecode=2:8304"),
        f"--partition-guid=2:{layout.root_partition}",
        output,
    )
    fat = output.with_name("esp.fat")
    programs.run("mkfs.fat", "-C", "-n", "ESP", fat, layout.esp_mib * 1024)
    programs.run("mcopy", "-s", "-i", fat, *sorted(esp.iterdir()), "::")
    programs.run("dd", f"if={fat}", f"of={output}", "bs=1M", "seek=1", "conv=notrunc,sparse")
    programs.run(
        "mke2fs",
        *(
            "-q",
            "-F",
            "-t",
            "ext4",
            "-T",
            "default",
            "-L",
            "root",
            "-U",
            str(layout.root_file_system),
        ),
        # GRUB 2.06 cannot read the last two, which newer e2fsprogs turn on by default.
        *("-O", "metadata_csum,^metadata_csum_seed,^orphan_file"),
        *("-E", f"offset={root_start_mib * MIB},nodiscard,assume_storage_prezeroed=1"),
        *("-d", root, output, f"{root_mib}M"),
    )

"""A guest with no disk: Debian's stock kernel, and busybox in an initramfs."""

import lzma
from pathlib import Path

from falsework_lab import cache, programs
from falsework_lab.images import disk, tiny

MODULES = ("virtio_pci", "virtio_net", "virtiofs", "nfsv3")
FILES = Path(__file__).with_name("light-files")
XZ_MAGIC = b"\xfd7zXZ\0"


def folder() -> Path:
    """Holds `kernel` and `initramfs`, and is built if need be."""
    archive = tiny.packages()
    sources = [Path(__file__), Path(tiny.__file__), FILES, disk.SHELL]
    return cache.cached("light", [archive.name, *sources], lambda output: _build(archive, output))


def pack(root: Path, output: Path) -> None:
    """Makes an initramfs, or a part of one. An emulated CPU reads faster than it inflates."""
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    programs.run("cpio", "-o", "-H", "newc", "-R", "0:0", "-O", output, stdin=names, cwd=root)


def _build(archive: Path, output: Path) -> None:
    debian, root = output.with_name("debian"), output.with_name("root")
    debian.mkdir()
    output.mkdir()
    parts = ("./bin/busybox", "./boot", "./lib/modules")
    programs.run("tar", "-xf", archive, "--no-same-owner", "-C", debian, *parts)
    (kernel,) = debian.glob("boot/vmlinuz-*")
    release = kernel.name.removeprefix("vmlinuz-")
    programs.run("depmod", "-b", debian, release)

    # QEMU enters the bare kernel by PVH, which spares it seconds of unpacking itself.
    packed = kernel.read_bytes()
    bare = lzma.LZMADecompressor().decompress(packed[packed.index(XZ_MAGIC) :])
    (output / "kernel").write_bytes(bare)

    tiny.install_busybox(debian, root)
    tiny.install_modules(debian, release, MODULES, root)
    disk.copy_files(FILES, root)
    disk.install_shell(root)
    pack(root, output / "initramfs")

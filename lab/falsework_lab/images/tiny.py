"""`tiny`: Debian's stock kernel with busybox, started by systemd-boot."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from falsework_lab import programs
from falsework_lab.images import disk
from falsework_lab.images.bootstrap import bootstrap

PACKAGES = (
    "busybox-static",
    "cryptsetup-bin",
    "e2fsprogs",
    "efibootmgr",
    "fdisk",
    "fio",
    "linux-image-amd64",
    "systemd-boot-efi",
    "util-linux",
)
TOOLS = ("cryptsetup", "efibootmgr", "fio", "partx", "resize2fs", "sfdisk")
ROOT_MODULES = (
    *("ahci", "ata_piix", "nvme", "virtio_pci", "virtio_blk", "megaraid_sas"),
    *("sd_mod", "ext4"),
)
OTHER_MODULES = (
    *("e1000e", "virtio_net", "aoe", "bonding", "8021q"),
    *("efivarfs", "vfat", "nls_cp437", "nls_ascii", "nls_utf8", "isofs", "button", "evdev"),
    *("dm_crypt", "aesni_intel", "xts", "algif_skcipher", "msr"),
    *("virtiofs", "fuse", "virtio_console", "tun"),
)
FILES = Path(__file__).with_name("tiny-files")
LAYOUT = disk.Layout(name="tiny", esp_mib=20, size_mib=120)
LOADER = "lib64/ld-linux-x86-64.so.2"


def packages() -> Path:
    """The packages, unpacked but not installed."""
    return bootstrap("tiny", PACKAGES, "--variant=extract", "--mode=chrootless")


def build(archive: Path, output: Path) -> None:
    """Lays out the disk. Needs to be root, or to seem so."""
    debian, initramfs, root, esp = (
        output.with_name(name) for name in ("debian", "initramfs", "root", "esp")
    )
    debian.mkdir()
    programs.run("tar", "-xf", archive, "--no-same-owner", "--exclude=./dev/*", "-C", debian)
    (kernel,) = debian.glob("boot/vmlinuz-*")
    release = kernel.name.removeprefix("vmlinuz-")
    programs.run("depmod", "-b", debian, release)

    install_busybox(debian, initramfs)
    install_modules(debian, release, ROOT_MODULES, initramfs)
    disk.copy_files(FILES / "initramfs", initramfs)

    install_busybox(debian, root)
    install_modules(debian, release, ROOT_MODULES + OTHER_MODULES, root)
    _install_tools(debian, root)
    _stub_unicode_tables(root)
    disk.copy_files(FILES / "root", root)
    disk.install_shell(root)

    disk.install(
        debian / "usr/lib/systemd/boot/efi/systemd-bootx64.efi", esp / "EFI/BOOT/BOOTX64.EFI"
    )
    disk.copy_files(FILES / "esp", esp)
    shutil.copy(kernel, esp / "vmlinuz")
    # Not compressed: an emulated CPU reads faster than it inflates.
    names = "".join(f"{path.relative_to(initramfs)}\n" for path in sorted(initramfs.rglob("*")))
    programs.run("cpio", "-o", "-H", "newc", "-O", esp / "initrd", stdin=names, cwd=initramfs)
    disk.assemble(LAYOUT, esp, root, output)


def install_busybox(debian: Path, root: Path) -> None:
    for folder in ("bin", "dev", "mnt", "proc", "root", "run", "sbin", "sys", "tmp", "var/tmp"):
        (root / folder).mkdir(parents=True)
    busybox = debian / "bin/busybox"
    disk.install(busybox, root / "bin/busybox")
    for applet in programs.run(str(busybox), "--list").split():
        if applet != "busybox":
            (root / "bin" / applet).symlink_to("busybox")
    for applet in ("init", "modprobe"):  # The kernel looks for these two in /sbin.
        (root / "sbin" / applet).symlink_to("../bin/busybox")


def install_modules(debian: Path, release: str, modules: Iterable[str], root: Path) -> None:
    plan = programs.run(
        "modprobe", "-C", "/dev/null", "-d", debian, "-S", release, "--show-depends", "-a", *modules
    )
    folder = Path("lib/modules") / release
    wanted = {Path(path) for path in re.findall(r"^insmod (\S+)", plan, re.MULTILINE)}
    for file in wanted | set((debian / folder).glob("modules.builtin*")):
        disk.install(file, root / file.relative_to(debian))
    disk.install(debian / folder / "modules.order", root / folder / "modules.order")
    programs.run("depmod", "-b", root, release)


def _install_tools(debian: Path, root: Path) -> None:
    """Copies each tool with the libraries that Debian's own loader finds for it."""
    libraries = [debian / prefix / "x86_64-linux-gnu" for prefix in ("lib", "usr/lib")]
    loader = libraries[0] / Path(LOADER).name
    library_path = ":".join(map(str, [*libraries, libraries[1] / "ceph"]))
    disk.install(loader, root / LOADER)
    for tool in TOOLS:
        program = next(
            path
            for folder in ("bin", "sbin", "usr/bin", "usr/sbin")
            if (path := debian / folder / tool).exists()
        )
        disk.install(program, root / "usr/bin" / tool)
        listing = programs.run(str(loader), "--library-path", library_path, "--list", program)
        for name, path in re.findall(r"^\s*([^/\s]+) => (\S+)", listing, re.MULTILINE):
            disk.install(Path(path), root / "lib" / name)


def _stub_unicode_tables(root: Path) -> None:
    """fio links 30 MiB of ICU data by way of Gluster and libxml2, and never reads them."""
    for library in root.glob("lib/libicudata.so.*"):
        source = f"const char icudt{library.suffix[1:]}_dat[64] = {{0}};"
        programs.run("cc", "-shared", "-nostdlib", "-xc", "-", "-o", library, stdin=source)

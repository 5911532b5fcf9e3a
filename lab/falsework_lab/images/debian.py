"""`debian`: Debian 12 as a cloud would offer it, with shim, GRUB, systemd, cloud-init and SSH."""

import shutil
from pathlib import Path

from falsework_lab import programs
from falsework_lab.images import disk
from falsework_lab.images.bootstrap import bootstrap

PACKAGES = (
    "cloud-guest-utils",
    "cloud-init",
    "dbus",
    "e2fsprogs",
    "efibootmgr",
    "fio",
    "grub-efi-amd64-signed",
    "iputils-ping",
    "linux-image-amd64",
    "netplan.io",
    "openssh-server",
    "shim-signed",
    "sudo",
    "systemd-sysv",
    "zstd",
)
# What no server needs, and every test would have to copy.
LEFT_OUT = (
    "/usr/share/doc/*",
    "/usr/share/locale/*",
    "/usr/share/man/*",
    "/lib/modules/*/kernel/sound/*",
    *(
        f"/lib/modules/*/kernel/drivers/{family}/*"
        for family in ("comedi", "gpu", "iio", "infiniband", "media", "net/wireless", "staging")
    ),
)
MASKED_UNITS = (
    "apt-daily-upgrade.timer",
    "apt-daily.timer",
    "dpkg-db-backup.timer",
    "e2scrub_all.timer",
    "e2scrub_reap.service",
    "fstrim.timer",
    "systemd-networkd-wait-online.service",
)
FILES = Path(__file__).with_name("debian-files")
LAYOUT = disk.Layout(name="debian", esp_mib=32, size_mib=1024)


def packages() -> Path:
    """The installed system, before it is configured."""
    left_out = (f"--dpkgopt=path-exclude={pattern}" for pattern in LEFT_OUT)
    return bootstrap("debian", PACKAGES, "--variant=apt", *left_out)


def build(archive: Path, output: Path) -> None:
    """Lays out the disk. Needs to be root, or to seem so."""
    root, esp = output.with_name("root"), output.with_name("esp")
    root.mkdir()
    programs.run("tar", "-xpf", archive, "--numeric-owner", "--exclude=./dev/*", "-C", root)
    _configure(root)
    _install_boot_loader(root, esp)
    disk.assemble(LAYOUT, esp, root, output)


def _configure(root: Path) -> None:
    disk.copy_files(FILES, root)
    disk.install_shell(root)
    for host_key in root.glob("etc/ssh/ssh_host_*"):
        host_key.unlink()
    # mmdebstrap copies these two from the machine that builds the image.
    (root / "etc/hostname").write_text("debian\n")
    (root / "etc/resolv.conf").write_text("")
    (root / "etc/default/locale").write_text("LANG=C.UTF-8\n")
    (root / "etc/machine-id").write_text("")
    (root / "etc/fstab").write_text(
        f"PARTUUID={LAYOUT.root_partition} / ext4 rw,errors=remount-ro 0 1\n"
        f"PARTUUID={LAYOUT.esp_partition} /boot/efi vfat umask=0077,nofail 0 0\n"
    )
    (root / "boot/efi").mkdir(exist_ok=True)

    units = root / "etc/systemd/system"
    for unit in MASKED_UNITS:
        (units / unit).symlink_to("/dev/null")
    (units / "multi-user.target.wants/lab-shell.service").symlink_to("../lab-shell.service")
    # Without these stamps, the first boot rebuilds caches that are already up to date.
    for stamp in ("etc/.updated", "var/.updated"):
        (root / stamp).touch()


def _install_boot_loader(root: Path, esp: Path) -> None:
    """Leaves what `grub-install --force-extra-removable` does, which itself needs a real disk."""
    shim = root / "usr/lib/shim"
    beside_shim = {
        "grubx64.efi": root / "usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed",
        "mmx64.efi": shim / "mmx64.efi.signed",
        "fbx64.efi": shim / "fbx64.efi.signed",
    }
    for folder, loader in (("debian", "shimx64.efi"), ("BOOT", "BOOTX64.EFI")):
        (esp / "EFI" / folder).mkdir(parents=True)
        for name, source in {loader: shim / "shimx64.efi.signed", **beside_shim}.items():
            shutil.copy(source, esp / "EFI" / folder / name)
    shutil.copy(shim / "BOOTX64.CSV", esp / "EFI/debian")
    (esp / "EFI/debian/grub.cfg").write_text(
        f"search.fs_uuid {LAYOUT.root_file_system} root\n"
        "set prefix=($root)/boot/grub\n"
        "configfile $prefix/grub.cfg\n"
    )
    (root / "boot/grub").mkdir(exist_ok=True)
    (root / "boot/grub/grub.cfg").write_text(
        "set timeout=0\n"
        "menuentry 'Debian GNU/Linux' {\n"
        f"  linux /vmlinuz root=PARTUUID={LAYOUT.root_partition} ro quiet console=ttyS0,115200\n"
        "  initrd /initrd.img\n"
        "}\n"
    )

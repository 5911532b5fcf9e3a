"""Kernels and an emulator from the Debian releases before and after the lab's own."""

import re
from pathlib import Path

from falsework_lab import cache, images, programs
from falsework_lab.images import disk, light, tiny
from falsework_lab.images.bootstrap import bootstrap
from outside.disks import RawDisk
from outside.tiny import ROOT, TOOL

OLDER, NEWER = "bullseye", "trixie"
ARGUMENTS = "console=ttyS0,115200 no_timer_check cryptomgr.notests"
LAYOUT = disk.Layout(name="kernels", esp_mib=40, size_mib=200)
UNUSED_MODULES = ("gpu", "iio", "infiniband", "media", "net", "sound", "staging", "usb")


def newer_qemu():
    return _unpacked(NEWER, "qemu-system-x86")


def two_kernels():
    """`tiny`, but started as a unified image of the newer kernel. /boot has the older one."""
    base = images.image("tiny")
    older, newer = (_unpacked(suite, "linux-image-amd64") for suite in (OLDER, NEWER))

    def make(output):
        esp, root, debian = (output.with_name(name) for name in ("esp", "root", "debian"))
        for folder in (esp / "EFI/BOOT", root / "boot", debian):
            folder.mkdir(parents=True)
        RawDisk(base).extract(ROOT, root)
        stub = "./usr/lib/systemd/boot/efi/linuxx64.efi.stub"
        programs.run("tar", "-xf", tiny.packages(), "-C", debian, "./bin/busybox", stub)
        programs.run("cc", "-static", "-s", TOOL, "-o", root / "bin/guest-tool")

        for part, file in _boot_files(older, debian, root).items():
            disk.install(file, root / "boot" / part)
        sections = {"cmdline": output.with_name("cmdline"), **_boot_files(newer, debian, root)}
        sections["cmdline"].write_text(f"{ARGUMENTS} quiet")
        _unify(debian / stub, sections, esp / "EFI/BOOT/BOOTX64.EFI")
        disk.assemble(LAYOUT, esp, root, output)

    inputs = [base.name, older.name, newer.name, Path(__file__), TOOL]
    return cache.cached("kernels.raw", inputs, make)


def _unpacked(suite, package):
    archive = bootstrap(package, [package], "--variant=extract", "--mode=chrootless", suite=suite)

    def make(folder):
        folder.mkdir()
        unused = ["./dev", *(f"*/kernel*/{name}" for name in UNUSED_MODULES)]
        options = ("--no-same-owner", *(f"--exclude={it}" for it in unused))
        programs.run("tar", "-xf", archive, *options, "-C", folder)
        if not (folder / "lib").exists():
            (folder / "lib").symlink_to("usr/lib")
        for modules in folder.glob("lib/modules/*"):
            programs.run("depmod", "-b", folder, modules.name)

    return cache.cached(package, [archive.name], make)


def _boot_files(packages, debian, root):
    """A kernel and its initramfs. Its KVM goes into the root."""
    (release,) = (folder.name for folder in packages.glob("lib/modules/*"))
    initramfs, initrd = (root.with_name(f"{release}.{kind}") for kind in ("files", "cpio"))
    tiny.install_busybox(debian, initramfs)
    tiny.install_modules(packages, release, ("ahci", "sd_mod", "ext4"), initramfs)
    for packed in list(initramfs.rglob("*.ko.xz")):
        programs.run("unxz", packed)
    programs.run("depmod", "-b", initramfs, release)
    disk.copy_files(tiny.FILES / "initramfs", initramfs)
    light.pack(initramfs, initrd)
    tiny.install_modules(packages, release, ("kvm_amd",), root)
    return {"linux": next(packages.rglob("vmlinuz*")), "initrd": initrd}


def _unify(stub, sections, output):
    headers = re.findall(r"^ *\d+ \S+ +(\w+) +(\w+)", programs.run("objdump", "-h", stub), re.M)
    end, options = max(int(size, 16) + int(start, 16) for size, start in headers), []
    for name, file in sections.items():
        start = -(-end // 4096) * 4096
        options += [f"--add-section=.{name}={file}", f"--change-section-vma=.{name}={start:#x}"]
        end = start + file.stat().st_size
    programs.run("objcopy", *options, stub, output)

"""An image that only a BIOS can boot."""

import shutil
from pathlib import Path

from falsework_lab import images, programs
from falsework_lab.images.tiny import LAYOUT

BOOT_CODE = Path("/usr/lib/syslinux/mbr/mbr.bin")
MENU = """DEFAULT tiny
LABEL tiny
LINUX /vmlinuz
INITRD /initrd
APPEND console=ttyS0,115200 quiet no_timer_check cryptomgr.notests
"""


def image(folder):
    """`tiny` on an MBR disk, with SYSLINUX in what was its EFI partition."""
    file = folder / "bios.raw"
    shutil.copyfile(images.image("tiny"), file)
    root_start = 1 + LAYOUT.esp_mib
    programs.run("sgdisk", "--zap", file)
    table = f"label: dos\n1MiB,{LAYOUT.esp_mib}MiB,0e,*\n{root_start}MiB,,83\n"
    programs.run("sfdisk", "--wipe-partitions=never", file, stdin=table)
    programs.run("dd", f"if={BOOT_CODE}", f"of={file}", "conv=notrunc")
    programs.run("mdeltree", "-i", f"{file}@@1M", "::EFI")
    programs.run("mcopy", "-i", f"{file}@@1M", "-", "::syslinux.cfg", stdin=MENU)
    programs.run("syslinux", "--install", f"--offset={1 << 20}", file)
    return file

"""Builds the CD that carries the VMM and its arguments."""

import subprocess
import tempfile
from pathlib import Path

import pycdlib

_MIB = 1 << 20
_FAT_SECTOR = 512


def build(vmm: Path, arguments: str, output: Path) -> None:
    """Writes an El Torito image that boots from an EFI system partition (UEFI 2.10, 13.3.2.1)."""
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        partition, staged = Path(scratch, "esp.img"), Path(scratch, "medium.iso")
        sectors = (vmm.stat().st_size // _MIB + 2) * _MIB // _FAT_SECTOR

        def mtools(command: str, *words: str, text: str = "") -> None:
            subprocess.run([command, "-i", partition, *words], input=text.encode(), check=True)

        mtools("mformat", "-C", "-T", str(sectors), "-h", "64", "-s", "32", "::")
        mtools("mmd", "::EFI", "::EFI/BOOT")
        mtools("mcopy", str(vmm), "::EFI/BOOT/BOOTX64.EFI")
        mtools("mcopy", "-", "::falsework.args", text=arguments)

        iso = pycdlib.PyCdlib()
        iso.new(vol_ident="FALSEWORK")
        iso.add_file(str(partition), "/ESP.IMG;1")
        iso.add_eltorito("/ESP.IMG;1", platform_id=0xEF, efi=True)
        iso.write(str(staged))
        iso.close()
        staged.replace(output)

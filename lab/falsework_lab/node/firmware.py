"""A BMC's boot override, applied through the node's UEFI variables.

The override becomes BootNext. So it beats whatever the guest did to BootOrder, leaves BootOrder
as the guest wrote it, and falls through to it when the chosen device does not boot.
"""

import shutil
import struct
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from virt.firmware.efi.bootentry import BootEntry
from virt.firmware.efi.devpath import DevicePath
from virt.firmware.efi.efivar import EfiVar
from virt.firmware.varstore.edk2 import Edk2VarStore

from falsework_lab.node import qemu
from falsework_lab.node.hardware import Node

BLANK_VARIABLES = Path("/usr/share/OVMF/OVMF_VARS_4M.fd")
OVERRIDE_ENTRY = 0x0BC0
# EDK II keeps a card's VLANs in a variable of this vendor's, named after the card's address.
VLAN_SETTINGS = "9e23d768-d2f3-4366-9fc3-3a7aba864374"

# Device path nodes, as (type, subtype): UEFI 2.10, section 10.3.
ACPI, PCI, END = (2, 1), (1, 1), (0x7F, 0xFF)
MAC, IPV4, URI = (3, 0x0B), (3, 0x0C), (3, 0x18)
SATA, NVME, PARTITION = (3, 0x12), (3, 0x17), (4, 1)
PCI_ROOT_BRIDGE = 0x0A0341D0
ETHERNET = 1


class Override(BaseModel, frozen=True):
    """The boot source override of a Redfish system, in Redfish's words."""

    target: Literal["None", "Pxe", "UefiHttp", "Cd", "Hdd"] = "None"
    enabled: Literal["Disabled", "Once", "Continuous"] = "Disabled"
    http_uri: str | None = None
    mode: Literal["UEFI", "Legacy"] = "UEFI"


def bios_order(override: Override) -> str | None:
    """In legacy mode the node runs SeaBIOS, which is given its boot order in QEMU's letters."""
    if override.mode == "UEFI":
        return None
    return "n" if (override.enabled != "Disabled" and override.target == "Pxe") else "cn"


def reset(node: Node) -> None:
    shutil.copyfile(BLANK_VARIABLES, node.uefi_variables)


def apply(node: Node, override: Override) -> None:
    """Must be called while the node is off."""
    store = Edk2VarStore(str(node.uefi_variables))
    variables = store.get_varlist()
    # Power may have gone before the firmware consumed the last override.
    if "BootNext" in variables and _numbers(variables["BootNext"]) == [OVERRIDE_ENTRY]:
        variables.delete("BootNext")

    if vlan := node.hardware.vlan:
        name = node.mac(0).replace(":", "").upper()
        variables[name] = EfiVar(name, VLAN_SETTINGS, data=struct.pack("<H", vlan))

    target = "None" if override.enabled == "Disabled" else override.target
    if target == "Hdd":
        if (entry := _first_disk_entry(variables)) is not None:
            variables.set_boot_next(entry)
    elif target != "None":
        path = DevicePath(_device_path(node, override))
        variables.set_boot_entry(OVERRIDE_ENTRY, f"BMC override: {target}", path)
        variables.set_boot_next(OVERRIDE_ENTRY)
    store.write_varstore(str(node.uefi_variables), variables)


def _first_disk_entry(variables: Any) -> int | None:
    """None before the first boot, when the firmware puts disks first by itself."""
    for number in _numbers(variables["BootOrder"]) if "BootOrder" in variables else ():
        if variable := variables.get(f"Boot{number:04X}"):
            path = BootEntry(variable.data).devicepath
            if any((part.devtype, part.subtype) in (SATA, NVME, PARTITION) for part in path):
                return number
    return None


def _numbers(variable: Any) -> list[int]:
    return [number for (number,) in struct.iter_unpack("<H", variable.data)]


def _device_path(node: Node, override: Override) -> bytes:
    slot = qemu.USB_SLOT if override.target == "Cd" else qemu.FIRST_NIC_SLOT
    parts = [(ACPI, struct.pack("<II", PCI_ROOT_BRIDGE, 0)), (PCI, bytes([0, slot]))]
    if override.target != "Cd":
        parts.append(
            (MAC, struct.pack("32sB", bytes.fromhex(node.mac(0).replace(":", "")), ETHERNET))
        )
        if override.target == "UefiHttp" or not node.hardware.ipxe_rom:
            parts.append((IPV4, bytes(23)))  # All zeros asks for DHCP.
        if override.target == "UefiHttp":
            parts.append((URI, (override.http_uri or "").encode()))
    parts.append((END, b""))
    return b"".join(struct.pack("<BBH", *kind, 4 + len(data)) + data for kind, data in parts)

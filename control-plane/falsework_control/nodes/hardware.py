"""What follows from a node's inventory: its root disk, and whether the VMM can run on it."""

from collections.abc import Mapping
from typing import Any

from django.utils import timezone

from falsework_control.nodes.documents import Cpu, Disk, Inventory, Nic
from falsework_control.nodes.models import Node
from falsework_control.nodes.states import NodeState

__all__ = ["Disk", "RootDiskError", "root_disk"]

SIZE_TOLERANCE = 0.01
"""A disk that is sold as 480 GB is a little larger."""

SMALLEST_DEFAULT_ROOT_BYTES = 4 << 30
"""Passes over the SD cards and virtual sticks that servers come with."""

DISKLESS_TAG = "diskless"
"""Says that a node needs no root disk. Any other that shows none is taken to be broken."""
AGENT_ONLY = "unknown"
"""The controller of a disk that only Ironic's agent has seen."""


class RootDiskError(Exception):
    """No one disk is the root disk."""


def inventory_of(node: Node) -> Inventory | None:
    return Inventory.model_validate(node.inventory) if node.inventory else None


def root_disk(node: Node) -> Disk:
    if (inventory := inventory_of(node)) is None:
        raise RootDiskError("The node has not been inspected.")
    # Which disk an adopted server's OS is on, only the hint can say.
    if node.state == NodeState.IN_USE and node.root_disk_identity and not node.runs_own_os:
        # Were the choice made afresh, a reinstall could land on the tenant's data disk.
        same = [disk for disk in inventory.disks if disk.identity == node.root_disk_identity]
        if not same:
            raise RootDiskError(f"The root disk {node.root_disk_identity} is missing.")
        return choose_root_disk(same, node.root_disk_hint)
    return choose_root_disk(inventory.disks, node.root_disk_hint)


def choose_root_disk(disks: list[Disk], hint: Mapping[str, Any]) -> Disk:
    if not disks:
        raise RootDiskError("The node has no disk.")
    if not hint:
        roomy = [disk for disk in disks if disk.size_bytes >= SMALLEST_DEFAULT_ROOT_BYTES]
        if roomy:
            return min(roomy, key=lambda disk: disk.size_bytes)
        return max(disks, key=lambda disk: disk.size_bytes)
    matches = [disk for disk in disks if _matches(disk, hint)]
    if len(matches) == 1:
        return matches[0]
    wanted = " ".join(f"{key}={value}" for key, value in hint.items())
    listed = ", ".join(f"{disk.identity} ({disk.size_bytes} bytes)" for disk in matches or disks)
    if matches:
        raise RootDiskError(f"The root-disk hint {wanted} is ambiguous: it matches {listed}.")
    raise RootDiskError(f"The root-disk hint {wanted} matches none of {listed}.")


def _matches(disk: Disk, hint: Mapping[str, Any]) -> bool:
    size = hint.get("size_bytes", disk.size_bytes)
    return bool(
        hint.get("serial", disk.serial).lower() == disk.serial.lower()
        and hint.get("wwn", disk.wwn) == disk.wwn
        and abs(size - disk.size_bytes) <= size * SIZE_TOLERANCE
    )


def why_no_vmm(inventory: Inventory, root: Disk | None, boot_mac: str) -> str:
    """Why the VMM cannot stream on this hardware, or nothing."""
    boot_nic = next((nic for nic in inventory.nics if nic.mac == boot_mac), None)
    reasons = [
        inventory.cpu.unsupported,
        root and root.unsupported,
        boot_nic.unsupported if boot_nic else f"firmware has no driver for the NIC {boot_mac}",
        len(inventory.nics) == 1 and "the VMM needs a NIC to itself, and the node has only one",
    ]
    return "; ".join(dict.fromkeys(reason.rstrip(".") for reason in reasons if reason))


def record_inventory(node: Node, found: Inventory) -> None:
    """Stores an inventory. The caller holds the node's row lock."""
    if found.unreadable_controllers:
        found = found.model_copy(update={"disks": found.disks + hidden_from_firmware(node, found)})
    exposed = [*node.exposed_disks, *(disk.identity for disk in found.disks)]
    node.inventory = found.model_dump()
    node.update(
        inventory=node.inventory,
        inspected_at=timezone.now(),
        cpu_count=found.cpu.count,
        memory_bytes=found.memory_bytes,
        exposed_disks=list(dict.fromkeys(exposed)) if node.needs_erase else [],
        **_derived(node),
    )


def hidden_from_firmware(node: Node, found: Inventory) -> list[Disk]:
    """The disks that Ironic's agent has seen, and that the pre-boot stage has not found."""
    known = inventory.disks if (inventory := inventory_of(node)) else []
    seen = {disk.identity for disk in found.disks}
    return [disk for disk in known if disk.controller == AGENT_ONLY and disk.identity not in seen]


def derive(node: Node) -> None:
    """Brings up to date what follows from the inventory, the hint and the boot NIC."""
    node.update(**_derived(node))


def _derived(node: Node) -> dict[str, Any]:
    if (inventory := inventory_of(node)) is None:
        return {"macs": [node.mac]}
    try:
        root = root_disk(node)
    except RootDiskError:
        root = None
    kept = node.root_disk_identity if node.state == NodeState.IN_USE else ""
    return {
        "macs": list(dict.fromkeys([*(nic.mac for nic in inventory.nics), node.mac])),
        "root_disk_identity": root.identity if root else kept,
        "root_disk_bytes": root.size_bytes if root else 0,
        "vmm_unsupported": why_no_vmm(inventory, root, node.mac),
    }


def why_agent(found: Inventory) -> str:
    """Why the pre-boot stage may not have seen every disk, or nothing."""
    if found.unreadable_controllers:
        return f"Firmware has no driver for {', '.join(found.unreadable_controllers)}."
    return "" if found.disks else "Firmware shows no disk."


def hidden_from_agent(node: Node, seen: list[Disk]) -> set[str]:
    """The exposed disks that are not among those that Ironic's agent sees."""
    identities = {disk.identity.lower() for disk in seen}
    missed = {identity for identity in node.exposed_disks if identity.lower() not in identities}
    # Firmware's path means nothing to Linux, so a disk with no serial number is known by its size.
    known = inventory.disks if (inventory := inventory_of(node)) else []
    serials = {identity.lower() for identity in node.exposed_disks}
    sizes = [disk.size_bytes for disk in seen if disk.serial.lower() not in serials]
    for disk in known:
        is_nameless = not disk.serial and disk.controller != AGENT_ONLY
        if is_nameless and disk.identity in missed and disk.size_bytes in sizes:
            sizes.remove(disk.size_bytes)
            missed.remove(disk.identity)
    return missed


def from_agent(report: Mapping[str, Any], preboot: Inventory | None, reason: str) -> Inventory:
    """Converts the inventory of Ironic's agent, keeping the pre-boot stage's verdicts."""
    unjudged = "firmware has no driver for the disk's controller" if preboot else reason
    judged = {disk.serial: disk for disk in preboot.disks if disk.serial} if preboot else {}
    disks = [
        judged.get(disk.get("serial") or "")
        or Disk(
            path=disk.get("by_path") or disk["name"],
            model=disk.get("model") or "",
            serial=disk.get("serial") or "",
            wwn=(disk.get("wwn") or "").lower(),
            size_bytes=disk["size"],
            sector_size=disk.get("logical_sectors") or 512,
            controller=AGENT_ONLY,
            unsupported=unjudged,
        )
        for disk in report["disks"]
    ]
    nics = {nic.mac: nic for nic in preboot.nics} if preboot else {}
    for nic in report["interfaces"]:
        mac = (nic.get("mac_address") or "").lower()
        if len(mac) == len("00:00:00:00:00:00") and mac not in nics:
            model = ":".join((nic.get(k) or "").removeprefix("0x") for k in ("vendor", "product"))
            unsupported = "firmware has no driver for the NIC" if preboot else reason
            nics[mac] = Nic(mac=mac, model=model, unsupported=unsupported)
    if preboot:
        return preboot.model_copy(update={"disks": disks, "nics": list(nics.values())})
    cpu, memory = report["cpu"], report["memory"]
    return Inventory(
        vmm_version="",
        cpu=Cpu(model=cpu.get("model_name") or "", count=cpu["count"], unsupported=reason),
        memory_bytes=(memory.get("physical_mb") or 0) << 20 or memory["total"],
        tpm=False,
        disks=disks,
        nics=list(nics.values()),
    )

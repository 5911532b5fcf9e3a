"""Power-on to Debian's login prompt: streamed onto a blank disk, and from a full disk.

Both are first boots of one node, with the same config drive. The streamed one includes network
boot, DHCP and the VMM's start. The other goes from firmware straight to shim.
"""

import json
import statistics
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from falsework_lab import images, programs
from falsework_lab.lab import BOOT_TIMEOUT, Lab
from falsework_lab.node import firmware
from falsework_lab.node.hardware import Hardware, Node
from falsework_lab.shell import Shell
from falsework_lab.waiting import wait_for

ROUNDS = 3
PROMPT = b" login: "
ESP_OFFSET = "1M"


@dataclass(frozen=True)
class Boot:
    seconds: float
    guest_memory_kib: int


def measure() -> dict[str, Any]:
    image = images.image("debian")
    pairs, reported_bytes = [], 0
    with Lab.temporary() as lab:
        lab.falsework("image", "import", image, "--name", "debian")
        for _ in range(ROUNDS):
            node = lab.rack(Hardware())
            lab.enrol(node)
            lab.falsework("instance", "create", node.name, "--image", "debian", "--node", node.name)
            streamed = _watch(lab, node, "streamed", log_offset=0)
            reported_bytes = lab.instance(node.name)["progress"]["vmm_memory_bytes"]
            pairs.append((streamed, _boot_plainly(lab, node, image)))
            lab.centre.power(node.name, "unplug")
            node.disk_file().unlink()

    missing_kib = max(plain.guest_memory_kib - ours.guest_memory_kib for ours, plain in pairs)
    ready, plain = (
        statistics.median(boot.seconds for boot in boots) for boots in zip(*pairs, strict=True)
    )
    return {
        "figures": {
            "ready_vs_plain_boot": round(ready / plain, 3),
            # What the VMM says it took, or what the guest misses, whichever is more.
            "vmm_memory_mib": round(max(reported_bytes / 2**20, missing_kib / 2**10), 1),
            "ready_seconds": round(ready, 1),
            "plain_boot_seconds": round(plain, 1),
        },
        "rounds": [{"streamed": asdict(ours), "plain": asdict(plain)} for ours, plain in pairs],
    }


def _watch(lab: Lab, node: Node, label: str, log_offset: int) -> Boot:
    def prompted() -> bool:
        return PROMPT in node.serial_log.read_bytes()[log_offset:]

    wait_for("Debian's login prompt", prompted, BOOT_TIMEOUT, interval=0.1)
    seconds = time.monotonic() - (lab.centre.powered_on_at(node.name) or 0)
    print(f"{label}: {seconds:.1f} s", file=sys.stderr)
    meminfo = Shell(node.shell_socket).capture("grep MemTotal /proc/meminfo", BOOT_TIMEOUT)
    return Boot(seconds, guest_memory_kib=int(meminfo.stdout.split()[1]))


def _boot_plainly(lab: Lab, node: Node, image: Path) -> Boot:
    """Puts the untouched image on the node's disk, and keeps the config drive that is there."""
    disk = node.disk_file()
    lab.falsework("instance", "wait", node.name, "--until", "bare-metal")
    lab.centre.power(node.name, "off")
    drive = json.loads(programs.run("sfdisk", "--json", disk))["partitiontable"]["partitions"][-1]

    programs.run("dd", f"if={image}", f"of={disk}", "bs=4M", "conv=notrunc,fsync")
    programs.run(
        "sgdisk", "--move-second-header", f"--new=0:{drive['start']}:+{drive['size']}", disk
    )
    # Else shim's fallback runs first, which an installed system would not need.
    programs.run("mdel", "-i", f"{disk}@@{ESP_OFFSET}", "::EFI/BOOT/fbx64.efi")
    firmware.reset(node)

    log_offset = node.serial_log.stat().st_size
    lab.centre.power(node.name, "on")
    return _watch(lab, node, "plain", log_offset)

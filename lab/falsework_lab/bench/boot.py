"""The time to Debian's login prompt: streamed onto a blank disk, and from a full disk.

All are first boots, on like nodes. One boot goes first, to record the image's profile. Each round
then has four: streamed from power-on, with network boot, DHCP and the VMM's start; from a full
disk; from standby, timed from the request; and streamed from an image with ten times the data.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

from falsework_lab import images, programs
from falsework_lab.bench import _logins
from falsework_lab.bench._padding import data_mib, pad
from falsework_lab.bench._rounds import medians
from falsework_lab.lab import BOOT_TIMEOUT, Lab
from falsework_lab.node import firmware
from falsework_lab.node.hardware import GIB, MIB, Disk, Hardware, Node
from falsework_lab.shell import Shell
from falsework_lab.waiting import wait_for

HARDWARE = Hardware(disks=(Disk(size_bytes=16 * GIB),))
ESP_OFFSET = "1M"
# The second inherits the profile of the first.
USUAL, TENFOLD = "debian@1", "debian@2"


def measure(rounds: int = 3) -> dict[str, Any]:
    image = images.image("debian")
    with Lab.temporary() as lab:
        lab.falsework("image", "import", image, "--name", "debian")
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            pad(image, padded := Path(folder, "tenfold"), 9 * data_mib(image))
            lab.falsework("image", "import", padded, "--name", "debian")

        first = _add_node(lab)
        unprofiled = _stream(lab, first, USUAL)[1]
        reported_bytes = lab.instance(first.name)["progress"]["vmm_memory_bytes"]
        memory_kib = _guest_memory_kib(first)
        _logins.wait_until(lab, first, "bare-metal")
        lab.centre.power(first.name, "off")
        table = json.loads(programs.run("sfdisk", "--json", first.disk_file()))["partitiontable"]

        results = []
        for _ in range(rounds):
            power_on, ready = _stream(lab, node := _add_node(lab), USUAL)
            ready_mib = _fetched_mib(lab, node)
            _logins.scrap(lab, node)
            plain = _boot_plainly(lab, first, image, config_drive=table["partitions"][-1])
            missing_kib = _guest_memory_kib(first) - memory_kib
            lab.centre.power(first.name, "off")
            standby = _claim(lab, _add_node(lab))
            tenfold = _stream(lab, node := _add_node(lab), TENFOLD)[1]
            tenfold_mib = _fetched_mib(lab, node)
            _logins.scrap(lab, node)
            results.append(
                {
                    "ready_vs_plain_boot": ready / plain,
                    "standby_vs_plain_boot": standby / plain,
                    "ready_growth_10x": tenfold / ready,
                    "unprofiled_vs_plain_boot": unprofiled / plain,
                    # What the VMM says it took, or what the guest misses, whichever is more.
                    "vmm_memory_mib": max(reported_bytes, missing_kib << 10) / MIB,
                    "power_on_seconds": power_on,
                    "ready_seconds": ready,
                    "plain_boot_seconds": plain,
                    "standby_seconds": standby,
                    "tenfold_seconds": tenfold,
                    "ready_fetched_mib": ready_mib,
                    "tenfold_fetched_mib": tenfold_mib,
                }
            )
    return medians(results)


def _add_node(lab: Lab) -> Node:
    node = lab.rack(HARDWARE)
    lab.enrol(node, tags=[node.name])
    return node


def _stream(lab: Lab, node: Node, image: str) -> tuple[float, float]:
    """The seconds from the request to power-on, and from there to the prompt."""
    requested_at = _logins.request(lab, node, image)
    on_at = _logins.powered_on_at(lab, node)
    return on_at - requested_at, _logins.wait(node, image, on_at)


def _fetched_mib(lab: Lab, node: Node) -> float:
    progress = lab.instance(node.name)["progress"]
    return float(progress["demand_bytes"] + progress["background_bytes"]) / MIB


def _claim(lab: Lab, node: Node) -> float:
    def stands_by() -> bool:
        return bool(lab.api.get("nodes", node.name)["standby"] == "ready")

    lab.falsework("flavor", "create", node.name, "--node-tag", node.name, "--standby", "1")
    wait_for("standby", stands_by, BOOT_TIMEOUT, interval=1)
    seconds = _logins.wait(node, "standby", _logins.request(lab, node, USUAL))
    _logins.scrap(lab, node)
    return seconds


def _guest_memory_kib(node: Node) -> int:
    meminfo = Shell(node.shell_socket).capture("grep MemTotal /proc/meminfo", BOOT_TIMEOUT)
    return int(meminfo.stdout.split()[1])


def _boot_plainly(lab: Lab, node: Node, image: Path, config_drive: dict[str, int]) -> float:
    """Puts the untouched image on the node's disk, and keeps the config drive that is there."""
    disk, place = node.disk_file(), f"{config_drive['start']}:+{config_drive['size']}"
    programs.run("dd", f"if={image}", f"of={disk}", "bs=4M", "conv=notrunc,fsync")
    programs.run("sgdisk", "--move-second-header", f"--new=0:{place}", disk)
    # Else shim's fallback runs first, which an installed system would not need.
    programs.run("mdel", "-i", f"{disk}@@{ESP_OFFSET}", "::EFI/BOOT/fbx64.efi")
    firmware.reset(node)

    log_offset = node.serial_log.stat().st_size
    lab.centre.power(node.name, "on")
    return _logins.wait(node, "plain", _logins.powered_on_at(lab, node), log_offset)

"""What the VMM costs a guest that reads filled blocks, and that it costs nothing once it has left.

Two like nodes run `tiny`: one under the VMM with its fill held back, and one on bare metal after
its fill. They take turns, so that each pair of runs meets the same host.
"""

import json
import statistics
import sys
from typing import Any

from falsework_lab import images
from falsework_lab.errors import LabError
from falsework_lab.lab import BOOT_TIMEOUT, Lab
from falsework_lab.node import exits
from falsework_lab.node.hardware import MIB, Controller, Disk, Hardware, Node

IMAGE = "tiny"
PAIRS = 11
DEVICES: dict[Controller, str] = {"ahci": "/dev/sda", "nvme": "/dev/nvme0n1"}
FIO = (
    "fio --name=it --rw=read --bs=1M --offset=2M --size=64M --direct=1 --ioengine=libaio"
    " --iodepth=8 --output-format=json"
)
TIMED = "--time_based --runtime=1"
WATCH_SECONDS = 3


def measure() -> dict[str, Any]:
    pairs, exits_under, exits_after = {}, 0, 0
    with Lab.temporary() as lab:
        lab.falsework("image", "import", images.image(IMAGE), "--name", IMAGE)
        for controller, device in DEVICES.items():
            bare = _deploy(lab, controller, "bare-metal")
            held = _deploy(lab, controller, "running", "--fill-rate", "1K")
            for node in (held, bare):
                _read(lab, node, device, "")
            pairs[controller] = [
                (_read(lab, held, device, TIMED), _read(lab, bare, device, TIMED))
                for _ in range(PAIRS)
            ]
            if lab.instance(held.name)["phase"] != "streaming":
                raise LabError("The VMM left before it had been measured.")
            exits_under += exits.count(held, WATCH_SECONDS)
            exits_after += exits.count(bare, WATCH_SECONDS)
            for node in (held, bare):
                lab.centre.power(node.name, "unplug")

    if not exits_under:
        raise LabError("This QEMU does not log exits, so a count of none would mean nothing.")
    ratios = {
        controller: round(statistics.median(under / bare for under, bare in rates), 2)
        for controller, rates in pairs.items()
    }
    return {
        "figures": {
            "filled_io_ratio": ratios["ahci"],
            "nvme_filled_io_ratio": ratios["nvme"],
            "exits_after": exits_after,
        },
        "exits_under_the_vmm": exits_under,
        "mib_per_second": pairs,
    }


def _deploy(lab: Lab, controller: Controller, goal: str, *options: str) -> Node:
    disk = Disk(size_bytes=256 * MIB, controller=controller)
    node = lab.rack(Hardware(memory_mib=512, disks=(disk,)))
    lab.enrol(node)
    lab.falsework("instance", "create", node.name, "--image", IMAGE, "--node", node.name, *options)
    lab.wait_until("instance", node.name, goal)
    return node


def _read(lab: Lab, node: Node, device: str, options: str) -> float:
    result = lab.shell(node.name).capture(f"{FIO} --filename={device} {options}", BOOT_TIMEOUT)
    if result.status:
        raise LabError(f"fio failed: {result.stderr.decode(errors='replace')}")
    (job,) = json.loads(result.stdout[result.stdout.index(b"{") :])["jobs"]
    rate = round(float(job["read"]["bw_bytes"]) / MIB, 1)
    print(f"{node.name} {device}: {rate} MiB/s", file=sys.stderr)
    return rate

"""The background copy beneath an idle guest on a 100 Mbit link, and a reinstall by difference.

The image is `tiny` with a partition of incompressible data. Each round streams it onto a new node,
and reinstalls that with a version in which a twentieth of the chunks differ.
"""

import json
import random
import shutil
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

from falsework_lab import images, programs
from falsework_lab.bench._padding import CHUNK_BYTES, MIB, pad
from falsework_lab.bench._rounds import medians
from falsework_lab.lab import BOOT_TIMEOUT, Lab
from falsework_lab.node.hardware import Disk, Hardware, Node
from falsework_lab.shell import Shell
from falsework_lab.waiting import wait_for

BITS_PER_SECOND, PAYLOAD_MIB = 100_000_000, 400
HARDWARE = Hardware(memory_mib=512, disks=(Disk(size_bytes=1024 * MIB),))


def measure(rounds: int = 3) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, Lab.temporary() as lab:
        first, second = Path(folder, "first"), Path(folder, "second")
        payload = pad(images.image("tiny"), first, PAYLOAD_MIB)
        _alter(first, second, payload)
        for file in (first, second):
            lab.falsework("image", "import", file, "--name", file.name)
            lab.api.patch("images", file.name, json={"visibility": "public"})
        results = []
        for _ in range(rounds):
            node = lab.rack(HARDWARE, BITS_PER_SECOND)
            lab.enrol(node)
            results.append(_copy(lab, node, payload) | _reinstall(lab, node, second))
            print(results[-1], file=sys.stderr)
            lab.centre.power(node.name, "unplug")
    return medians(results)


def _alter(image: Path, output: Path, payload: range) -> None:
    shutil.copy(image, output)
    dice = random.Random(1)
    with output.open("r+b") as file:
        for offset in dice.sample(payload[::CHUNK_BYTES], payload.stop // CHUNK_BYTES // 20):
            file.seek(offset)
            file.write(dice.randbytes(CHUNK_BYTES))


def _copy(lab: Lab, node: Node, payload: range) -> dict[str, float]:
    """Timed by two of the VMM's reports, which both fall within the incompressible part."""
    words = ("--image", "first", "--node", node.name, "--fill-rate", "64K")
    lab.falsework("instance", "create", node.name, *words)
    Shell(node.shell_socket).capture("true", BOOT_TIMEOUT)
    lab.api.patch("instances", node.name, json={"fill_bytes_per_second": None})

    def report_past(share: float) -> tuple[float, int]:
        def look() -> Any:
            progress = lab.api.get("instances", node.name)["progress"]
            return progress["filled_bytes"] >= payload.start + share * len(payload) and progress

        progress = wait_for("the copy", look, BOOT_TIMEOUT, interval=1)
        moment = datetime.fromisoformat(progress["reported_at"]).timestamp()
        return moment, progress["background_bytes"]

    (began, before), (ended, after) = report_past(0.05), report_past(0.85)
    lab.wait_until("instance", node.name, "bare-metal")
    return {"link_use": (after - before) * 8 / (ended - began) / BITS_PER_SECOND}


def _reinstall(lab: Lab, node: Node, image: Path) -> dict[str, float]:
    """All that the node is sent counts, its network boot too."""
    lab.centre.power(node.name, "off")
    with image.open("rb") as new, node.disk_file().open("rb") as old:
        chunks = iter(lambda: new.read(CHUNK_BYTES), b"")
        pairs = ((chunk, old.read(CHUNK_BYTES)) for chunk in chunks)
        # A hole that differs is zeroed, and is never sent.
        differing = CHUNK_BYTES * sum(ours != theirs and any(ours) for ours, theirs in pairs)
    before = _sent_bytes(lab, node)
    lab.api.post("instances", node.name, "reinstall", json={"image": image.name})
    lab.wait_until("instance", node.name, "bare-metal")
    sent = _sent_bytes(lab, node) - before
    return {"reinstall_bytes": sent / differing, "differing_mib": differing / MIB}


def _sent_bytes(lab: Lab, node: Node) -> int:
    (tap,) = json.loads(
        programs.run(*lab.inside("ip", "-json", "-stats", "link", "show", node.tap(0)))
    )
    return int(tap["stats64"]["tx"]["bytes"])

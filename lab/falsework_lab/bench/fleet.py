"""A hundred nodes fill their disks from one image, through one capped link.

Each is the VMM's own client and disk logic as a host process. Its guest idles but for a few reads
of chunks that it lacks. One node alone gives the copy's time, and the latency to compare with.
"""

import filecmp
import json
import random
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from falsework_lab import programs
from falsework_lab.bench import _namespace
from falsework_lab.bench._rack import server as rack
from falsework_lab.bench._rounds import medians
from falsework_lab.errors import LabError

MIB, SECTOR = 1 << 20, 512
NODES, IMAGE_BYTES, DISK_BYTES = 100, 64 * MIB, 68 * MIB
BITS_PER_SECOND, LOSS_PERCENT = 20_000_000, 1
READS = 200
"""In all, whether one node makes them or a hundred."""
ROUNDS, DEADLINE_SECONDS = 3, 600


@dataclass(frozen=True)
class Run:
    sent_bytes: int
    seconds: float
    p99_seconds: float
    reads: int
    idle_share: float


def measure() -> dict[str, Any]:
    return _namespace.measure(__name__)


def _measure_in_namespace(folder: Path) -> dict[str, Any]:
    dice = random.Random(0)
    image = dice.randbytes(IMAGE_BYTES)
    (folder / "image").write_bytes(image)
    rack.wire(NODES, BITS_PER_SECOND, LOSS_PERCENT)
    rounds = []
    for _ in range(ROUNDS):
        copy_seconds = IMAGE_BYTES * 8 / BITS_PER_SECOND
        alone = _fill(folder, [0], dice, reading_seconds=copy_seconds * 0.8)
        starts = sorted(dice.uniform(0, alone.seconds / 2) for _ in range(NODES))
        many = _fill(folder, starts, dice, reading_seconds=alone.seconds * 0.8)
        rounds.append(
            {
                "wire_bytes_vs_image": many.sent_bytes / IMAGE_BYTES,
                "demand_p99_growth": many.p99_seconds / alone.p99_seconds,
                "alone_p99_ms": alone.p99_seconds * 1000,
                "fleet_p99_ms": many.p99_seconds * 1000,
                "alone_seconds": alone.seconds,
                "fleet_seconds": many.seconds,
                "fleet_reads": many.reads,
                "host_idle_share": many.idle_share,
            }
        )
        print(rounds[-1], file=sys.stderr)
    return medians(rounds)


def _fill(folder: Path, starts: list[float], dice: random.Random, reading_seconds: float) -> Run:
    with rack.serving(folder, (folder / "image").read_bytes(), len(starts)) as server:
        (folder / "orders").write_text(json.dumps(_orders(server.root)))
        sent, ticks, began, nodes = server.sent_bytes(), _ticks(), time.monotonic(), []
        for number, start in enumerate(starts):
            time.sleep(max(0, began + start - time.monotonic()))
            reads = sorted(dice.uniform(0, reading_seconds) for _ in range(READS // len(starts)))
            nodes.append(_start(folder, server, number, reads))
        outputs = [node.communicate(timeout=DEADLINE_SECONDS)[0] for node in nodes]
        seconds, sent = time.monotonic() - began, server.sent_bytes() - sent
        idle, total = (now - then for now, then in zip(_ticks(), ticks, strict=True))
    for number, node in enumerate(nodes):
        disk = folder / f"disk{number}"
        with disk.open("r+b") as file:
            file.truncate(IMAGE_BYTES)
        if node.returncode or not filecmp.cmp(disk, folder / "image", shallow=False):
            raise LabError(f"Node {number} did not end with the image on its disk.")
        disk.unlink()
    waits = [wait for output in outputs for wait in json.loads(output)["waits"]]
    p99 = statistics.quantiles(waits, n=100, method="inclusive")[-1]
    return Run(sent, seconds, p99, len(waits), idle / total)


def _start(
    folder: Path, server: rack.Server, number: int, reads: list[float]
) -> subprocess.Popen[bytes]:
    with (disk := folder / f"disk{number}").open("wb") as file:
        file.truncate(DISK_BYTES)
    options = {
        "interface": rack.interface(number),
        "key": server.public_key,
        "token": rack.token(number).hex(),
        "orders": folder / "orders",
        "reads": ",".join(map(str, reads)),
    }
    words = (f"--{name}={value}" for name, value in options.items())
    command = [programs.find("falsework-fleet-node"), *words, str(disk)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def _orders(root: str) -> dict[str, Any]:
    return {
        "version": 1,
        "deployment": "00" * 16,
        "fresh": True,
        "filled": False,
        "disk": {"serial": "", "path": "", "size_bytes": DISK_BYTES, "sector_size": SECTOR},
        "zeroed": True,
        "root": root,
        "image_bytes": IMAGE_BYTES,
        "state": {"offset": IMAGE_BYTES + MIB, "length": 2 * MIB},
        "withheld": [{"offset": 0, "length": 34 * SECTOR}],
        "overlay": [],
    }


def _ticks() -> tuple[int, int]:
    """The host's idle time, and all its time."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


if __name__ == "__main__":
    _namespace.main(_measure_in_namespace)

"""A hundred nodes fill their disks from one image, through one capped link.

Each is the VMM's own client and disk logic as a host process. Its guest idles but for a few reads
of chunks that it lacks. One node alone gives the copy's time, and the latency to compare with.
"""

import filecmp
import json
import os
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
NODES, SPARE_BYTES = 100, 4 * MIB
BITS_PER_SECOND, LOSS_PERCENT = 20_000_000, 1
READS = 200
"""In all, whether one node makes them or a hundred."""
DEADLINE_SECONDS = 600


@dataclass(frozen=True)
class Run:
    sent_bytes: int
    seconds: float
    median_seconds: float
    p99_seconds: float
    reads: int
    cpu_share: float


def measure(mib: int = 128, rounds: int = 3) -> dict[str, Any]:
    """Each node's disk is a file of the image's `mib`."""
    return _namespace.measure(__name__, mib * MIB, rounds)


def _measure_in_namespace(folder: Path, image_bytes: int, rounds: int) -> dict[str, Any]:
    dice = random.Random(0)
    image = dice.randbytes(image_bytes)
    (folder / "image").write_bytes(image)
    rack.wire(NODES, BITS_PER_SECOND, LOSS_PERCENT)
    results = []
    for _ in range(rounds):
        copy_seconds = image_bytes * 8 / BITS_PER_SECOND
        alone = _fill(folder, [0], dice, reading_seconds=copy_seconds * 0.8)
        starts = sorted(dice.uniform(0, alone.seconds / 2) for _ in range(NODES))
        many = _fill(folder, starts, dice, reading_seconds=alone.seconds * 0.8)
        results.append(
            {
                "wire_bytes_vs_image": many.sent_bytes / image_bytes,
                "demand_p99_growth": many.p99_seconds / alone.p99_seconds,
                "alone_p99_ms": alone.p99_seconds * 1000,
                "fleet_p99_ms": many.p99_seconds * 1000,
                "alone_median_ms": alone.median_seconds * 1000,
                "fleet_median_ms": many.median_seconds * 1000,
                "alone_seconds": alone.seconds,
                "fleet_seconds": many.seconds,
                "fleet_reads": many.reads,
                "cpu_share": many.cpu_share,
            }
        )
        print(results[-1], file=sys.stderr)
    return medians(results)


def _fill(folder: Path, starts: list[float], dice: random.Random, reading_seconds: float) -> Run:
    used, image = _namespace.cpu_seconds(), (folder / "image").read_bytes()
    with rack.serving(folder, image, len(starts)) as server:
        (folder / "orders").write_text(json.dumps(_orders(server.root, len(image))))
        sent, began, nodes = server.sent_bytes(), time.monotonic(), []
        for number, start in enumerate(starts):
            time.sleep(max(0, began + start - time.monotonic()))
            reads = sorted(dice.uniform(0, reading_seconds) for _ in range(READS // len(starts)))
            nodes.append(_start(folder, server, number, reads))
        outputs = [node.communicate(timeout=DEADLINE_SECONDS)[0] for node in nodes]
        seconds, sent = time.monotonic() - began, server.sent_bytes() - sent
    cpu_share = (_namespace.cpu_seconds() - used) / seconds / len(os.sched_getaffinity(0))
    for number, node in enumerate(nodes):
        disk = folder / f"disk{number}"
        with disk.open("r+b") as file:
            file.truncate(len(image))
        if node.returncode or not filecmp.cmp(disk, folder / "image", shallow=False):
            raise LabError(f"Node {number} did not end with the image on its disk.")
        disk.unlink()
    waits = [wait for output in outputs for wait in json.loads(output)["waits"]]
    p99 = statistics.quantiles(waits, n=100, method="inclusive")[-1]
    return Run(sent, seconds, statistics.median(waits), p99, len(waits), cpu_share)


def _start(
    folder: Path, server: rack.Server, number: int, reads: list[float]
) -> subprocess.Popen[bytes]:
    with (disk := folder / f"disk{number}").open("wb") as file:
        file.truncate((folder / "image").stat().st_size + SPARE_BYTES)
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


def _orders(root: str, image_bytes: int) -> dict[str, Any]:
    return {
        "version": 1,
        "deployment": "00" * 16,
        "fresh": True,
        "filled": False,
        "disk": {
            "serial": "",
            "path": "",
            "size_bytes": image_bytes + SPARE_BYTES,
            "sector_size": SECTOR,
        },
        "zeroed": True,
        "root": root,
        "image_bytes": image_bytes,
        "state": {"offset": image_bytes + MIB, "length": 2 * MIB},
        "withheld": [{"offset": 0, "length": 34 * SECTOR}],
        "overlay": [],
    }


if __name__ == "__main__":
    _namespace.main(_measure_in_namespace)

"""Bytes served for each CPU second of the server's, by `falsework-aoe serve` and by vblade."""

import os
import random
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from falsework_lab import programs
from falsework_lab.bench import _namespace
from falsework_lab.bench._aoe_client import SHELF, SLOT, Client
from falsework_lab.bench._rounds import medians

MIB = 1 << 20
FILE_BYTES = 128 * MIB
# Each MTU, and how often the file is read in one run.
PASSES = {1500: 1, 9000: 6}
ROUNDS = 3
# A real client is on another machine, so this one keeps off the server's cores.
CORES = sorted(os.sched_getaffinity(0))
CLIENT_CORES, SERVER_CORES = CORES[:1], CORES[1:] or CORES


def measure() -> dict[str, Any]:
    return _namespace.measure(__name__)


def _measure_in_namespace(folder: Path) -> dict[str, Any]:
    file, content = folder / "disk.raw", random.Random(0).randbytes(FILE_BYTES)
    file.write_bytes(content)
    shelf, slot = str(SHELF), str(SLOT)
    servers = {
        "falsework": (
            *(programs.find("falsework-aoe"), "serve", "--interface", "server"),
            *("--shelf", shelf, "--slot", slot, str(file)),
        ),
        "vblade": (programs.find("vblade"), "-b", "256", shelf, slot, "server", str(file)),
    }
    programs.run("ip", "link", "add", "server", "type", "veth", "peer", "name", "client")
    figures = {}
    ratios: list[list[float]] = []
    for mtu in PASSES:
        for interface in ("server", "client"):
            programs.run("ip", "link", "set", interface, "mtu", mtu, "up")
        for order in ("sequential", "random"):
            print(f"Reading in {order} order at MTU {mtu}", file=sys.stderr)
            case = f"mtu_{mtu}" if order == "sequential" else f"mtu_{mtu}_random"
            runs: dict[str, list[tuple[float, float]]] = {name: [] for name in servers}
            for _ in range(ROUNDS):
                for name, command in servers.items():
                    runs[name].append(_run(command, content, mtu, shuffle=order == "random"))
            for name, results in runs.items():
                per_cpu_second, per_second = map(statistics.median, zip(*results, strict=True))
                figures[f"{name}_mib_per_cpu_second_{case}"] = round(per_cpu_second, 1)
                figures[f"{name}_mib_per_second_{case}"] = round(per_second, 1)
            ours, theirs = (figures[f"{name}_mib_per_cpu_second_{case}"] for name in servers)
            figures[f"aoe_vs_vblade_{case}"] = round(ours / theirs, 2)
            if order == "sequential":
                ratios.append(
                    [mine[0] / peer[0] for mine, peer in zip(*runs.values(), strict=True)]
                )
    result = medians([{"aoe_vs_vblade": min(each)} for each in zip(*ratios, strict=True)])
    result["figures"] |= figures
    return result


def _run(command: Sequence[str], content: bytes, mtu: int, *, shuffle: bool) -> tuple[float, float]:
    """MiB for each CPU second of the server's whole life, and for each second of reading."""
    before = _namespace.cpu_seconds()
    os.sched_setaffinity(0, SERVER_CORES)
    with (
        Client("client", mtu) as client,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            os.sched_setaffinity(0, CLIENT_CORES)
            client.discover()
            seconds = client.read(content, PASSES[mtu], shuffle=shuffle)
        finally:
            server.kill()
    served = len(content) * PASSES[mtu] / MIB
    return served / (_namespace.cpu_seconds() - before), served / seconds


if __name__ == "__main__":
    _namespace.main(_measure_in_namespace)

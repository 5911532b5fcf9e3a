"""The link against TCP, the file service against NFS, and QoS under a flood. See docs/link.md."""

import statistics
import sys
from typing import Any

from falsework_lab import services
from falsework_lab.bench._services import files, qos, race
from falsework_lab.lab import Lab


def measure() -> dict[str, Any]:
    shares = qos.measure()
    print(shares, file=sys.stderr)
    with Lab.temporary(vm_hosts=1, only=services.FOR_VMS) as lab:
        seconds = race.measure(lab)
        print(dict(seconds), file=sys.stderr)
        seconds |= files.measure(lab)
    return {"figures": compare(seconds) | shares, "seconds": seconds}


def compare(seconds: dict[str, list[float]]) -> dict[str, float]:
    """The peer's best setting over ours, each by its median."""

    def ratio(ours: str, *peers: str) -> float:
        best = min(statistics.median(seconds[peer]) for peer in peers)
        return round(best / statistics.median(seconds[ours]), 2)

    return {
        "link_rtt_vs_tcp": ratio("link rtt", "tcp rtt"),
        "link_bulk_vs_tcp": ratio("link bulk", "tcp bulk"),
        "file_vs_nfs": ratio("link", "nfs 3 sync", "nfs 4.2 sync"),
        "file_vs_async_nfs": ratio("link", "nfs 3 async", "nfs 4.2 async"),
        "shared_file_vs_nfs": ratio("link shared", "nfs 3 sync", "nfs 4.2 sync"),
    }

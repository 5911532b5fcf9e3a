"""What a service costs, with all the processes that it has started."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    pid: int
    cpu_seconds: float
    memory_bytes: int
    """Anonymous memory, with that which processes share counted once."""


def of(pid: int) -> Usage:
    ticks = kib = 0
    for process in _family(pid):
        with contextlib.suppress(OSError):
            # Its own time, and that of the children that it has waited for.
            ticks += sum(
                map(int, (process / "stat").read_text().rpartition(") ")[2].split()[11:15])
            )
            sums = (process / "smaps_rollup").read_text()
            kib += sum(map(int, re.findall(r"^Pss_Anon: +(\d+)", sums, re.MULTILINE)))
    return Usage(pid, ticks / os.sysconf("SC_CLK_TCK"), kib << 10)


def _family(pid: int) -> Iterator[Path]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = int(stat.read_text().rpartition(") ")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    pending = [pid]
    while pending:
        yield Path(f"/proc/{(member := pending.pop())}")
        pending += children.get(member, [])

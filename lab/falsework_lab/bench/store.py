"""Branches and mounts, against restic, NFS-Ganesha and virtiofsd. See docs/host-manager.md."""

import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from falsework_lab import programs, services
from falsework_lab.bench._store import forking, importing, serving
from falsework_lab.images import base
from falsework_lab.lab import Lab

# Each side goes first once.
ROUNDS = 2
PAIRS = {
    "import_vs_restic": ("import", "restic"),
    "nfs_vs_ganesha": ("nfs", "ganesha"),
    "virtiofs_vs_virtiofsd": ("virtiofs", "virtiofsd"),
}


def measure() -> dict[str, Any]:
    figures: dict[str, float] = {}
    seconds: dict[str, list[dict[str, float]]] = defaultdict(list)
    may_serve = os.geteuid() == 0
    if not may_serve:
        print("Ganesha and virtiofsd need root, so their figures are left out.", file=sys.stderr)
    for number in range(ROUNDS):
        # Every side stores the same bytes only once, so each round begins with nothing.
        with (
            tempfile.TemporaryDirectory(prefix="falsework-store-", dir="/var/tmp") as name,
            Lab.temporary(only=services.FOR_FILES, is_durable=True) as lab,
        ):
            scratch, tree, is_ours_first = Path(name), Path(name, "tree"), number % 2 == 0
            tree.mkdir()
            programs.run("tar", "-xf", base.archive(), "--exclude=./dev/*", "-C", tree)
            taken = importing.race(lab, tree, scratch, is_ours_first=is_ours_first)
            print(f"Round {number + 1}: {taken}", file=sys.stderr)
            if number == 0:
                figures |= forking.measure(lab)
                print(figures, file=sys.stderr)
            if may_serve:
                taken |= serving.race(lab, scratch, is_ours_first=is_ours_first)
            for side, steps in taken.items():
                seconds[side].append(steps)

    totals = {side: [sum(steps.values()) for steps in rounds] for side, rounds in seconds.items()}
    for figure, (ours, peer) in PAIRS.items():
        if ours in totals:
            pairs = zip(totals[ours], totals[peer], strict=True)
            figures[figure] = statistics.geometric_mean(theirs / own for own, theirs in pairs)
    return {"figures": {name: round(one, 2) for name, one in figures.items()}, "seconds": seconds}

#!/usr/bin/env -S uv run --quiet --script
# /// script
# requires-python = ">=3.11"
# dependencies = ["matplotlib>=3.9,<4"]
# ///
"""Usage: plot-speed.py OUTPUT.svg RESULT.json...

Draws each figure of docs/speed.md beside its target, from `falsework-lab bench NAME --json`.
"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

AT_MOST, AT_LEAST = "≤", "≥"
TARGETS = {
    "ready_vs_plain_boot": (AT_MOST, 1.15),
    "standby_vs_plain_boot": (AT_MOST, 1.05),
    "ready_growth_10x": (AT_MOST, 1.05),
    "ready_vs_direct": (AT_LEAST, 10),
    "done_vs_direct": (AT_LEAST, 1.5),
    "link_use": (AT_LEAST, 0.9),
    "reinstall_bytes": (AT_MOST, 1.5),
    "aoe_vs_vblade": (AT_LEAST, 2),
    "wire_bytes_vs_image": (AT_MOST, 3),
    "demand_p99_growth": (AT_MOST, 3),
}


def draw(axes: Axes, name: str, result: dict[str, Any]) -> None:
    sign, target = TARGETS[name]
    value, rounds = result["figures"][name], [each[name] for each in result["rounds"]]
    end = 1.1 * max(target, value, *rounds)
    axes.axvspan(*((0, target) if sign == AT_MOST else (target, end)), color="#d5ecd9")
    axes.barh(0, value, height=0.4, color="#4a78a8")
    axes.plot(rounds, [0] * len(rounds), "|", color="black", markersize=14)
    axes.set(xlim=(0, end), ylim=(-0.5, 0.5), yticks=[])
    axes.set_ylabel(
        f"{name}\n{value:.2f}, target {sign} {target}", rotation=0, ha="right", va="center"
    )
    axes.tick_params(labelsize=8)


def main(output: str, *files: str) -> None:
    results = [json.loads(Path(file).read_text()) for file in files]
    rows = [(name, it) for name in TARGETS for it in results if name in it["figures"]]
    if not rows:
        sys.exit("These files have none of the figures.")
    # The same results then give the same file.
    rcParams.update({"svg.hashsalt": "", "svg.fonttype": "none"})
    figure = Figure(figsize=(8, 0.6 * len(rows) + 0.5), layout="constrained")
    figure.suptitle("On emulated machines. Bar: the median. Mark: one round. Green: the target.")
    for (axes,), row in zip(figure.subplots(len(rows), squeeze=False), rows, strict=True):
        draw(axes, *row)
    figure.savefig(output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

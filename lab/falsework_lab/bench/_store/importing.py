"""One folder, stored durably by `falsework branch import` and by `restic backup`."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from falsework_lab import programs
from falsework_lab.bench._store import peers
from falsework_lab.lab import Lab


def race(
    lab: Lab, tree: Path, scratch: Path, *, is_ours_first: bool
) -> dict[str, dict[str, float]]:
    """The seconds from each command's start to its end."""
    settings = {
        "RESTIC_REPOSITORY": str(scratch / "repository"),
        "RESTIC_CACHE_DIR": str(scratch / "restic-cache"),
        "RESTIC_PASSWORD": lab.plan.secret,
    }

    def restic(*words: str | Path) -> None:
        programs.run(str(peers.root() / "usr/bin/restic"), *words, env=settings)

    # A service that has just started has code to load, which is not what an import costs.
    (scratch / "empty").mkdir()
    lab.api.post("branches", json={"name": "imported"})
    lab.falsework("branch", "import", "imported", scratch / "empty")
    restic("init")
    restic("backup", scratch / "empty")

    sides: list[tuple[str, Callable[[], object]]] = [
        ("import", lambda: lab.falsework("branch", "import", "imported", tree)),
        ("restic", lambda: restic("backup", "--quiet", tree)),
    ]
    seconds = {}
    for side, store in sides if is_ours_first else reversed(sides):
        os.sync()
        started = time.monotonic()
        store()
        seconds[side] = {"store": round(time.monotonic() - started, 2)}
    return seconds

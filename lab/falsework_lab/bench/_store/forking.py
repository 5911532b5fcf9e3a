"""How long a fork takes through the API, for a small tree and a huge one."""

import statistics
import tarfile
import time
from pathlib import Path

from falsework_lab import cache, programs
from falsework_lab.errors import LabError
from falsework_lab.lab import Lab

FILES = {"thousand": 1000, "million": 1_000_000}
FILES_IN_A_FOLDER = 1000
FORKS = 50


def measure(lab: Lab) -> dict[str, float]:
    for branch, count in FILES.items():
        lab.api.post("branches", json={"name": branch})
        if lab.falsework("branch", "import", branch, _archive(count))["files"] < count:
            raise LabError(f"The branch {branch} has too few files.")
    seconds: dict[str, list[float]] = {branch: [] for branch in FILES}
    for number in range(FORKS):
        for branch, taken in seconds.items():
            started = time.monotonic()
            lab.api.post("branches", branch, "fork", json={"name": f"{branch}-{number}"})
            taken.append(time.monotonic() - started)
    small, huge = (1000 * statistics.median(taken) for taken in seconds.values())
    return {"fork_growth": huge / small, "fork_thousand_ms": small, "fork_million_ms": huge}


def _archive(count: int) -> Path:
    """Of so many empty files."""

    def make(output: Path) -> None:
        plain = output.with_name("files.tar")
        with plain.open("wb") as file:
            for number in range(count):
                member = tarfile.TarInfo(f"{number // FILES_IN_A_FOLDER}/{number}")
                file.write(member.tobuf(tarfile.USTAR_FORMAT))
            file.write(bytes(2 * tarfile.BLOCKSIZE))
        programs.run("zstd", "-1", plain, "-o", output)

    return cache.cached("files.tar.zst", [f"{count} by {FILES_IN_A_FOLDER}"], make)

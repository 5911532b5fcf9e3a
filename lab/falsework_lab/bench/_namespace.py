"""Runs a benchmark that needs no lab in namespaces of its own, which take its processes along."""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from falsework_lab import programs
from falsework_lab.errors import LabError


def measure(module: str, *sizes: int) -> dict[str, Any]:
    """Runs the module as a program, which must call `main`."""
    unshare = (programs.find("unshare"), "--map-root-user", "--net", "--pid", "--kill-child")
    with tempfile.TemporaryDirectory(prefix="falsework-", dir="/var/tmp") as folder:
        done = subprocess.run(
            [*unshare, sys.executable, "-m", module, folder, *map(str, sizes)],
            stdout=subprocess.PIPE,
            check=False,
        )
    if done.returncode != 0:
        raise LabError("The benchmark did not finish.")
    result: dict[str, Any] = json.loads(done.stdout)
    return result


def main(work: Callable[..., dict[str, Any]]) -> None:
    """Gives `work` an empty folder, and the sizes."""
    try:
        json.dump(work(Path(sys.argv[1]), *map(int, sys.argv[2:])), sys.stdout)
    except LabError as error:
        sys.exit(str(error))


def cpu_seconds() -> float:
    """What the processes that have ended took."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

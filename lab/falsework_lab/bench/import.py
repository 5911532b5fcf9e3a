"""The memory that `falsework image import` takes for an image with 20 GiB of data.

The file is a compressed qcow2 in zstd, with a checksum, so that every stage of an import runs. No
two of its chunks are alike. The image is exported afterwards, and compared.
"""

import contextlib
import hashlib
import random
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from falsework_lab import programs, supervisor
from falsework_lab.errors import LabError
from falsework_lab.lab import Lab

GIB = 1 << 30
DATA_BYTES = 20 * GIB
CHUNK_BYTES = 64 << 10
# The file, its upload, the qcow2 and the packs take a quarter of the raw disk each.
NEEDED_BYTES = 2 * DATA_BYTES + 4 * GIB
SAMPLE_SECONDS = 0.2


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="falsework-import-", dir="/var/tmp") as name:
        folder = Path(name)
        if shutil.disk_usage(folder).free < NEEDED_BYTES:
            raise LabError(f"This benchmark needs {NEEDED_BYTES // GIB} GiB free in /var/tmp.")
        print("Making the image", file=sys.stderr)
        file = _make_image(folder)
        with Lab.temporary() as lab:
            # Loading their code is not what an import costs the API and the worker.
            (folder / "small").write_bytes(bytes(CHUNK_BYTES))
            lab.falsework("image", "import", folder / "small", "--name", "small")
            print("Importing it", file=sys.stderr)
            figures = _import(lab, file)
            file.unlink()
            print("Exporting and comparing it", file=sys.stderr)
            lab.falsework("image", "export", "large", folder / "export")
            _compare(folder / "export")
    return {"figures": {name: round(figure, 1) for name, figure in figures.items()}}


def _chunks() -> Iterator[bytes]:
    """Each is a quarter noise, and the rest compresses away."""
    generator = random.Random(0)
    for _ in range(DATA_BYTES // CHUNK_BYTES):
        yield generator.randbytes(CHUNK_BYTES // 4).ljust(CHUNK_BYTES, b"-")


def _make_image(folder: Path) -> Path:
    raw, qcow2 = folder / "disk.raw", folder / "disk.qcow2"
    with raw.open("wb") as file:
        file.writelines(_chunks())
    options = ("-f", "raw", "-O", "qcow2", "-c", "-o", "compression_type=zstd")
    programs.run("qemu-img", "convert", *options, raw, qcow2)
    raw.unlink()
    programs.run("zstd", "-1", "--rm", qcow2)
    return folder / "disk.qcow2.zst"


def _compare(export: Path) -> None:
    with export.open("rb") as file:
        if any(file.read(CHUNK_BYTES) != chunk for chunk in _chunks()) or file.read(1):
            raise LabError("The exported disk differs from the one that was imported.")


def _import(lab: Lab, file: Path) -> dict[str, float]:
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    arguments = ("image", "import", file, "--name", "large", "--checksum", digest)
    services = list(_family(supervisor.first_process(lab.plan) or 0))
    store, api, worker = (
        Gauge(_named(services, f"falsework-{name}")) for name in ("store", "api", "worker")
    )
    cli, idle_api_mib, idle_worker_mib = Gauge([]), api.mib("VmRSS"), worker.mib("VmRSS")

    started = time.monotonic()
    with ThreadPoolExecutor() as pool:
        importing = pool.submit(lab.falsework, *arguments)
        while not importing.done():
            cli.roots = cli.roots or _named(list(_children("self")), "falsework")
            for gauge in (store, api, worker, cli):
                gauge.sample()
            time.sleep(SAMPLE_SECONDS)
        importing.result()
    seconds = time.monotonic() - started

    if not all(gauge.peak_mib for gauge in (store, api, worker, cli)):
        raise LabError("A process of the import could not be found, so its memory is unknown.")
    parts = {
        "store_mib": store.peak_mib,
        "cli_mib": cli.peak_mib,
        "api_growth_mib": api.peak_mib - idle_api_mib,
        "worker_growth_mib": worker.peak_mib - idle_worker_mib,
    }
    return {"peak_memory_mib": sum(parts.values()), **parts, "import_seconds": seconds}


class Gauge:
    """Adds up the kernel's high-water marks of some processes and their descendants."""

    def __init__(self, roots: list[int]) -> None:
        self.roots, self.peak_mib = roots, 0.0

    def sample(self) -> None:
        self.peak_mib = max(self.peak_mib, self.mib("VmHWM"))

    def mib(self, field: str) -> float:
        pids = {pid for root in self.roots for pid in _family(root)}
        found = (re.search(rf"{field}:\s*(\d+) kB", _read(f"{pid}/status")) for pid in pids)
        return sum(int(kib[1]) for kib in found if kib) / 1024


def _named(pids: list[int], program: str) -> list[int]:
    """A script's name is the second word of its command line."""
    lines = {pid: _read(f"{pid}/cmdline").split("\0")[:2] for pid in pids}
    return [pid for pid in pids if program in (Path(word).name for word in lines[pid])]


def _family(pid: int) -> Iterator[int]:
    yield pid
    for child in _children(pid):
        yield from _family(child)


def _children(pid: int | str) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            yield from map(int, _read(f"{pid}/task/{task.name}/children").split())


def _read(name: str) -> str:
    """A process that has just ended has nothing to say."""
    try:
        return Path("/proc", name).read_text(errors="replace")
    except OSError:
        return ""

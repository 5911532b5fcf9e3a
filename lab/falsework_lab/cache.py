"""Files that are slow to make, kept between runs under a hash of their inputs."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def root() -> Path:
    """The cache's folder. Deleting it loses nothing but time."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("FALSEWORK_CACHE") or Path(base) / "falsework")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds a lock that other processes respect, and that ends with this one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def fingerprint(inputs: Iterable[str | Path]) -> str:
    """Hashes texts, and the names and content of files and folders, wherever they lie."""
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            digest.update(item.encode() + b"\0")
            continue
        for file in sorted(item.rglob("*")) if item.is_dir() else [item]:
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(f"{file.relative_to(item)}\0".encode() + file.read_bytes())
    return digest.hexdigest()[:16]


def cached(name: str, inputs: Iterable[str | Path], make: Callable[[Path], None]) -> Path:
    """Returns the file or folder that `make` creates at the path it is given, making it once.

    `make` may use the path's parent as scratch space. An interrupted run caches nothing.
    """
    entry = root() / "lab" / f"{fingerprint(inputs)}-{name}"
    if entry.exists():
        return entry
    with locked(root() / "locks" / name):
        if not entry.exists():
            entry.parent.mkdir(exist_ok=True)
            scratch = Path(tempfile.mkdtemp(prefix=".making-", dir=entry.parent))
            try:
                make(scratch / name)
                (scratch / name).rename(entry)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return entry

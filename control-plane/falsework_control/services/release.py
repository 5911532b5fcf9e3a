"""The service image that this control plane offers."""

import functools
import hashlib
from pathlib import Path

from django.conf import settings

from falsework_control.frame.problems import Conflict

FILES = ("kernel", "initramfs", "client.img")


def current() -> str | None:
    """The SHA-256 of its files, one after another; or None if there is none."""
    paths = [Path(settings.SERVICE_IMAGE_DIR, name) for name in FILES]
    if not (settings.SERVICE_IMAGE_DIR and all(path.is_file() for path in paths)):
        return None
    return _digest(tuple((path, path.stat().st_ctime_ns) for path in paths))


def require() -> str:
    if digest := current():
        return digest
    raise Conflict("There is no service image: see FALSEWORK_SERVICE_IMAGE_DIR.", code="no-image")


@functools.lru_cache(maxsize=1)
def _digest(files: tuple[tuple[Path, int], ...]) -> str:
    hasher = hashlib.sha256()
    for path, _ in files:
        hasher.update(path.read_bytes())
    return hasher.hexdigest()

"""Root file systems from Debian's packages."""

import os
from collections.abc import Sequence
from pathlib import Path

from falsework_lab import cache, programs

SUITE = "bookworm"


def bootstrap(name: str, packages: Sequence[str], *options: str, suite: str = SUITE) -> Path:
    """A cached tar archive of `packages`, made by mmdebstrap without privileges."""
    arguments = ["--architectures=amd64", f"--include={','.join(packages)}", *options, suite]
    mirror = os.environ.get("FALSEWORK_LAB_MIRROR", "").split()

    def make(archive: Path) -> None:
        programs.run("mmdebstrap", *arguments, archive, *mirror)

    return cache.cached(f"{name}.tar", arguments, make)

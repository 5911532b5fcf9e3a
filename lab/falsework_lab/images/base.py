"""A Debian tree as small as Debian allows, to be imported and served."""

import shutil
from pathlib import Path

from falsework_lab import cache, programs
from falsework_lab.images.bootstrap import bootstrap

LEFT_OUT = tuple(f"./usr/share/{name}" for name in ("doc", "info", "locale", "man"))


def archive() -> Path:
    """A tar of the essential packages, installed, without manuals and translations."""
    whole = bootstrap("base", ("netbase",), "--variant=essential")

    def make(output: Path) -> None:
        shutil.copyfile(whole, output)
        programs.run("tar", "--delete", "--file", output, *LEFT_OUT)

    return cache.cached("slim.tar", [whole.name, *LEFT_OUT], make)

"""The lab's disk images, built from Debian's packages. They hold nothing that helps streaming."""

import os
import sys
from pathlib import Path

from falsework_lab import cache, programs
from falsework_lab.errors import LabError
from falsework_lab.images import debian, disk, tiny

RECIPES = {"debian": debian, "tiny": tiny}


def image(name: str) -> Path:
    """The cached raw disk, built if need be. Callers must not write to it."""
    if name not in RECIPES:
        raise LabError(f"The lab has no image named {name}. It has {' and '.join(RECIPES)}.")
    recipe = RECIPES[name]
    archive: Path = recipe.packages()

    def make(output: Path) -> None:
        command = [sys.executable, "-m", __name__, name, str(archive), str(output)]
        programs.run(*(command if os.geteuid() == 0 else ["fakeroot", *command]))

    sources = [Path(str(module.__file__)) for module in (recipe, disk)]
    return cache.cached(f"{name}.raw", [archive.name, *sources, recipe.FILES, disk.SHELL], make)

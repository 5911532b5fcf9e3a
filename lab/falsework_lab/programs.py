"""Finding and running the programs that the lab is made of."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from falsework_lab.errors import LabError

REPOSITORY = Path(__file__).resolve().parents[2]
PRODUCT = REPOSITORY / "build" / "bin"


def search_path() -> str:
    """PATH with the product in front, and the folders that an ordinary user's PATH lacks."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [PRODUCT, os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin", *postgres]
    return os.pathsep.join(map(str, folders))


def find(name: str) -> str:
    """The path of a program."""
    path = shutil.which(name, path=search_path())
    if path is None:
        raise LabError(f"The program {name} is missing. `make build` installs it.")
    return path


def run(
    program: str,
    *arguments: str | int | Path,
    stdin: str = "",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Runs a program to its end and returns its output. A failure quotes its last words."""
    done = subprocess.run(
        [find(program), *map(str, arguments)],
        input=stdin,
        cwd=cwd,
        env={**(os.environ if env is None else env), "PATH": search_path()},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        last_words = "\n".join((done.stdout + done.stderr).strip().splitlines()[-20:])
        raise LabError(f"{program} failed with status {done.returncode}:\n{last_words}")
    return done.stdout

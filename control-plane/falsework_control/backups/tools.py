"""Runs the databases' own programs."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from django.core.management import CommandError


def run(
    program: str,
    *arguments: str | Path,
    secrets: Mapping[str, str],
    stdin: IO[bytes] | int = subprocess.DEVNULL,
) -> str:
    """Passwords go in the environment, where other users cannot read them."""
    env = os.environ | {name: value for name, value in secrets.items() if value}
    try:
        done = subprocess.run(
            [program, *arguments], env=env, stdin=stdin, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise CommandError(f"The program {program} is not installed.") from None
    if done.returncode:
        raise CommandError(f"{program} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode()

"""Images with more data than their OS needs."""

import random
from pathlib import Path

from falsework_lab import programs

MIB, CHUNK_BYTES = 1 << 20, 64 << 10


def pad(image: Path, output: Path, mib: int) -> range:
    """Adds a partition of incompressible data, and returns where that lies."""
    programs.run("cp", "--sparse=always", "--no-preserve=mode", image, output)
    dice, start = random.Random(0), image.stat().st_size
    with output.open("ab") as file:
        file.writelines(dice.randbytes(MIB) for _ in range(mib))
        file.write(bytes(MIB))
    programs.run("sgdisk", "--move-second-header", output)
    programs.run("sgdisk", f"--new=0:{start // 512}:+{mib}M", output)
    return range(start, start + mib * MIB)


def data_mib(image: Path) -> int:
    """What is not zeros, in the store's chunks."""
    zeros = bytes(CHUNK_BYTES)
    with image.open("rb") as file:
        chunks = iter(lambda: file.read(CHUNK_BYTES), b"")
        return sum(chunk != zeros for chunk in chunks) * CHUNK_BYTES // MIB

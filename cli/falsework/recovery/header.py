"""Has cryptsetup make the detached LUKS2 header of a disk that is all under one key."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from falsework.errors import FalseworkError
from falsework.recovery.kit import HEADER_FILE, KEY_BYTES, PASSPHRASE_FILE, write_secret


def find_cryptsetup() -> str | None:
    return shutil.which("cryptsetup") or shutil.which("cryptsetup", path="/usr/sbin:/sbin")


def write(key: bytes | None, sector_size: int, folder: Path) -> str:
    """Writes the header and its passphrase, and says how to use them."""
    if key is None:
        return "The disk is plaintext, and boots by itself."
    if (cryptsetup := find_cryptsetup()) is None:
        raise FalseworkError("cryptsetup is missing. Install it, and run this again.")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        files = {"volume-key": key, PASSPHRASE_FILE: secrets.token_hex(32).encode()}
        # It wants a device to format, and with a detached header writes nothing there.
        for file, content in (files | {"device": bytes(1 << 20)}).items():
            write_secret(scratch / file, content)
        options = {
            "type": "luks2",
            "header": HEADER_FILE,
            "cipher": "aes-xts-plain64",
            "key-size": KEY_BYTES * 8,
            "sector-size": sector_size,
            "volume-key-file": "volume-key",
            "key-file": PASSPHRASE_FILE,
            # The passphrase is as random as the key, so stretching it would add nothing.
            "pbkdf": "pbkdf2",
            "pbkdf-force-iterations": 1000,
        }
        words = [f"--{option}={value}" for option, value in options.items()]
        command = [cryptsetup, "luksFormat", "--batch-mode", "--disable-locks", *words, "device"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
        if done.returncode:
            raise FalseworkError(f"cryptsetup could not make the header: {done.stderr.strip()}")
        for file in (PASSPHRASE_FILE, HEADER_FILE):
            write_secret(folder / file, (scratch / file).read_bytes())
    header, passphrase = (os.fspath(folder / file) for file in (HEADER_FILE, PASSPHRASE_FILE))
    return (
        f"Open the disk with: cryptsetup open --header {header} --key-file {passphrase} DISK NAME"
    )

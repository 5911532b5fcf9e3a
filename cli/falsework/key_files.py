"""Reads an SSH public key's file, and makes sure that a private key never leaves this machine."""

import codecs
import sys
from pathlib import Path

from falsework.errors import FalseworkError

LARGEST_BYTES = 16384


def read_public_key(file: str) -> str:
    """`-` is standard input."""
    if file == "-":
        data = sys.stdin.buffer.read(LARGEST_BYTES + 1)
    else:
        with Path(file).expanduser().open("rb") as opened:
            data = opened.read(LARGEST_BYTES + 1)
    # PowerShell's `>` writes UTF-16.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    if "PRIVATE KEY" in text or "PuTTY-User-Key-File" in text:
        raise FalseworkError(f"{file} is a private key, and was not sent. Give the .pub file.")
    if len(data) > LARGEST_BYTES or "\0" in text:
        raise FalseworkError(f"{file} is not an SSH public key.")
    return text

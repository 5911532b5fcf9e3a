"""A recovery kit: the API's document, kept as `kit.json` in a folder."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from falsework.errors import FalseworkError

VERSION = 1
KIT_FILE, HEADER_FILE, PASSPHRASE_FILE = "kit.json", "header.img", "key"
KEY_BYTES = 64
MAX_FILE_BYTES = 1 << 16


@dataclass(frozen=True)
class Conversion:
    id: bytes
    new_key: bytes | None = field(repr=False)
    journal_offset: int | None


@dataclass(frozen=True)
class Kit:
    """A key of None stands for plaintext."""

    key: bytes | None = field(repr=False)
    conversion: Conversion | None
    size_bytes: int | None
    sector_size: int | None

    @classmethod
    def parse(cls, document: Any) -> Self:
        try:
            if document["version"] != VERSION:
                raise FalseworkError(f"This command reads only kits of version {VERSION}.")
            disk, ongoing = document["disk"], document["conversion"]
            conversion = None
            if ongoing is not None:
                offset = int(ongoing["journal"]["offset"]) if ongoing["journal"] else None
                conversion = Conversion(
                    bytes.fromhex(ongoing["id"]), _key(ongoing["new_key"]), offset
                )
            size, sector = (int(disk["size_bytes"]), disk["sector_size"]) if disk else (None, None)
            if sector not in (None, 512, 4096):
                raise ValueError
            return cls(_key(document["key"]), conversion, size, sector)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise FalseworkError("This is not a recovery kit, or it is damaged.") from None

    @classmethod
    def load(cls, folder: Path) -> Self:
        with (folder / KIT_FILE).open("rb") as file:
            try:
                return cls.parse(json.loads(file.read(MAX_FILE_BYTES)))
            except (ValueError, RecursionError):
                raise FalseworkError(f"{file.name} is not JSON.") from None

    @property
    def keys(self) -> set[bytes]:
        new_key = self.conversion.new_key if self.conversion else None
        return {key for key in (self.key, new_key) if key}


def save(document: Any, folder: Path) -> None:
    """Never replaces the only copy of a key."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if (folder / KIT_FILE).exists():
        if not Kit.load(folder).keys <= Kit.parse(document).keys:
            raise FalseworkError(f"{folder} holds a kit with another key. Choose a new folder.")
    elif (folder / HEADER_FILE).exists() or (folder / PASSPHRASE_FILE).exists():
        raise FalseworkError(f"{folder} holds another header or key. Choose a new folder.")
    write_secret(folder / KIT_FILE, json.dumps(document, indent=2).encode() + b"\n")
    for name in (HEADER_FILE, PASSPHRASE_FILE):
        (folder / name).unlink(missing_ok=True)


def write_secret(path: Path, content: bytes) -> None:
    """Durably, and for its owner alone."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def _key(text: str | None) -> bytes | None:
    if text is None:
        return None
    key = bytes.fromhex(text)
    if len(key) != KEY_BYTES:
        raise ValueError
    return key

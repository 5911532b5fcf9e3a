"""A recovery kit: the API's document, kept as `kit.json` in a folder."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Any, Self

from falsework.errors import FalseworkError
from falsework.recovery.disk import SECTOR_SIZES

VERSION = 1
KIT_FILE, HEADER_FILE, PASSPHRASE_FILE = "kit.json", "header.img", "key"
KEY_BYTES = 64
MAX_FILE_BYTES = 1 << 20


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
    spare_keys: tuple[bytes, ...] = field(repr=False)
    """Those of conversions that the control plane gave up, believing that they had not begun."""

    @classmethod
    def parse(cls, document: Any) -> Self:
        if _member(document, "version", int) != VERSION:
            raise FalseworkError(f"This command reads only kits of version {VERSION}.")
        conversion = size = sector = None
        if (ongoing := _member(document, "conversion", dict | None)) is not None:
            place = _member(ongoing, "journal", dict | None)
            offset = None if place is None else _count(place, "offset")
            conversion = Conversion(_hex(ongoing, "id", 16), _key(ongoing, "new_key"), offset)
        if (disk := _member(document, "disk", dict | None)) is not None:
            size, sector = _count(disk, "size_bytes"), _count(disk, "sector_size")
            if sector not in SECTOR_SIZES:
                raise _damaged("sector_size")
        listed = _member({"spare_keys": []} | document, "spare_keys", list)
        spares = tuple(_hex({"spare_keys": key}, "spare_keys", KEY_BYTES) for key in listed)
        kit = cls(_key(document, "key"), conversion, size, sector, spares)
        if "checksum" in document and _hex(document, "checksum", 32).hex() != kit.checksum:
            raise FalseworkError("The kit has been altered: its keys do not match its checksum.")
        return kit

    @classmethod
    def load(cls, folder: Path) -> Self:
        with (folder / KIT_FILE).open("rb") as file:
            try:
                return cls.parse(json.loads(file.read(MAX_FILE_BYTES), parse_float=_number))
            except json.JSONDecodeError as error:
                cause = f"{error.msg} (line {error.lineno}, column {error.colno})"
                raise FalseworkError(f"{file.name} is not JSON: {cause}.") from None
            except (ValueError, RecursionError):
                raise FalseworkError(f"{file.name} is not JSON.") from None

    @property
    def checksum(self) -> str:
        """Midway through a change of key, nothing on the disk shows that the old one is wrong."""
        keys = (self.key, self.conversion and self.conversion.new_key, *self.spare_keys)
        return hashlib.sha256(b"".join(key or bytes(KEY_BYTES) for key in keys)).hexdigest()

    @property
    def keys(self) -> set[bytes]:
        new_key = self.conversion.new_key if self.conversion else None
        return {key for key in (self.key, new_key, *self.spare_keys) if key}


def save(document: Any, folder: Path) -> None:
    """Never replaces the only copy of a key."""
    kit = Kit.parse(document)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if (folder / KIT_FILE).exists():
        if not Kit.load(folder).keys <= kit.keys:
            raise FalseworkError(f"{folder} holds a kit with another key. Choose a new folder.")
    elif (folder / HEADER_FILE).exists() or (folder / PASSPHRASE_FILE).exists():
        raise FalseworkError(f"{folder} holds another header or key. Choose a new folder.")
    for name in (HEADER_FILE, PASSPHRASE_FILE):
        (folder / name).unlink(missing_ok=True)
    text = json.dumps(document | {"checksum": kit.checksum}, indent=2)
    write_secret(folder / KIT_FILE, text.encode() + b"\n")


def write_secret(path: Path, content: bytes) -> None:
    """Durably, and for its owner alone."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _number(text: str) -> int | float:
    """Some tools write every number with a point."""
    return int(value) if (value := float(text)).is_integer() else value


def _member(parent: Any, name: str, kind: type | UnionType) -> Any:
    if not (isinstance(parent, dict) and name in parent and isinstance(parent[name], kind)):
        raise _damaged(name)
    return parent[name]


def _count(parent: Any, name: str) -> int:
    if not 1 < (count := int(_member(parent, name, int))) < 1 << 62:
        raise _damaged(name)
    return count


def _hex(parent: Any, name: str, length: int) -> bytes:
    with suppress(ValueError):
        if len(value := bytes.fromhex(_member(parent, name, str))) == length:
            return value
    raise _damaged(name)


def _key(parent: Any, name: str) -> bytes | None:
    return None if _member(parent, name, str | None) is None else _hex(parent, name, KEY_BYTES)


def _damaged(name: str) -> FalseworkError:
    return FalseworkError(f'This is not a whole recovery kit: its "{name}" is missing or wrong.')

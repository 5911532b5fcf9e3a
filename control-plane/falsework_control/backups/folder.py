"""A folder of backups. Each is a subfolder with a manifest, and all share the store's packs."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self
from uuid import UUID

from django.core.management import CommandError
from pydantic import BaseModel, Field, ValidationError

MANIFEST, PACKS, DATABASE = "manifest.json", "packs", "database.dump"

_SET_NAME = re.compile(r"\d{8}T\d{6}\.\d{3}Z")
_PARTIAL = ".partial"

FileName = Annotated[str, Field(pattern=r"^\w[\w.]*$")]


class Content(BaseModel, frozen=True):
    bytes: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            return cls(bytes=file.tell(), sha256=sha256)


class Locks(BaseModel):
    """Values that only the installation's secrets open, so a restore can try those first."""

    proof: str
    """A digest of Ironic's secret, encrypted under the secret key."""
    volume_keys: list[str]


class Manifest(BaseModel):
    version: Literal[1] = 1
    id: UUID
    began_at: datetime
    release: str
    migrations: list[tuple[str, str]]
    locks: Locks
    files: dict[FileName, Content]
    packs: dict[FileName, Content]


class BackupSet:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.manifest = Manifest.model_validate_json((path / MANIFEST).read_bytes())
        except ValidationError:
            raise CommandError(
                f"{path / MANIFEST} is damaged, or is from a later release of Falsework."
            ) from None

    @classmethod
    def find(cls, path: Path) -> Self:
        """The one that is named, or the newest in a folder of them."""
        if (path / MANIFEST).exists():
            return cls(path.resolve())
        if not (paths := _set_paths(path)):
            raise CommandError(f"{path} holds no backup.")
        return cls(paths[-1].resolve())

    def packs(self) -> dict[Path, Content]:
        return {self.path.parent / PACKS / name: it for name, it in self.manifest.packs.items()}

    def verify(self, *, packs: bool) -> None:
        files = {self.path / name: content for name, content in self.manifest.files.items()}
        for path, content in (files | self.packs() if packs else files).items():
            if not path.exists():
                raise CommandError(f"{path} is missing.")
            if Content.of(path) != content:
                raise CommandError(f"{path} is damaged: its checksum is not the manifest's.")


def _set_paths(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path for path in folder.iterdir() if _SET_NAME.fullmatch(path.name))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    """Open for one backup. Whatever stops that, the earlier ones stay whole."""

    def __init__(self, path: Path) -> None:
        self._path, self._packs, self.draft = path, path / PACKS, path / _PARTIAL
        self.ids: list[UUID] = []
        self._known: dict[str, Content] = {}
        for earlier in _set_paths(path):
            manifest = BackupSet(earlier).manifest
            self.ids.append(manifest.id)
            self._known |= manifest.packs

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (path / PACKS).is_dir() and {it.name for it in path.iterdir()} - {"lost+found"}:
            raise CommandError(f"{path} is neither empty nor a folder of backups.")
        if (path / "format").exists():
            raise CommandError(f"{path} is an image store, and not a folder of backups.")
        (path / PACKS).mkdir(mode=0o700, exist_ok=True)
        with (path / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CommandError(f"Another backup is being written to {path}.") from None
            folder = cls(path)
            shutil.rmtree(folder.draft, ignore_errors=True)
            folder.draft.mkdir(mode=0o700)
            try:
                yield folder
            finally:
                shutil.rmtree(folder.draft, ignore_errors=True)

    def held_pack(self, name: str, size: int) -> Content | None:
        """Packs never change, so a sound one that is here need not be fetched again."""
        path = self._packs / name
        if not path.exists() or path.stat().st_size != size:
            return None
        content = Content.of(path)
        return content if content == self._known.get(name, content) else None

    def add_pack(self, name: str, blocks: Iterable[bytes]) -> Content:
        draft, digest = self.draft / name, hashlib.sha256()
        with draft.open("wb") as file:
            for block in blocks:
                file.write(block)
                digest.update(block)
            content = Content(bytes=file.tell(), sha256=digest.hexdigest())
        _sync(draft)
        draft.rename(self._packs / name)
        return content

    def publish(self, manifest: Manifest) -> Path:
        (self.draft / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n")
        for path in (*self.draft.iterdir(), self.draft, self._packs):
            _sync(path)
        name = manifest.began_at.strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"
        published = self.draft.rename(self._path / name)
        _sync(self._path)
        return published

    def prune(self, keep: int) -> None:
        """Removes all but the newest backups, and then the packs that none of those has."""
        paths = _set_paths(self._path)
        wanted = {pack.name for path in paths[-keep:] for pack in BackupSet(path).packs()}
        for path in paths[:-keep]:
            shutil.rmtree(path.rename(self.draft))
        _sync(self._path)
        for pack in self._packs.glob("*.pack"):
            if pack.name not in wanted:
                pack.unlink()

"""Finds a view's kernel and initrd, as its guest would: across attachments and symbolic links."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from falsework_control.branches import trees
from falsework_control.frame.problems import Conflict, Forbidden, Invalid, NotFound
from falsework_control.views import access
from falsework_control.views.models import Mount

MOST_STEPS = 64
"""Names in a path, with those of the links that it leads through."""
MOST_LISTED = 1000


class NoKernel(Invalid):
    code = "no-kernel"


@dataclass(frozen=True)
class Place:
    """A path of the view, and where it lies in a branch."""

    path: str
    actor: trees.Actor
    root: str
    inner_path: str

    def read(self) -> tuple[str | None, Iterator[bytes]]:
        return trees.read(self.actor, self.root, self.inner_path, 0, None)


class BootFiles:
    """With the mount's rights. A transient attachment is as a new mount finds it."""

    def __init__(self, mount: Mount) -> None:
        self._mount = access.mounts().get(id=mount.id)
        self._person = access.maker(self._mount)
        self._attachments = {one.at: one for one in self._mount.view.attachments.all()}

    def find(self, kernel_path: str, initrd_path: str) -> tuple[Place, Place]:
        """An empty path asks for the usual ones."""
        usual = ["/vmlinuz", "/boot/vmlinuz", *self._kernels_in_boot()[-1:]]
        kernel = self._first("kernel", [kernel_path] if kernel_path else usual)
        folder, name = posixpath.split(kernel.path)
        its_own = posixpath.join(folder, name.replace("vmlinuz", "initrd.img", 1))
        usual = [its_own] * ("vmlinuz" in name) + ["/initrd.img"]
        return kernel, self._first("initrd", [initrd_path] if initrd_path else usual)

    def _first(self, what: str, paths: list[str]) -> Place:
        for path in paths:
            if place := self._resolve(path, "file"):
                return place
        tried = " or ".join(dict.fromkeys(paths))
        message = f"View {self._mount.view} has no {what} that its mount may read at {tried}."
        raise NoKernel(message, field=what)

    def _kernels_in_boot(self) -> list[str]:
        """Oldest first."""
        if (boot := self._resolve("/boot", "directory")) is None:
            return []
        try:
            listed, _ = trees.entries(boot.actor, boot.root, boot.inner_path, None, MOST_LISTED)
        except Forbidden:
            return []
        names = (posixpath.basename(entry["path"]) for entry in listed)
        kernels = [f"/boot/{name}" for name in names if name.startswith("vmlinuz-")]
        return sorted(kernels, key=lambda path: [int(n) for n in re.findall("[0-9]+", path)])

    def _resolve(self, path: str, kind: str) -> Place | None:
        """What the path leads to, if it is of that kind."""
        here, ahead = "/", path.split("/")
        for _ in range(MOST_STEPS):
            if not ahead:
                entry = self._stat(here)
                return self._place(here) if entry and entry["kind"] == kind else None
            there = posixpath.normpath(posixpath.join(here, ahead.pop(0)))
            entry = self._stat(there)
            if entry and entry["kind"] == "symlink":
                here = "/" if entry["target"].startswith("/") else here
                ahead[:0] = entry["target"].split("/")
            else:
                here = there
        return None

    def _stat(self, path: str) -> trees.Json | None:
        if (place := self._place(path)) is None:
            return None
        try:
            return trees.stat(place.actor, place.root, place.inner_path)
        except (Conflict, Forbidden, Invalid, NotFound):
            return None

    def _place(self, path: str) -> Place | None:
        """In the deepest attachment at or above the path."""
        whole = PurePosixPath(path)
        at = next((at for at in (whole, *whole.parents) if str(at) in self._attachments), None)
        if at is None:
            return None
        one = self._attachments[str(at)]
        if not (self._person and one.branch) or access.through(one, self._person) == "none":
            return None
        inner_path = str(one.path / whole.relative_to(at))
        return Place(path, self._person.actor(one.branch), one.branch.head.root, inner_path)

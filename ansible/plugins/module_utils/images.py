"""The ways to name a version of an image."""

from __future__ import annotations

from .api import Json
from .task import Task


def means_version(task: Task, reference: str, image: str, holder: Json) -> bool:
    """Whether `NAME`, `NAME@N`, an image's id or a version's id allows what the holder has."""
    if holder["image"] is None:
        return False
    name, _sign, number = reference.partition("@")
    if number not in ("", str(holder["image_version"])):
        return False
    if name in (image, holder["image"]):
        return True
    version = task.get("images", image, "versions", str(holder["image_version"]))
    return bool(version and name == version["id"])

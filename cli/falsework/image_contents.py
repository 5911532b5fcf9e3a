"""The files inside images: their names, and what an answer about them leaves out."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from falsework.client import Client, Json

_ESCAPES = 0x10FE00
_SPELLINGS = {0xDC00 + byte: _ESCAPES + byte for byte in range(0x80, 0x100)}
_DISPLAYS = {_ESCAPES + byte: f"\\x{byte:02x}" for byte in range(0x80, 0x100)}


def spelled(argument: str) -> str:
    """An argument as the API takes it, though its bytes may not be UTF-8."""
    return os.fsencode(argument).decode(errors="surrogateescape").translate(_SPELLINGS)


def displayed(path: str) -> str:
    return path.translate(_DISPLAYS)


def pages(api: Client, *path: str, **params: Any) -> Iterator[Json]:
    page = api.get(*path, **params)
    yield page
    while page["next"] is not None:
        page = api.get(*path, **params, after=page["next"])
        yield page


def joined(answers: Iterable[Json], key: str) -> Json:
    """All pages as one."""
    every = list(answers)
    gaps = {tuple(gap.values()): gap for page in every for gap in page["unread"]}
    items = [item for page in every for item in page[key]]
    return every[-1] | {key: items, "unread": list(gaps.values())}


def describe_gap(gap: Json) -> str:
    place = "the disk" if gap["partition"] is None else f"partition {gap['partition']}"
    path = f"{displayed(gap['path'])} in " if gap["path"] else ""
    return f"{path}{place}: {gap['reason']}"


def describe_file(entry: Json) -> str:
    return displayed(entry["path"] + (f" -> {entry['target']}" if entry["target"] else ""))


def image_names(disk: Json) -> list[str]:
    return [f"{image['project']}/{image['name']}@{image['version']}" for image in disk["images"]]


def instance_names(disk: Json) -> list[str]:
    return [f"{instance['project']}/{instance['name']}" for instance in disk["instances"]]

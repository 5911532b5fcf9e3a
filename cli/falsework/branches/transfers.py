"""Moves files between here and a branch, in pieces, with constant memory."""

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from falsework.branches.places import Place
from falsework.client import Client, Json, given
from falsework.errors import FalseworkError
from falsework.image_files import POLL_SECONDS, free_bodies

PIECE_BYTES = 4 * 1024 * 1024
STANDARD = Path("-")

_BLOCK_BYTES = 1024 * 1024


def blocks_of(path: Path) -> Iterator[bytes]:
    """A file's bytes, or those of standard input."""
    if path == STANDARD:
        yield from iter(lambda: sys.stdin.buffer.read(_BLOCK_BYTES), b"")
        return
    with path.open("rb") as file:
        before = os.fstat(file.fileno())
        yield from iter(lambda: file.read(_BLOCK_BYTES), b"")
        after = os.fstat(file.fileno())
    if stat.S_ISREG(before.st_mode) and before.st_mtime_ns != after.st_mtime_ns:
        raise FalseworkError(f"{path} changed while it was being read.")


def _pieces(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each piece, and whether it is the last."""
    held: list[bytes] = []
    room = PIECE_BYTES
    for block in blocks:
        rest = block
        while len(rest) > room:
            yield b"".join([*held, rest[:room]]), False
            held, rest, room = [], rest[room:], PIECE_BYTES
        held.append(rest)
        room -= len(rest)
    yield b"".join(held), True


def _upload(api: Client, route: tuple[str, ...], pieces: Iterable[tuple[bytes, bool]]) -> Json:
    """Sends each piece while the next is being read. Returns the import as the last one left it."""

    def put(piece: bytes, offset: int, *, last: bool) -> Json:
        query = {"offset": offset, "last": last}
        reply = api.request("PUT", *route, "content", params=query, content=piece)
        return dict(reply.json())

    with ThreadPoolExecutor(1) as sender:
        offset, sent = 0, sender.submit(Json)
        for piece, last in pieces:
            sent.result()
            free_bodies()
            sent = sender.submit(put, piece, offset, last=last)
            offset += len(piece)
        return sent.result()


def send(api: Client, place: Place, blocks: Iterable[bytes], wish: Json) -> Json:
    """Puts a file or imports an archive, and returns the version that holds it."""
    pieces = _pieces(blocks)
    first, is_all = next(pieces)
    wish = given(path=place.path, **wish)
    if is_all and wish["format"] == "file":
        query = wish | {"format": None}
        reply = api.request("PUT", "branches", place.branch, "file", params=query, content=first)
        return dict(reply.json())

    job = api.post("branches", place.branch, "imports", json=wish)
    branch = ("branches", job["branch_id"])
    route = (*branch, "imports", job["id"])
    try:
        job = _upload(api, route, chain([(first, is_all)], pieces))
        uploaded_at = time.monotonic()
        while job["state"] == "importing":
            # Waits an eighth as long as the import has taken, so that a small one ends promptly.
            time.sleep(min(POLL_SECONDS, max(POLL_SECONDS, time.monotonic() - uploaded_at) / 8))
            job = api.get(*route)
    except BaseException:
        with suppress(FalseworkError):
            api.post(*route, "cancel")
        raise
    if job["state"] != "done":
        raise FalseworkError(job["error"]["message"] if job["error"] else "It was cancelled.")
    return dict(job["version"])


def receive(api: Client, place: Place, what: str, file: BinaryIO) -> None:
    """Writes a file's `content`, or a directory's `archive`."""
    with api.stream("branches", place.branch, what, path=place.path, at=place.at) as response:
        for block in response.iter_bytes():
            file.write(block)
    file.flush()

"""Carries an import's file from its URL into the store, a piece at a time."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from falsework_control.frame.locks import try_turn
from falsework_control.images import catalog, checksums, download, imports, store
from falsework_control.images.models import ImageImport

PIECE_BYTES = 8 * 1024 * 1024
PIECE_SECONDS = 1
DOWNLOADS_PER_PROJECT = 2

_UNBOUNDED_WARNING = (
    "The server did not say how long the file is and no checksum was given, "
    "so a download that was cut short may have gone unnoticed."
)


def turn(job: ImageImport) -> AbstractContextManager[bool]:
    """Whether the import may download now. Downloads hold threads that deployments need too."""
    return try_turn(
        {f"download {job.project_id}": DOWNLOADS_PER_PROJECT, "download": settings.IMAGE_DOWNLOADS}
    )


def fetch_checksum(job: ImageImport, url: str) -> None:
    try:
        content = download.fetch_small(url, checksums.MAX_TEXT_BYTES)
    except download.DownloadError as error:
        raise type(error)(f"The checksum file cannot be fetched. {error}") from error
    checksum = checksums.find(checksums.decode(content), imports.file_path(job))
    job.update(checksum=str(checksum), checksum_url=None, failed_attempts=0)


def fetch_file(job: ImageImport, url: str) -> None:
    """Goes on from what the store holds, until the file is whole or the import is over."""
    held = store.upload(job.id).received_bytes
    if held and held == job.file_bytes:
        imports.advance(job, "import", received_bytes=held)
        return
    with download.fetch(url, held, job.validator) as body:
        if body.offset == 0:
            # Before the new validator is saved, or a crash could splice two files.
            store.drop(job.id)
        received, total = body.offset, body.total_bytes
        if not _note(job, received, total, body.validator):
            return
        for piece in _pieces(body.blocks):
            received = store.append(job.id, received, _drain(piece), total).received_bytes
            if not _note(job, received, total, body.validator):
                return
    if total not in (None, received):
        raise download.DownloadInterruptedError(
            f"The download is truncated: {received} of {total} bytes arrived."
        )
    if not received:
        raise download.DownloadError("The file is empty.")
    warnings = [_UNBOUNDED_WARNING] if body.is_unbounded and not job.checksum else []
    imports.advance(job, "import", file_bytes=received, warnings=warnings)


@transaction.atomic
def _note(job: ImageImport, received: int, total: int | None, validator: str) -> bool:
    """Records progress and charges it to the quota. Returns whether to go on."""
    charged = job.file_bytes or job.received_bytes
    progress = {"received_bytes": received, "file_bytes": total, "validator": validator}
    if not imports.advance(job, "download", **progress):
        return False
    if (total or received) > charged:
        catalog.IMAGE_BYTES.claim(job.project, 0)
    return timezone.now() < job.expires_at


def _pieces(blocks: Iterator[bytes]) -> Iterator[list[bytes]]:
    """Groups blocks by size or by time. What arrived before an interruption is kept."""
    piece: list[bytes] = []
    size, due = 0, time.monotonic() + PIECE_SECONDS
    try:
        for block in blocks:
            piece.append(block)
            size += len(block)
            if size >= PIECE_BYTES or time.monotonic() >= due:
                yield piece
                piece, size, due = [], 0, time.monotonic() + PIECE_SECONDS
    except Exception:
        if piece:
            yield piece
        raise
    if piece:
        yield piece


def _drain(piece: list[bytes]) -> Iterator[bytes]:
    """Frees the piece once sent: httpx keeps a request's body until a garbage collection."""
    yield from piece
    piece.clear()

"""Moves imports along, and clears up after them."""

import logging
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from falsework_control.accounts.egress import RefusedTarget
from falsework_control.frame.locks import BusyError
from falsework_control.frame.problems import Conflict
from falsework_control.frame.reconcilers import periodic, reconciler
from falsework_control.images import checksums, collection, download, imports, store, transfer
from falsework_control.images.models import ImageImport
from falsework_control.images.states import UNFINISHED, ImportState

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
ATTEMPTS_WITHOUT_PROGRESS = 5
HISTORY = timedelta(days=7)


@reconciler(
    ImageImport,
    pending=lambda: ImageImport.objects.filter(Q(state__in=UNFINISHED) | Q(in_store=True)),
)
def step(job: ImageImport) -> float | None:
    if job.state not in UNFINISHED:
        _clear_up(job)
        return None
    try:
        return _work(job)
    except download.DownloadInterruptedError as error:
        attempts = 1 if job.received_bytes > job.furthest_bytes else job.failed_attempts + 1
        if attempts < ATTEMPTS_WITHOUT_PROGRESS:
            furthest = max(job.received_bytes, job.furthest_bytes)
            job.update(failed_attempts=attempts, furthest_bytes=furthest)
            return float(2 ** (attempts - 1))
        imports.fail(job, "download-failed", f"{error} It was tried {attempts} times.")
    except download.DownloadError as error:
        imports.fail(job, "download-failed", str(error))
    except checksums.ChecksumError as error:
        imports.fail(job, "bad-checksum", str(error))
    except (store.StoreRefusalError, Conflict, RefusedTarget) as error:
        imports.fail(job, error.code, str(error))
    except store.OffsetGapError:
        return 0
    return None


def _work(job: ImageImport) -> float | None:
    seconds_left = (job.expires_at - timezone.now()).total_seconds()
    if seconds_left <= 0:
        imports.fail(job, "expired", f"It was still {job.state} after 24 hours.")
        return None
    if job.checksum_url or job.state == ImportState.DOWNLOADING:
        return _download(job)
    return seconds_left if job.state == ImportState.UPLOADING else _watch_store(job)


def _download(job: ImageImport) -> float:
    with transfer.turn(job) as is_its_turn:
        if not is_its_turn:
            return 2
        if job.checksum_url:
            transfer.fetch_checksum(job, job.checksum_url)
        elif job.url:
            transfer.fetch_file(job, job.url)
    return 0


def _watch_store(job: ImageImport) -> float | None:
    upload = store.upload(job.id)
    if upload.state == "receiving":
        if upload.received_bytes != job.file_bytes:
            move = "download-again" if job.url else "upload-again"
            imports.advance(job, move, received_bytes=upload.received_bytes, stage="")
            return None
        upload = store.start_import(job.id, checksums.find(job.checksum) if job.checksum else None)
    if upload.error:
        imports.fail(job, upload.error.code, upload.error.message)
        return None
    if upload.result:
        imports.finish(job, upload.result)
        return None
    job.update(
        stage=upload.stage or "",
        stage_done_bytes=upload.done_bytes,
        stage_total_bytes=upload.total_bytes,
    )
    return POLL_SECONDS


def _clear_up(job: ImageImport) -> None:
    if job.in_store:
        store.drop(job.id)
        job.update(in_store=False, url=None, checksum_url=None, stage="")


@periodic(seconds=3600)
def forget_old_imports() -> None:
    ImageImport.objects.filter(in_store=False, updated_at__lt=timezone.now() - HISTORY).delete()


@periodic(seconds=3600)
def collect_garbage() -> None:
    if not store.is_set_up():
        return
    try:
        freed = collection.run() if collection.is_due() else collection.combine()
    except (store.StoreRefusalError, store.StoreUnavailableError, BusyError) as error:
        log.warning("The image store collected no garbage: %s", error)
    else:
        log.log(logging.INFO if freed else logging.DEBUG, "The image store freed %d bytes.", freed)

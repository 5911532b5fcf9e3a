"""An import's life. The image appears only in the transaction that ends it well."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import unquote, urlsplit

from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from falsework_control.accounts import egress
from falsework_control.accounts.models import Project
from falsework_control.accounts.quotas import Quota
from falsework_control.accounts.signals import changed
from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict, Invalid
from falsework_control.frame.reconcilers import nudge
from falsework_control.images import catalog, checksums, store
from falsework_control.images.models import Image, ImageImport
from falsework_control.images.schemas import ImageImportIn
from falsework_control.images.states import MACHINE, UNFINISHED
from falsework_control.images.states import ImportState as State

LIFETIME = timedelta(hours=24)

IMPORTS = Quota(
    "image_imports",
    used=lambda project: ImageImport.objects.filter(project=project, state__in=UNFINISHED).count(),
    default=20,
)


def begin(project: Project, wish: ImageImportIn) -> ImageImport:
    """A new import, or the interrupted upload that the wish describes exactly."""
    if wish.url:
        egress.check_url(wish.url, "url")
    job = ImageImport(
        project=project,
        name=wish.name,
        state=State.DOWNLOADING if wish.url else State.UPLOADING,
        expires_at=timezone.now() + LIFETIME,
        source=_without_secrets(wish.url) if wish.url else wish.file_name,
        url=wish.url,
        file_bytes=wish.file_bytes,
        resume_key=wish.resume_key,
    )
    if wish.checksum is not None:
        _set_checksum(job, wish.checksum)
    if interrupted := _interrupted_twin(job):
        return interrupted
    admit(job)
    return job


def admit(job: ImageImport) -> None:
    """Saves a new import, if the project's quotas have room for it."""
    project = job.project
    IMPORTS.claim(project)
    catalog.IMAGE_BYTES.claim(project, job.file_bytes or 0)
    if not Image.objects.filter(project=project, name=job.name).exists():
        catalog.IMAGES.claim(project)
    job.save()
    record(job, "created", f"The import of {job.source or 'a file'} began.")
    nudge(job)


def file_path(job: ImageImport) -> str:
    """What a checksum file would call the file."""
    return unquote(urlsplit(job.source).path) if job.url else job.source


def _without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _set_checksum(job: ImageImport, text: str) -> None:
    if text.lower().startswith(("http://", "https://")):
        egress.check_url(text, "checksum")
        job.checksum_url = text
        return
    try:
        job.checksum = str(checksums.find(text, file_path(job)))
    except checksums.ChecksumError as error:
        raise Invalid(str(error), code="bad-checksum", field="checksum") from error


def _interrupted_twin(job: ImageImport) -> ImageImport | None:
    if not job.resume_key or job.url or job.checksum_url:
        return None
    same = ("project", "name", "resume_key", "file_bytes", "checksum", "state")
    return ImageImport.objects.filter(**{key: getattr(job, key) for key in same}).first()


def receive(job: ImageImport, offset: int, length: int, blocks: Iterator[bytes]) -> None:
    """Passes one piece of an upload to the store. The last byte starts the import."""
    if job.state in (State.IMPORTING, State.DONE) and not job.url:
        return  # The reply to the last piece was lost.
    MACHINE.after(job.state, "upload")
    if offset + length > (job.file_bytes or 0):
        raise Invalid(f"The piece ends past the file's {job.file_bytes} bytes.", field="offset")
    try:
        received = store.append(job.id, offset, blocks, job.file_bytes).received_bytes
    except store.OffsetGapError:
        received = store.upload(job.id).received_bytes
        advance(job, "upload", received_bytes=received)
        raise Conflict(
            f"Only {received} bytes have arrived; go on from there.",
            code="offset-gap",
            field="offset",
            received_bytes=received,
        ) from None
    except store.StoreRefusalError as refusal:
        fail(job, refusal.code, str(refusal))
        return
    move = "import" if received == job.file_bytes else "upload"
    if not advance(job, move, received_bytes=received, expires_at=timezone.now() + LIFETIME):
        # It ended while the piece was on its way, perhaps after its upload had been dropped.
        job.update(in_store=True)
        nudge(job)


@transaction.atomic
def advance(job: ImageImport, move: str, **values: Any) -> bool:
    """Makes the move, unless the import has meanwhile come to a state that does not allow it."""
    rows = ImageImport.objects.select_for_update().filter(id=job.id)
    before = job.state = rows.values_list("state", flat=True).get()
    if not MACHINE.allows(before, move):
        return False
    job.update(state=MACHINE.after(before, move), **values)
    if job.state != before:
        if job.state in UNFINISHED:
            record(job, job.state, f"It is {job.state}.")
        nudge(job)
    return True


@transaction.atomic
def finish(job: ImageImport, disk: store.Disk) -> None:
    # The import ends first, so that the quota does not count both the file and its disk.
    if advance(job, "finish", warnings=[*disk.warnings, *job.warnings]):
        job.update(version=catalog.add_version(job.project, job.name, disk, job.checksum))
        record(job, "finished", f"It became {job.version}.")


@transaction.atomic
def fail(job: ImageImport, code: str, message: str) -> None:
    message = message.replace("\0", "\ufffd")
    sentence = message[:1].upper() + message[1:].removesuffix(".") + "."
    if advance(job, "fail", error_code=code, error_message=sentence):
        record(job, "failed", sentence, code=code)


def cancel(job: ImageImport) -> None:
    MACHINE.after(job.state, "cancel")
    advance(job, "cancel")
    record(job, "cancelled", "It was cancelled.")


@receiver(changed)
def _forget_with_project(sender: object, verb: str, **_: object) -> None:
    """Nobody can delete an import, so those that have ended must not keep their project."""
    if isinstance(sender, Project) and verb == "deleted":
        ended = ImageImport.objects.filter(project=sender).exclude(state__in=UNFINISHED)
        for job in ended.filter(in_store=True):
            store.drop(job.id)
        ended.delete()
